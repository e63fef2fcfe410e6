"""SQLite files.

`database` opens, checks and migrates them, and `salvage` recovers rows from a damaged one. `schema` has the tables of
`bridgelog.db`, and `retried_writes` retries failed writes to it. `bulk_insert`, `cursors` and `clock` help with
inserts, pagination and expiry.
"""
