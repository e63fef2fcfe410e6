"""Terminal rendering: makes a command's raw output safe to print, and redraws the rows of running calls.

Colours, carriage returns, backspaces and erasing within the line are applied here, to a model of the line.
Sequences that only hide the cursor or reset the character set are dropped, as in the web app.
No control character of the target's ever reaches the terminal: the rest are spelled out.
"""

import math
import os
import re
import shutil
from collections.abc import Iterable, Sequence
from itertools import groupby
from operator import itemgetter
from typing import TextIO

from rich.ansi import AnsiDecoder
from rich.cells import cell_len, chop_cells, set_cell_size
from rich.style import Style

from bridgelog.cli.output import escape_controls

Line = list[tuple[str, Style]]

# A line that never ends is broken here, which bounds what is held.
LONGEST_LINE = 32_000

_ACTION = re.compile(r"(\x1b\[(?:[0-9;:]{0,64}m|[012]?K|[01]?G|\?25[hl])|\x1b\(B|[\r\n\b])")
_UNFINISHED_ACTION = re.compile(r"\x1b(?:\[\??[0-9;:]{0,64}|\()?\Z")
# Text that is hidden from the human defeats the journal.
_VISIBLE = Style(conceal=False, blink=False, blink2=False)
_PLAIN = Style.null()
_BLANK = (" ", _PLAIN)


class LineBuilder:
    """The output of one call. It may be fed in pieces that split a line or an escape sequence anywhere."""

    def __init__(self) -> None:
        self._colours = AnsiDecoder()
        self._style = _PLAIN
        self._held = ""
        self._cells: list[tuple[str, Style]] = []
        self._cursor = 0

    def feed(self, text: str) -> list[Line]:
        """The lines that the text completes."""
        text = self._held + text
        unfinished = _UNFINISHED_ACTION.search(text)
        self._held = unfinished[0] if unfinished else ""
        lines = []
        for index, piece in enumerate(_ACTION.split(text.removesuffix(self._held))):
            if index % 2 == 0:
                self._write(piece)
            elif piece != "\n":
                self._act(piece)
            if piece == "\n" or len(self._cells) > LONGEST_LINE:
                lines.append(self._take())
        return lines

    def finish(self) -> list[Line]:
        """Returns the unfinished last line, if there is one."""
        self._write(self._held)
        self._held = ""
        return [self._take()] if self._cells else []

    @property
    def open_line(self) -> Line:
        """The line that has not ended yet, such as a progress bar."""
        runs = groupby(self._cells, itemgetter(1))
        return [("".join(character for character, _ in run), style) for style, run in runs]

    def _take(self) -> Line:
        line = self.open_line
        self._cells, self._cursor = [], 0
        return line

    def _write(self, text: str) -> None:
        if not text:
            return
        self._cells += [_BLANK] * (self._cursor - len(self._cells))
        cells = [(character, self._style) for character in escape_controls(text)]
        self._cells[self._cursor : self._cursor + len(cells)] = cells
        self._cursor += len(cells)

    def _act(self, action: str) -> None:
        if action == "\r" or action.endswith("G"):
            self._cursor = 0
        elif action == "\b":
            self._cursor = max(self._cursor - 1, 0)
        elif action.endswith("m"):
            self._colours.decode_line(action)
            self._style = self._colours.style + _VISIBLE
        elif action == "\x1b[1K":
            self._cells[: self._cursor + 1] = [_BLANK] * min(self._cursor + 1, len(self._cells))
        elif action == "\x1b[2K":
            self._cells = []
        elif action.endswith("K"):
            del self._cells[self._cursor :]


MOST_LIVE_ROWS = 8
_ERASE_ROW_ABOVE = "\x1b[A\x1b[2K"


class Screen:
    """Prints lines that stay, above a few rows that are redrawn in place. A pipe or a file gets only the lines."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.redraws = stream.isatty() and os.environ.get("TERM") != "dumb"
        self._coloured = not os.environ.get("NO_COLOR") and (
            self.redraws or bool(os.environ.get("FORCE_COLOR"))
        )
        self._live_rows = 0
        # Of the lines that stay, counting those that the terminal wraps.
        self.rows_printed = 0

    @property
    def width(self) -> int | None:
        """None for a pipe or a file."""
        return self._size().columns if self._stream.isatty() else None

    def still_shows(self, row: int) -> bool:
        """Whether a row, as `rows_printed` counts them, has not scrolled off the top."""
        return self.rows_printed - row + self._live_rows < self._size().lines

    def draw(self, lines: Sequence[Line], live: Iterable[Line] = ()) -> None:
        rows = self._fit(list(live)) if self.redraws else []
        # The return steps back over a ^C that the terminal has echoed.
        erase = "\r\x1b[K" + _ERASE_ROW_ABOVE * self._live_rows if self._live_rows else ""
        self._live_rows = len(rows)
        if width := self.width:
            texts = ("".join(text for text, _ in line).expandtabs() for line in lines)
            self.rows_printed += sum(math.ceil(cell_len(text) / width) or 1 for text in texts)
        self._stream.write(erase + "".join(self._render(line) + "\n" for line in [*lines, *rows]))
        self._stream.flush()

    def _size(self) -> os.terminal_size:
        size = os.get_terminal_size(self._stream.fileno())
        return size if all(size) else shutil.get_terminal_size()

    def _render(self, line: Line) -> str:
        return "".join(style.render(text) if self._coloured else text for text, style in line)

    def _fit(self, rows: Sequence[Line]) -> list[Line]:
        """Crops the rows to the terminal, since one that wrapped or scrolled off the top could not be erased."""
        size = self._size()
        most = min(MOST_LIVE_ROWS, size.lines - 1)
        return [crop(row, size.columns - 1) for row in rows[:most]]


def crop(line: Line, width: int) -> Line:
    cropped: Line = []
    for raw, style in line:
        text = raw.replace("\t", " ")
        if cell_len(text) > width:
            return [*cropped, (set_cell_size(text, width - 1) + "…" if width else "", style)]
        cropped.append((text, style))
        width -= cell_len(text)
    return cropped


def wrap(line: Line, width: int) -> list[Line]:
    """Breaks a line into rows of at most `width` cells, and drops nothing."""
    rows: list[Line] = [[]]
    room = width = max(width, 2)
    for text, style in line:
        head = "" if room < 2 and cell_len(text) > room else next(iter(chop_cells(text, max(room, 2))), "")
        rows[-1].append((head, style))
        room -= cell_len(head)
        for piece in chop_cells(text[len(head) :], width):
            rows.append([(piece, style)])
            room = width - cell_len(piece)
    return rows
