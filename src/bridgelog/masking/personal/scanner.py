"""Finds personal data in a text as it arrives, and holds back the end that may be the start of some."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

from bridgelog.masking.personal import emails, fields, numbers, tables
from bridgelog.masking.pseudonyms import KINDS, Pseudonyms
from bridgelog.masking.scanner import CueSet, Span, ascii_bytes

# A longer line is not read as a row of a table.
LONGEST_ROW = 16 * 1024
# Enough for the longest public key before its comment.
_LOOK_BACK = 3000
# More than any one value with its name. Of a line that is too long to hold, this much is held.
_OVERLAP = 512

_READERS: tuple[numbers.Reader, ...] = (
    *(partial(numbers.read, reader) for reader in numbers.READERS.values()),
    fields.read,
)
_EMAIL, _KEPT, _HEADING, _STATEMENT = range(len(_READERS), len(_READERS) + 4)

# These are matched against the reversed end of the text.
_OPEN_WORD = re.compile(r"(?:\.?[\w%+'@\\-]){0,320}+")
_OPEN_NUMBER = re.compile(r"""[\d ()+./|,;"'\t-]{0,80}\d\d(?:[\d ()+.-]{0,40}[\d(+])?|[\d ()+.-]{0,28}[+(]""")
_OPEN_IBAN = re.compile(r"[A-Z\d -]{0,44}\d\d[A-Z]{2}")
_OPEN_VALUES = (_OPEN_WORD, _OPEN_NUMBER, _OPEN_IBAN)
# What follows an address decides whether it is a login.
_AFTER_ADDRESS = re.compile(r"[^\r\n]{0,24}?[\w.-]{3,190}@(?:\.?[\w%+'-]){1,128}+")
_REVEALING = re.compile(r"@|%40|(?:\d\D{0,2}){7}")
_MARKER = re.compile(r"\[masked:[\w:-]+\]")


@cache
def _cues() -> CueSet:
    return CueSet(
        (*numbers.READERS, fields.CUE, emails.CUE, emails.KEPT_CUE, tables.HEADING_CUE, tables.STATEMENT_CUE)
    )


@dataclass(frozen=True, slots=True)
class PersonalData:
    """What to mask beside secrets."""

    pseudonyms: Pseudonyms
    # The user's own, compiled, by name.
    patterns: Mapping[str, Any] = field(default_factory=dict)
    # The `user@host` of each saved connection.
    logins: frozenset[str] = frozenset()
    # If set, only `patterns` and `known` are masked.
    is_shown: bool = False
    # The connection that output comes from. Without one, its pseudonyms cannot be resolved.
    connection: str | None = None
    # Each text that was put in a call in place of a pseudonym, with that marker's kind and tag.
    known: Mapping[str, str] = field(default_factory=dict)

    def is_absent_from(self, text: str) -> bool:
        """Whether a text surely needs no scan."""
        if self.patterns or self.known or "\x1b" in text:
            return False
        return self.is_shown or not _cues().cued(ascii_bytes(text))


