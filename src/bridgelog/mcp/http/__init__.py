"""The `/mcp` endpoint, for agents that connect over HTTP.

`endpoint` checks the token and forwards to the SDK, `requests` reads bodies and batches, and `sessions` tracks who is
connected. `sse` stops a library's polling.
"""
