"""Puts markers in place of what the scanners find. They never see colour codes."""

import re
from collections import deque

from bridgelog.masking.cursor import REACH
from bridgelog.masking.marker import marker
from bridgelog.masking.personal.scanner import PersonalScanner
from bridgelog.masking.scanner import Scanner

_COLOUR = re.compile(r"(\x1b(?:\[[0-9;:]{0,40}[mK]|\(B))")
_UNFINISHED_COLOUR = re.compile(r"\x1b(?:\[[0-9;:]{0,40}|\()?\Z")
_LONGEST_COLOUR = 43
_MOST_HELD_COLOURS = 512
# The most characters that the search for secrets holds back, colour codes included.
MOST_HELD = REACH + (_MOST_HELD_COLOURS + 1) * _LONGEST_COLOUR
# A rule that is cued rereads one block, not all of a large text.
_BLOCK = 32 * 1024
RELEASE_SECONDS = 1.0


class MaskingStream:
    """Masks secrets and then personal data. It holds back only the text that may yet turn out to be either."""

    def __init__(self, secrets: Scanner, personal: PersonalScanner | None) -> None:
        self._scanners = secrets, personal
        # The kinds of the markers written so far, such as `password`, `card` and `email`.
        self.kinds: set[str] = set()
        self._secrets = MarkerWriter(secrets, self.kinds)
        self._personal = personal and MarkerWriter(personal, self.kinds)

    def feed(self, text: str) -> str:
        text = self._secrets.feed(text)
        return self._personal.feed(text) if self._personal else text

    def finish(self, text: str = "") -> str:
        """Ends the stream, with `text` as its last part."""
        text = self._secrets.finish(text)
        return self._personal.finish(text) if self._personal else text

    @property
    def can_release(self) -> bool:
        """Whether it holds text that `release` may return."""
        return bool(self._personal and self._personal.is_holding)

    def release(self) -> str:
        """Returns a last word that was held only because an address could start so.

        Call it when nothing has arrived for `RELEASE_SECONDS`, so that a prompt is shown.
        """
        if not (self._personal and (scanner := self._scanners[1])):
            return ""
        scanner.release()
        return self._personal.feed("")

    def after_gap(self) -> "MaskingStream":
        """Returns a stream for what follows a dropped part of this one."""
        secrets, personal = self._scanners
        return MaskingStream(secrets.restarted(), personal and personal.after_gap())


class MarkerWriter:
    """Replaces what one scanner finds, and adds the kinds of the markers to `kinds`."""

    def __init__(self, scanner: Scanner | PersonalScanner, kinds: set[str]) -> None:
        self._scanner = scanner
        self._kinds = kinds
        self._unfinished_colour = ""
        # Without its colour codes, which wait in `_colours` with their positions.
        self._held = ""
        self._held_from = 0
        self._colours: deque[tuple[int, str]] = deque()
        self._masked_to = -1

    @property
    def is_holding(self) -> bool:
        return bool(self._held)

    def feed(self, text: str) -> str:
        if len(text) <= _BLOCK:
            return self._pass(text, is_last=False)
        blocks = (text[start : start + _BLOCK] for start in range(0, len(text), _BLOCK))
        return "".join(self._pass(block, is_last=False) for block in blocks)

    def finish(self, text: str = "") -> str:
        """Ends the stream, with `text` as its last part."""
        return (self.feed(text[:-_BLOCK]) if len(text) > _BLOCK else "") + self._pass(text[-_BLOCK:], True)

    def _pass(self, text: str, is_last: bool) -> str:
        plain = self._set_colours_aside(self._unfinished_colour + text, is_last)
        self._held += plain
        spans, settled = self._scanner.scan(plain, is_last=is_last)
        shown: list[str] = []
        at = self._held_from
        for start, end, kind in spans:
            # Spans that touch or overlap share one marker.
            if start > self._masked_to:
                self._show(shown, at, start)
                shown.append(marker(kind))
                self._kinds.add(kind.partition(":")[0])
            at = self._masked_to = max(self._masked_to, end)
        settled = max(settled, self._held_from)
        if settled > self._masked_to or is_last:
            self._show(shown, at, settled)
        self._held, self._held_from = self._held[settled - self._held_from :], settled
        while len(self._colours) > _MOST_HELD_COLOURS:
            shown.append(self._colours.popleft()[1])
        return "".join(shown)

    def _set_colours_aside(self, text: str, is_last: bool) -> str:
        self._unfinished_colour = ""
        if "\x1b" not in text:
            return text
        if not is_last and (match := _UNFINISHED_COLOUR.search(text, max(0, len(text) - _LONGEST_COLOUR))):
            text, self._unfinished_colour = text[: match.start()], match[0]
        parts = _COLOUR.split(text)
        position = self._held_from + len(self._held)
        for plain, colour in zip(parts[::2], parts[1::2], strict=False):
            position += len(plain)
            self._colours.append((position, colour))
        return "".join(parts[::2])

    def _show(self, shown: list[str], start: int, end: int) -> None:
        """Adds held text with its colours. Those from inside a secret follow its marker."""
        held, base, colours = self._held, self._held_from, self._colours
        start = max(start, self._masked_to)
        while colours and colours[0][0] <= end:
            position, colour = colours.popleft()
            if position > start:
                shown.append(held[start - base : position - base])
                start = position
            shown.append(colour)
        shown.append(held[start - base : end - base])
