"""Copies the rows that are still readable out of a damaged SQLite file.

SQLite gives up on a table at its first bad page, and Python's module has no `.recover`. So this reads the pages
themselves, as https://www.sqlite.org/fileformat.html describes them.
"""

import io
import os
import sqlite3
import struct
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, BinaryIO

from bridgelog.store.database import open_database, tables_after, transaction

_MAGIC = b"SQLite format 3\0"
_PAGE_BYTES = 4096
_INDEX_INTERIOR, _TABLE_INTERIOR, _INDEX_LEAF, _TABLE_LEAF = 2, 5, 10, 13
_INTEGER_BYTES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8}
_CONSTANTS = {0: None, 8: 0, 9: 1}
_UNREADABLE = (IndexError, KeyError, ValueError, struct.error)

# A row's id, which a table WITHOUT ROWID lacks, and its values.
_Record = tuple[int | None, list[Any]]


def salvage(damaged: Path, new: Path, migrations: Sequence[str]) -> int:
    """Makes `new` from what is left of `damaged` and its write-ahead log, and returns the number of rows."""
    log = Path(f"{damaged}-wal")
    with damaged.open("rb") as file, log.open("rb") if log.exists() else io.BytesIO() as logged:
        pages = _Pages(file, logged)
        roots = {row[1]: row[3] for _, row in pages.records(1) if len(row) == 5 and row[0] == "table"}
        version = pages.version if 0 < (pages.version or 0) <= len(migrations) else len(migrations)
        with closing(open_database(new, migrations[:version])) as database, transaction(database):
            query = "SELECT name, rootpage FROM sqlite_schema WHERE type = 'table'"
            usual: dict[str, int] = dict(database.execute(query).fetchall())
            foreign = [name for name in roots if name not in usual and name != "sqlite_sequence"]
            if len(foreign) > len(roots.keys() & usual.keys() - {"sqlite_sequence"}):
                # It is some other database.
                return 0
            tables = [
                _SalvagedTable(database, name, migrations[:version])
                for name in tables_after(tuple(migrations[:version]))
            ]
            count, broken = 0, []
            for table in tables:
                failures = pages.failures
                count += sum(map(table.add, pages.records(roots.get(table.name, usual[table.name]))))
                if pages.failures > failures or table.name not in roots:
                    broken.append(table)
            # Restores the counters, so that no id is reused. This also keeps their page from counting as an orphan.
            if root := (usual | roots).get("sqlite_sequence"):
                for _, row in pages.records(root):
                    _keep_sequence(database, row)
            for record in pages.orphans() if broken else ():
                fitting = [table for table in broken if table.fits(record) and not _is_schema(record[1])]
                count += fitting[0].add(record) if len(fitting) == 1 else 0
            return count


def _is_schema(row: list[Any]) -> bool:
    return len(row) == 5 and row[0] in ("table", "index", "view", "trigger")


def _keep_sequence(database: sqlite3.Connection, row: list[Any]) -> None:
    match row:
        case [str(name), int(last)]:
            update = "UPDATE sqlite_sequence SET seq = max(seq, ?) WHERE name = ?"
            # A table that got no row has no entry yet.
            if not database.execute(update, (last, name)).rowcount:
                database.execute("INSERT INTO sqlite_sequence VALUES (?, ?)", row)


class _SalvagedTable:
    def __init__(self, database: sqlite3.Connection, name: str, migrations: Sequence[str]) -> None:
        self.name = name
        self._database = database
        # Only a table WITHOUT ROWID is also an index, and it stores its key first.
        stored = database.execute("SELECT name FROM pragma_index_xinfo(?)", (name,)).fetchall()
        declared = database.execute("SELECT name, type, pk FROM pragma_table_info(?)", (name,)).fetchall()
        self._has_rowid = not stored
        self._columns = [column["name"] for column in stored or declared]
        keys = [column for column in declared if column["pk"]]
        is_alias = self._has_rowid and len(keys) == 1 and keys[0]["type"] == "INTEGER"
        self._rowid_column = keys[0]["name"] if is_alias else "rowid"
        # A row that was written before a column was added is shorter.
        self._widths = {tables_after(tuple(migrations[: n + 1])).get(name) for n in range(len(migrations))}

    def fits(self, record: _Record) -> bool:
        return (record[0] is not None) == self._has_rowid and len(record[1]) in self._widths

    def add(self, record: _Record) -> int:
        if not self.fits(record):
            return 0
        row = dict(zip(self._columns, record[1], strict=False))
        if self._has_rowid:
            row[self._rowid_column] = record[0]
        columns, marks = '", "'.join(row), ", ".join("?" * len(row))
        statement = f'INSERT OR IGNORE INTO "{self.name}" ("{columns}") VALUES ({marks})'
        return self._database.execute(statement, list(row.values())).rowcount


