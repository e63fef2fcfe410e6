"""The daemon's wiring, listeners, start and stop.

`main` runs it, `wiring` builds its objects, and `listeners` takes the home's lock and binds its sockets. `versions`
refuses a newer home, `supervision` serves systemd and launchd, and `worker` starts the ledger's worker process.

Agents use `agent.sock`, which reaches tools and nothing else. The user's commands use `control.sock`, and their
browser uses the loopback port; those two serve the same routes.
"""
