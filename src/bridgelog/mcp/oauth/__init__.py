"""OAuth 2.1 for `/mcp`. Only this package uses the SDK's authorization server.

`endpoints` has the routes, `provider` the logic behind them, `clients` the registrations, and `flows` the sign-ins in
progress. The consent page's routes are in `api.routes.consent`.
"""
