"""The MCP server.

`server` has the handlers, which pass each call to the gateway's pipeline, and `prompt` has the one prompt. `stdio`
serves the relays' socket through `transport`, and `file_proxy` reaches an agent's files through its relay. `http`
serves remote agents, which `oauth` can authorize.
"""
