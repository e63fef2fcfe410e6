"""Sends the ledger's events, the CLIs' own signals and the audit log over OTLP, and serves `/metrics`.

- `registry` stores the exports and their progress, and `credentials` their secrets.
- `timer` runs in the daemon and asks the worker to send. There `scheduler` gives each export a thread.
- `sender` takes a batch from one of the `feeds`, posts it (`encoding`, `otlp_client`), and then saves the feed's
  cursor. Only records that were refused, or whose batch keeps failing, are copied to the `outbox`.
- `log_lines` is the format of an exported event. `reports` serves the `export` commands.
- `counters` computes the `/metrics` that `metrics` lists. `grafana/` generates a stack to receive it all.
"""
