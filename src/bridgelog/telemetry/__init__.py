"""The ledger: what agents did, merged from hooks, OpenTelemetry, transcripts and the bridge itself.

`ingest` turns each source's records into observations and drops their content. `ledger` merges the observations of
one event into one row, so that it counts once in any order of arrival. `queries`, `insights` and `export` read it.
"""
