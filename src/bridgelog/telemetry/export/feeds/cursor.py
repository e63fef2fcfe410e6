"""A position in a table that may lose its last rows, as at a power cut, and then use their numbers again."""

import sqlite3
from typing import NamedTuple

import msgspec

# This many of the newest rows all have a checkpoint. Further back, the spacing doubles with the distance.
_DENSE_ROWS = 512
_MOST_READ = 10_000


class Table(NamedTuple):
    name: str
    # A column that never changes, and tells a row from a later one with the same `seq`.
    fingerprint: str


class Cursor(msgspec.Struct):
    # Every row up to this `seq` has been read.
    after: int = 0
    # The fingerprints of some of those rows, by `seq`, oldest first.
    checkpoints: dict[int, str | float] = {}

    def advance(self, database: sqlite3.Connection, table: Table, upto: int) -> None:
        """Moves to the last row at or before `upto`."""
        rows = database.execute(
            f"SELECT seq, {table.fingerprint} FROM {table.name} WHERE seq > ? AND seq <= ? ORDER BY seq DESC LIMIT ?",
            (max(self.checkpoints, default=0), upto, _MOST_READ),
        ).fetchall()
        if rows:
            self.after = rows[0]["seq"]
            self.checkpoints = {
                seq: fingerprint
                for seq, fingerprint in (*self.checkpoints.items(), *reversed(rows))
                if seq % 2 ** ((self.after - seq) // _DENSE_ROWS).bit_length() == 0
            }

    def rewind_if_lost(self, database: sqlite3.Connection, table: Table, last_seq: int) -> bool:
        """If rows that were read are lost, goes back to the newest checkpoint that still holds and returns True.

        `last_seq` is the last number that the table gave out. A missing row alone shows no loss: rows expire.
        """
        is_lost, intact = last_seq < self.after, 0
        query = f"SELECT {table.fingerprint} FROM {table.name} WHERE seq = ?"
        for seq, fingerprint in reversed(self.checkpoints.items()):
            if row := database.execute(query, (seq,)).fetchone():
                if row[0] == fingerprint:
                    intact = seq
                    break
                is_lost = True
        if is_lost:
            self.after = intact
            self.checkpoints = {seq: each for seq, each in self.checkpoints.items() if seq <= intact}
        return is_lost