class PersonalScanner:
    """Finds the personal data in one stream. Positions count from the start of the stream."""

    def __init__(self, data: PersonalData, *, is_command: bool) -> None:
        self._data = data
        self._is_command = is_command
        self._text = ""
        self._base = 0
        # These three count from the start of `_text`.
        self._settled = self._masked_to = self._next_row = 0
        self._table: tables.TextTable | None = None
        self._releases = False

    def release(self) -> None:
        """Makes the next scan hold back only what would reveal much, since the stream has paused."""
        self._releases = True

    def after_gap(self) -> "PersonalScanner":
        """Returns a scanner for what follows a dropped part of this stream. A table may go on there."""
        scanner = PersonalScanner(self._data, is_command=self._is_command)
        scanner._table = self._table
        return scanner

    def scan(self, more: str, *, is_last: bool) -> tuple[list[Span], int]:
        self._text = text = self._text + more
        start = max(0, self._settled - _OVERLAP)
        found = [*self._known(start), *self._matches_of_patterns()]
        holds_line = bool(self._data.patterns) and not self._releases
        if not self._data.is_shown:
            data = ascii_bytes(text)
            if (cued := _cues().cued(data)) or self._table:
                found += self._built_in(data, cued, start, is_last)
            is_in_statement = _STATEMENT in cued and any(_cues().spans(_STATEMENT, data, self._next_row))
            holds_line |= is_in_statement or bool(self._table and self._table.is_personal)
        line_start = text.rfind("\n") + 1
        settled = len(text) if is_last else max(self._settled, self._hold_from(line_start, holds_line))
        spans, self._settled = self._settle(found, settled)
        settled = self._base + self._settled
        self._releases, self._next_row = False, line_start
        self._discard(line_start)
        return spans, settled

    def _settle(self, found: list[Span], settled: int) -> tuple[list[Span], int]:
        """Returns the new spans that end by `settled`, with their tags, and how far the text may be shown."""
        text, base, tag = self._text, self._base, self._data.pseudonyms.tag
        # A command says nothing of where its values came from.
        connection = None if self._is_command else self._data.connection
        spans: list[Span] = []
        masked_to, shown_to = self._masked_to, self._settled
        found.sort(key=lambda span: (span[0], -span[1]))
        for start, end, kind in found:
            if end <= masked_to or end <= shown_to:
                continue
            if end > settled:
                settled = max(min(settled, start), shown_to, masked_to)
                break
            if kind in KINDS and start >= masked_to:
                kind = f"{kind}:{tag(text[start:end], connection)}"
            spans.append((base + (start if start > shown_to else shown_to), base + end, kind))
            masked_to = end
        self._masked_to = masked_to
        return spans, settled

    def _discard(self, line_start: int) -> None:
        """Drops the text that no later scan looks back to."""
        keep = line_start if len(self._text) - line_start <= LONGEST_ROW else self._settled - _LOOK_BACK
        if (spent := min(keep, self._settled)) > 0:
            self._text, self._base = self._text[spent:], self._base + spent
            self._settled -= spent
            self._masked_to = max(0, self._masked_to - spent)
            self._next_row = max(0, self._next_row - spent)

    def _hold_from(self, line_start: int, holds_line: bool) -> int:
        """Returns the position from which the last line may turn out to be personal data."""
        text = self._text
        if holds_line:
            return line_start if len(text) - line_start <= LONGEST_ROW else len(text) - _OVERLAP
        end = text[max(line_start, len(text) - _OVERLAP) :]
        held = 0
        if end and not self._data.is_shown:
            backwards = end[::-1]
            patterns = (*_OPEN_VALUES, *(() if self._releases else (_AFTER_ADDRESS,)))
            matches = (pattern.match(backwards) for pattern in patterns)
            held = max(match.end() for match in matches if match)
            # A number may be the start of an address.
            word = _OPEN_WORD.match(backwards, held)
            held = word.end() if word and held else held
            if self._releases and not _REVEALING.search(end, len(end) - held):
                held = 0
        for known in self._data.known:
            held = next((size for size in range(len(known), held, -1) if end.endswith(known[:size])), held)
        return len(text) - held

    def _known(self, start: int) -> Iterator[Span]:
        for known, kind in self._data.known.items():
            at = self._text.find(known, start)
            while at >= 0:
                end = at + len(known)
                if not _is_inside_a_word(self._text, at, end):
                    yield at, end, kind
                at = self._text.find(known, end)

    def _matches_of_patterns(self) -> Iterator[Span]:
        if not self._data.patterns:
            return
        # RE2 takes only valid UTF-8. A lone surrogate becomes one `?`, so positions stay.
        text = self._text.encode(errors="replace").decode()
        markers = {at for each in _MARKER.finditer(text) for at in range(*each.span())}
        for name, pattern in self._data.patterns.items():
            for match in pattern.finditer(text):
                start, end = match.span()
                if start < end and not (start in markers and end - 1 in markers):
                    yield start, end, name

    def _built_in(self, data: bytes, cued: Sequence[int], start: int, is_last: bool) -> list[Span]:
        text, cues = self._text, _cues()
        found: list[Span] = []
        for index in cued:
            if index < len(_READERS):
                for cue in cues.spans(index, data, start):
                    found += _READERS[index](text, *cue)
        if _EMAIL in cued:
            kept = {end for _, end in cues.spans(_KEPT, data, 0)} if _KEPT in cued else ()
            found += emails.find(text, start, kept, self._data.logins, is_command=self._is_command)
        if self._table or _HEADING in cued or _STATEMENT in cued:
            cells = list(self._cells(data, len(text) if is_last else text.rfind("\n") + 1))
            ids = {span[:2] for span in cells if span[2] == fields.IDENTIFIER}
            found = [span for span in (*cells, *found) if span[:2] not in ids]
        return found

    def _cells(self, data: bytes, end: int) -> Iterator[Span]:
        """Reads the lines that have become whole as headings and rows."""
        text, at, cues = self._text, self._next_row, _cues()
        headings = {start for start, _ in cues.spans(_HEADING, data, at)}
        statements = {text.rfind("\n", 0, cue[1]) + 1: cue for cue in cues.spans(_STATEMENT, data, at)}
        for line in text[at:end].removesuffix("\n").split("\n") if at < end else ():
            start, stop = at, at + len(line.removesuffix("\r"))
            if cue := statements.get(at):
                self._table, start = tables.from_statement(text[slice(*cue)]), cue[1]
            row = list(self._table.read(text, start, stop)) if self._table else []
            yield from row
            if at in headings and not row and not cue:
                self._table = tables.from_heading(text[at:stop]) or self._table
            if self._table and self._table.has_ended:
                self._table = None
            at += len(line) + 1


def _is_inside_a_word(text: str, start: int, end: int) -> bool:
    """Whether this is only a part of another number or address, as `ann@a.test` is of `joann@a.test`."""
    return bool(
        re.search(r"(?<!\\)\w[.+-]?\Z", text[max(0, start - 3) : start]) or text[end : end + 1].isalnum()
    )
