"""OAuth 2.1 for `/mcp`. Only this package knows the SDK's authorization server."""
