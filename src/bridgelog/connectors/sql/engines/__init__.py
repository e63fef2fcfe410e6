"""One `DatabaseSession` for each kind of database, with its login, and the `catalogues` queries for `db_schema`."""
