"""The sources of each stream's records: `events`, `native` and `audit`.

`feed` is their interface, `catalog` maps each stream to its feed, and `series` sums metric points for `native`.

A feed only reads. It is given a position (stored as `place`), and returns a batch and the next position.
"""
