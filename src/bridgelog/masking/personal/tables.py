"""Finds personal data by its column: in CSV, in a database client's table, and in `COPY` and `INSERT`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from bridgelog.masking.personal.fields import IDENTIFIER, STEMS, kind_of_cell, meaning_of
from bridgelog.masking.scanner import Span

_NAMES = r"""[\w "`.,;|\t?()/#-]*"""
_STEM = rf"(?:{STEMS}|(?i:(?:\b|_)id\b))"
STATEMENT_CUE = rf"""\([\w "`,]*{STEMS}[\w "`,]*\)\s*(?i:values|from stdin)"""
HEADING_CUE = rf"(?m:^{_NAMES}{_STEM}{_NAMES}\r?$)"

_HEADING = re.compile(r"""["`]?(?:[^\W\d][\w .()/#?-]{0,60})?["`]?""")
_QUOTED = r"""(?:[ ]*"(?:[^"]|"")*+")?"""
# Each matches one cell and the separator after it.
_CELLS = {mark: re.compile(rf"({_QUOTED}[^{mark}]*+)(?:[{mark}]|$)") for mark in "|│\t,;"}
_ALIGNED_CELL = re.compile(r" *(\S+(?: \S+)*)")
_VALUE = r"(?:'(?:[^'\\]|\\.)*+'|\([^()]*+\)|[^,()'])++"
_SQL_CELL = re.compile(f"({_VALUE})")
_SQL_ROW = re.compile(rf"\(({_VALUE}(?:,{_VALUE})*+)\)")
_PADDING = " \"'"
# A table goes on past its ruled lines, a row that line breaks in a cell have split, and a lone column's empty cells.
_MOST_OTHER_LINES = 20


@dataclass(slots=True)
class TextTable:
    """A table whose heading has been read."""

    cell: re.Pattern[str]
    meanings: list[str | None]
    other_lines: int = 0

    @property
    def has_ended(self) -> bool:
        return self.other_lines > _MOST_OTHER_LINES

    @property
    def is_personal(self) -> bool:
        return any(meaning not in (None, IDENTIFIER, "email") for meaning in self.meanings)

    def read(self, text: str, start: int, end: int) -> Iterator[Span]:
        """Yields the personal cells of one line. A cell that is an id is yielded with the kind `IDENTIFIER`."""
        self.other_lines += 1
        is_sql = self.cell is _SQL_CELL
        for row in (
            (each.span(1) for each in _SQL_ROW.finditer(text, start, end)) if is_sql else [(start, end)]
        ):
            cells = _cells(self.cell, text, *row)
            if len(cells) != len(self.meanings):
                continue
            # Any line has the shape of a row of one column.
            if len(cells) > 1:
                self.other_lines = 0
            for cell, meaning in zip(cells, self.meanings, strict=True):
                if meaning and (value := cell[1].strip(_PADDING)):
                    is_id = meaning == IDENTIFIER and value.isdigit()
                    if kind := IDENTIFIER if is_id else kind_of_cell(meaning, value):
                        self.other_lines = 0
                        first = cell.start(1) + cell[1].index(value)
                        yield first, first + len(value), kind


def _cells(pattern: re.Pattern[str], text: str, start: int, end: int) -> list[re.Match[str]]:
    cells = list(pattern.finditer(text, start, end))
    # After a last cell with no separator, the pattern also matches the empty end.
    if len(cells) > 1 and not cells[-1][0] and cells[-2].end(1) == end:
        cells.pop()
    return cells


def from_heading(line: str) -> TextTable | None:
    pattern = next((pattern for mark, pattern in _CELLS.items() if mark in line), _ALIGNED_CELL)
    names = [cell[1].strip() for cell in _cells(pattern, line, 0, len(line))]
    # A line of prose has cells of several words.
    most_spaces = 2 if len(names) > 1 else 0
    if not all(_HEADING.fullmatch(name) and name.count(" ") <= most_spaces for name in names):
        return None
    meanings = list(map(meaning_of, names))
    return TextTable(pattern, meanings) if any(meanings) else None


def from_statement(cue: str) -> TextTable:
    """Makes the table of a match of `STATEMENT_CUE`."""
    names, _, keyword = cue.rpartition(")")
    pattern = _SQL_CELL if "values" in keyword.lower() else _CELLS["\t"]
    return TextTable(pattern, list(map(meaning_of, names.split(","))))