class _Pages:
    def __init__(self, file: BinaryIO, log: BinaryIO) -> None:
        self._file = file
        self._log = log
        # Where the write-ahead log has a newer copy of a page.
        self._logged: dict[int, int] = {}
        self._visited: set[int] = set()
        self.failures = 0
        self._index_log()
        self._count = max(file.seek(0, os.SEEK_END) // _PAGE_BYTES, *self._logged, 0)
        header = self._page(1)
        self.version = _number(header, 60) if header.startswith(_MAGIC) else None
        self._first_free = _number(header, 32) if header.startswith(_MAGIC) else 0

    def records(self, root: int) -> Iterator[_Record]:
        """Yields the records of the b-tree that starts at this page."""
        stack = [root]
        while stack:
            number = stack.pop()
            page, start = self._page(number), 100 if number == 1 else 0
            kind = page[start]
            if number in self._visited or kind not in (
                _INDEX_INTERIOR,
                _TABLE_INTERIOR,
                _INDEX_LEAF,
                _TABLE_LEAF,
            ):
                self.failures += 1
                continue
            self._visited.add(number)
            is_interior = kind in (_INDEX_INTERIOR, _TABLE_INTERIOR)
            pointers = start + (12 if is_interior else 8)
            if is_interior:
                stack.append(_number(page, start + 8))
            for index in range(min(_number(page, start + 3, 2), _PAGE_BYTES // 4)):
                at = _number(page, pointers + 2 * index, 2)
                if is_interior:
                    stack.append(_number(page, at))
                if kind != _TABLE_INTERIOR:
                    try:
                        yield self._record(page, at + 4 * is_interior, kind == _TABLE_LEAF)
                    except _UNREADABLE:
                        self.failures += 1

    def orphans(self) -> Iterator[_Record]:
        """The rows on pages that no b-tree read so far leads to. A free page's rows were deleted."""
        trunk = self._first_free
        while trunk and trunk not in self._visited:
            page = self._page(trunk)
            leaves = range(min(_number(page, 4), _PAGE_BYTES // 4))
            self._visited |= {trunk, *(_number(page, 8 + 4 * index) for index in leaves)}
            trunk = _number(page, 0)
        for number in range(2, self._count + 1):
            if number not in self._visited and self._page(number)[0] == _TABLE_LEAF:
                yield from self.records(number)

    def _index_log(self) -> None:
        salt, uncommitted = self._log.read(32)[16:24], {}
        while len(frame := self._log.read(24 + _PAGE_BYTES)) == 24 + _PAGE_BYTES and frame[8:16] == salt:
            uncommitted[_number(frame, 0)] = self._log.tell() - _PAGE_BYTES
            if _number(frame, 4):
                self._logged |= uncommitted
                uncommitted = {}

    def _page(self, number: int) -> bytes:
        if number in self._logged:
            file, offset = self._log, self._logged[number]
        else:
            file, offset = self._file, (number - 1) * _PAGE_BYTES
        file.seek(max(offset, 0))
        page = file.read(_PAGE_BYTES)
        return page if number > 0 and len(page) == _PAGE_BYTES else bytes(_PAGE_BYTES)

    def _record(self, page: bytes, at: int, has_rowid: bool) -> _Record:
        size, at = _varint(page, at)
        rowid, at = _varint(page, at) if has_rowid else (None, at)
        most = _PAGE_BYTES - 35 if has_rowid else (_PAGE_BYTES - 12) * 64 // 255 - 23
        least = (_PAGE_BYTES - 12) * 32 // 255 - 23
        local = size if size <= most else least + (size - least) % (_PAGE_BYTES - 4)
        local = local if local <= most else least
        if not 0 < size <= self._count * _PAGE_BYTES:
            raise ValueError
        payload, overflow = bytearray(page[at : at + local]), _number(page, at + local)
        while len(payload) < size:
            if not any(page := self._page(overflow)):
                raise ValueError
            payload += page[4:]
            overflow = _number(page, 0)
        return rowid, _values(bytes(payload[:size]))


def _values(payload: bytes) -> list[Any]:
    header_end, at = _varint(payload, 0)
    values: list[Any] = []
    start = header_end
    while at < header_end:
        kind, at = _varint(payload, at)
        size = (kind - 12) // 2 if kind >= 12 else 8 if kind == 7 else _INTEGER_BYTES.get(kind, 0)
        data, start = payload[start : start + size], start + size
        if kind >= 12:
            values.append(data.decode() if kind % 2 else data)
        elif kind == 7:
            values += struct.unpack(">d", data)
        else:
            values.append(int.from_bytes(data, signed=True) if size else _CONSTANTS[kind])
    if start != len(payload):
        raise ValueError
    return values


def _number(data: bytes, at: int, size: int = 4) -> int:
    return int.from_bytes(data[at : at + size])


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """Decodes a varint. Returns it and the offset after it."""
    value = 0
    for index in range(at, at + 8):
        value = value << 7 | data[index] & 0x7F
        if data[index] < 0x80:
            return value, index + 1
    return int.from_bytes((value << 8 | data[at + 8]).to_bytes(8), signed=True), at + 9
