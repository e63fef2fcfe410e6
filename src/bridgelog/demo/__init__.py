"""`bridgelog demo`: the real daemon, relay and tools, with made-up servers and scripted agents.

- `run` sets the demo up, plays it and cleans up. `installation` is its temporary Bridgelog.
- `script` lists the calls, `agents` makes them, and `server` is the SSH server that runs their commands.
- `hosts`, `orders` and `samples` create the servers' files, the database and the dashboards' data.
"""
