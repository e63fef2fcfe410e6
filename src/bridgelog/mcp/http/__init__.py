"""`/mcp`: the door for agents that come over HTTP."""
