"""The tools that the daemon answers itself, without a target.

`builtin` has those for connections, operations and secrets, `records` those for the history and the activity log,
and `telemetry` those for the ledger.
"""
