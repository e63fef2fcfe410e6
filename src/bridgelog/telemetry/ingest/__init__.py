"""How telemetry reaches the ledger.

In the daemon, `client` sends `messages` through `worker_process`, within the limits of `backpressure`. The `worker`
process does the writing: `otlp` and `parsing` read OTLP requests, and `transcripts` reads files. `reader` is what
an agent CLI implements, with the help of `classify` and `hashing`. `json_repair` fixes the CLIs' invalid JSON,
and `live_notices` caches the warnings about running sessions.
"""
