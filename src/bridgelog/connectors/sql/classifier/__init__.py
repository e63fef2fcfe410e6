"""Classifies SQL text without a server. It does no I/O.

`statements.analyse` is the entry point: it splits the `tokens` into statements. `verdicts` decides whether one only
reads, using `queries` (with the names in `known.toml`) and `control` (transactions and settings). `changes` describes
a write for rules and approval cards. `secrets` says which columns, tables and settings are secret, and
`sources` and `lineage` follow those into a result. `shell_commands` classifies `psql`, `mysql` and `sqlite3`
for the shell classifier.
"""
