"""The records that outlast the journal.

`audit.db` has no values: the call log with its chain, and the activity log. `history.db` has masked text: the
command history and operations' results. The daemon writes both, and anyone else reads through `reading`.
"""
