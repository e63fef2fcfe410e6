"""The form in which captured rows are kept. Undo data outlives an upgrade, so a change here needs a new `VERSION`."""

from collections.abc import Iterator, Sequence
from typing import Literal

import msgspec

from bridgelog.connectors.changes import ChangeCapture, UndoData
from bridgelog.connectors.sql.changes.rows import Row, stored_columns
from bridgelog.connectors.sql.changes.tables import TableFacts
from bridgelog.connectors.sql.changes.writes import Verb

VERSION = 1
_PIECE_BYTES = 500_000

# A table's rows before and after one write, and for each row whose key changed, the old key and then the new.
Kind = Literal["before", "after", "moves"]


class StoredTable(msgspec.Struct):
    schema: str
    name: str
    # What `definition` gave.
    columns: list[list[str]]
    # The columns of its foreign keys that were already violated, which an undo therefore does not check.
    violated: list[list[str]] = []
    # If the rows after the write have only some columns, their positions. The others did not change.
    after_places: list[int] = []


class UndoStep(msgspec.Struct):
    """One write. Its own table is the first."""

    verb: Verb
    settings: dict[str, str]
    tables: list[StoredTable]


def definition(table: TableFacts) -> list[list[str]]:
    """What must be the same at the undo, for the stored rows to mean what they did."""
    return [
        [each.name, each.type, each.charset, "generated" * each.generated, "key" * (each.name in table.key)]
        for each in stored_columns(table)
    ]


class RowWriter:
    """Appends rows to one part of the undo data, which has those of one kind for all steps and tables."""

    def __init__(self, change: ChangeCapture, kind: Kind) -> None:
        self._change, self._kind = change, kind
        self._batches: list[msgspec.Raw] = []
        self._size = 0

    def add(self, step: int, table: int, rows: Sequence[Row]) -> int:
        """Returns their size in bytes. Raises `CannotUndo`."""
        encoded = msgspec.msgpack.encode((step, table, rows))
        self._batches.append(msgspec.Raw(encoded))
        self._size += len(encoded)
        if self._size >= _PIECE_BYTES:
            self.flush()
        return len(encoded)

    def flush(self) -> None:
        batches, self._batches, self._size = self._batches, [], 0
        if batches:
            self._change.write(self._kind, msgspec.msgpack.encode(batches))


def read_rows(data: UndoData, kind: Kind) -> Iterator[tuple[int, int, Row]]:
    """Each row with the number of its step and of its table."""
    for piece in data.read(kind):
        for step, table, rows in msgspec.msgpack.decode(piece):
            for row in rows:
                yield step, table, tuple([tuple(each) if isinstance(each, list) else each for each in row])
