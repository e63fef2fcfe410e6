"""Finds personal data, and matches of the user's own patterns, in text whose secrets are already masked.

- `emails` and `numbers` recognize a value by its form and what stands beside it.
- `fields` recognizes one by the name of its field, and `tables` by the heading of its column.
- `scanner` runs them over a stream, and `settings` builds their settings from the configuration and the vault.

Such data can be on every line, so these search a block at a time, and do not go through a rule's cursor.
"""
