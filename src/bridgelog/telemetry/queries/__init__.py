"""Queries of the ledger, on a read-only connection (`reading`) and within a `scope`.

`grouping` tallies events for `stats`, `series` and `events`. `timeline` builds the turns that `waterfall` and
`diagnosis` describe. `ranking` and `traces` answer an agent's tools, limited by `askers` to what it may see.
"""
