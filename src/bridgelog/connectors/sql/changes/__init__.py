"""Previews and undo for SQL writes.

`writes` parses an UPDATE, DELETE or INSERT, `catalogue` reads the `tables` that it reaches, and `plan` decides from
both whether a call can be undone.
"""
