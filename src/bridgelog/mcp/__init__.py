"""The MCP server: stdio, HTTP, OAuth and the tool list."""
