"""One `DatabaseSession` for each kind of database: `postgresql`, `mysql` and `sqlite`.

Modules with an engine's prefix hold its login, its socket and its value conversion. `schema_queries` has the SQL
behind `db_schema`.
"""
