"""File transfers, shared by the connectors that copy files."""
