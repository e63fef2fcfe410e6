"""Secrets known by their column: in CSV, in a database client's or PowerShell's table, and in an `INSERT`."""

import re
from functools import partial
from itertools import compress

from bridgelog.masking.cursor import BLANKS, LINE_BREAK, REACH, REST_OF_LINE, Cursor, Rule
from bridgelog.masking.heuristics import looks_generated, looks_handmade
from bridgelog.masking.names import is_secret_column
from bridgelog.masking.values import hide, read_value

_HEADING = re.compile(r' *(?:"?\w+"? *)?')
_CELLS = {mark: re.compile(rf'(?:"[^"\r\n]*+"?)?[^{mark}\r\n]*+') for mark in "|\t,"}
_RULED = re.compile(r"[-+=| ]+")
_DASHES = re.compile(r"[- ]*+")
_SPACES = re.compile(r" *+")
_SQL_VALUE = re.compile(r"(?:'[^'\n]*+'?|\([^()\n]*+\)?|[^,()'\n])*+")
_NEXT_ROW = re.compile(r"\)(?:,\s*+\(?)?|")
_MOST_COLUMNS = 64


def _secret_columns(names: list[str]) -> list[bool]:
    return [is_secret_column(name.strip(' "`')) for name in names[:_MOST_COLUMNS]]


def _header(cursor: Cursor) -> None:
    cursor.skip(REST_OF_LINE)
    # In a command, `|` is a pipe and not a column separator.
    if cursor.options.is_command:
        return
    line = cursor.line_behind()
    mark = next((mark for mark in _CELLS if mark in line), ",")
    names = line.split(mark)
    if len(names) > 1 and all(map(_HEADING.fullmatch, names)) and any(columns := _secret_columns(names)):
        cursor.then = partial(_row, mark, columns)


def _row(mark: str, columns: list[bool], cursor: Cursor) -> None:
    if not cursor.skip(LINE_BREAK):
        return
    for index, is_secret in enumerate(columns):
        cursor.skip(_SPACES)
        cell = cursor.peek(_CELLS[mark]) if is_secret else cursor.skip(_CELLS[mark])
        end = cursor.at + len(cell) * is_secret
        if index < len(columns) - 1 and not cursor.sees(mark, end - cursor.at):
            cursor.at = end
            if index == 0 and _RULED.fullmatch(cell):
                break
            return
        value = cell.rstrip().strip('"')
        if is_secret and (looks_handmade(value) or looks_generated(value)):
            hide(cursor, value, "column", int(cell.startswith('"')))
        cursor.at = end + (index < len(columns) - 1)
    cursor.skip(REST_OF_LINE)
    cursor.then = cursor.then or partial(_row, mark, columns)


def _aligned_header(cursor: Cursor) -> None:
    """Reads headings above a line of dashes, with only spaces between the columns."""
    cursor.skip(REST_OF_LINE)
    headings = list(re.finditer(r"\S+", cursor.line_behind()))
    cursor.skip(LINE_BREAK)
    if cursor.options.is_command or len(cursor.skip(_DASHES).split()) != len(headings):
        return
    ends = [*(heading.start() for heading in headings[1:]), REACH]
    secret = _secret_columns([heading[0] for heading in headings])
    if places := list(compress(zip(map(re.Match.start, headings), ends, strict=True), secret)):
        cursor.then = partial(_aligned_row, places)


def _aligned_row(places: list[tuple[int, int]], cursor: Cursor) -> None:
    if not cursor.skip(LINE_BREAK):
        return
    first = cursor.at
    line = cursor.skip(re.compile(rf"[^\r\n\0]{{0,{places[0][0]}}}"))
    line += cursor.peek(REST_OF_LINE)
    # The table ends at a line that is empty, or that runs across the edge of a column.
    edges = (start or end for start, end in places)
    if not line or any(line[edge - 1 : edge].strip() for edge in edges):
        return
    # A lone heading may be a document's title, with sentences below it.
    if places == [(0, REACH)] and " " in line.strip():
        return
    for start, end in places:
        value = line[start:end].rstrip()
        if looks_handmade(value) or looks_generated(value):
            hide(cursor, value, "column", first + start - cursor.at)
    cursor.at = first + len(line)
    cursor.then = cursor.then or partial(_aligned_row, places)


def _insert(cursor: Cursor) -> None:
    cursor.pass_cue()
    names = cursor.behind().rpartition(")")[0].rpartition("(")[2].split(",")
    if any(columns := _secret_columns(names)):
        cursor.then = partial(_inserted_row, columns)


def _inserted_row(columns: list[bool], cursor: Cursor) -> None:
    for is_secret in columns:
        cursor.skip(BLANKS)
        if is_secret and cursor.sees("'"):
            end = cursor.at + len(cursor.peek(_SQL_VALUE))
            hide(cursor, read_value(cursor).text, "column")
            cursor.at = max(cursor.at, end)
        else:
            cursor.skip(_SQL_VALUE)
        if not cursor.sees(","):
            break
        cursor.at += 1
    if cursor.skip(_NEXT_ROW).endswith("("):
        cursor.then = partial(_inserted_row, columns)


_NAME = r"(?i:password|passwd|secret|token|api_?key|totp|recovery_codes)"

RULES = (
    Rule(rf'[|,\t] *"?\w*{_NAME}"? *[|,\t\r\n]|(?m:^) *"?\w*{_NAME}"? *[|,\t]', _header),
    Rule(rf"{_NAME}(?: [\w ]*)?\r?\n *--", _aligned_header),
    Rule(rf'{_NAME}[\w"`, ]*\)\s*(?i:values) ?\(', _insert),
)
