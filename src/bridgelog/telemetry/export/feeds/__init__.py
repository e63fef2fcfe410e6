"""The sources of each stream's records: `events`, `native` and `audit`.

A feed only reads. It is given a position (stored as `place`), and returns a batch and the next position.
"""
