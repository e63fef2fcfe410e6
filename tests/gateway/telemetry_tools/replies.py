def rows(reply):
    assert reply["status"] == "ok", reply
    return [dict(zip(reply["columns"], row, strict=True)) for row in reply["rows"]]


def pick(reply, *columns):
    return [tuple(row[name] for name in columns) for row in rows(reply)]


def call_with(agent, meta, tool, **arguments):
    """A call with the `_meta` that an agent CLI adds."""
    return agent.reply(agent.request("tools/call", {"name": tool, "arguments": arguments, "_meta": meta}))
