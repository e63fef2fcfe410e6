"""Makes unified diffs, masked or not. Texts are compared unmasked, so that a changed secret shows as a change."""

import time
from collections.abc import Callable, Iterator, Sequence
from difflib import Match, SequenceMatcher

from bridgelog.connectors.changes import DIFF_CHARACTERS, TextChange
from bridgelog.gateway.capture import RUN_UP
from bridgelog.masking.marker import MARKER_PREFIX, marker

_CONTEXT_LINES = 3
_MATCHING_SECONDS = 0.3
_HIDDEN_LINE = marker("secret") + "\n"

# As `SequenceMatcher.get_opcodes` gives them.
_Opcode = tuple[str, int, int, int, int]


class _TimedMatcher(SequenceMatcher[str]):
    """Stops looking for common lines at a deadline, as that is quadratic. The diff is then longer, but still true."""

    def __init__(self, before: Sequence[str], after: Sequence[str]) -> None:
        self._deadline = time.thread_time() + _MATCHING_SECONDS
        super().__init__(None, before, after)

    def find_longest_match(
        self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None
    ) -> Match:
        if time.thread_time() > self._deadline:
            return Match(alo, blo, 0)
        return super().find_longest_match(alo, ahi, blo, bhi)


class Diff:
    """The differences in some texts. Building and formatting it belong in a thread."""

    def __init__(self, changes: Sequence[TextChange]) -> None:
        self._texts: list[tuple[TextChange, list[str], list[str], list[Sequence[_Opcode]]]] = []
        self._left_out = 0
        room = DIFF_CHARACTERS
        for change in changes:
            size = len(change.before or "") + len(change.after or "")
            if size > room:
                self._left_out += 1
            elif change.before != change.after:
                room -= size
                before, after = _lines(change.before or ""), _lines(change.after or "")
                hunks = _TimedMatcher(before, after).get_grouped_opcodes(_CONTEXT_LINES)
                self._texts.append((change, before, after, list(hunks)))

    def text(self, mask: Callable[[str], str], *, for_human: bool) -> str:
        lines: list[str] = []
        for change, before, after, hunks in self._texts:
            name = mask(change.name).replace("\n", "\\n")
            lines.append(f"--- {'/dev/null' if change.before is None else name}\n")
            lines.append(f"+++ {'/dev/null' if change.after is None else name}\n")
            if not hunks:
                continue
            first, last = hunks[0][0], hunks[-1][-1]
            if change.secret and not for_human:
                old, new = [_HIDDEN_LINE] * len(before), [_HIDDEN_LINE] * len(after)
            else:
                old, new = _masked(before, first[1], last[2], mask), _masked(after, first[3], last[4], mask)
            for hunk in hunks:
                lines += _format_hunk(hunk, old, new, change.first_line)
        if self._left_out:
            lines.append(f"\\ Too large to compare, and left out: {self._left_out} of the files or objects\n")
        return "".join(lines)


def cut_diff(diff: str, characters: int) -> str:
    if len(diff) <= characters:
        return diff
    head = diff[:characters].removesuffix("\n")
    return f"{head}\n\\ Left out: {len(diff) - characters:,} more characters of the diff\n"


def _lines(text: str) -> list[str]:
    """Splits at line feeds alone, as `diff` does."""
    *ended, last = text.split("\n")
    return [line + "\n" for line in ended] + ([last] if last else [])


def _masked(lines: list[str], start: int, end: int, mask: Callable[[str], str]) -> list[str]:
    """A line for each of `lines`. Those from `start` to `end` are masked with what surrounds them."""
    start -= _lines_within(lines[:start][::-1], RUN_UP)
    end += _lines_within(lines[end:], RUN_UP)
    plain = lines[start:end]
    masked = _lines(mask("".join(plain)))
    shown = [_HIDDEN_LINE] * len(lines)
    if len(masked) == len(plain):
        shown[start:end] = masked
        return shown
    # One marker stands for several lines, such as those of a private key.
    for _, plain_from, plain_to, masked_from, masked_to in _TimedMatcher(plain, masked).get_opcodes():
        if plain_to - plain_from == masked_to - masked_from:
            shown[start + plain_from : start + plain_to] = masked[masked_from:masked_to]
    return shown


def _lines_within(lines: Sequence[str], characters: int) -> int:
    for count, line in enumerate(lines):
        if characters <= 0:
            return count
        characters -= len(line)
    return len(lines)


def _format_hunk(hunk: Sequence[_Opcode], old: list[str], new: list[str], first_line: int) -> Iterator[str]:
    def span(start: int, end: int) -> str:
        return f"{start + first_line - (start == end)},{end - start}"

    yield f"@@ -{span(hunk[0][1], hunk[-1][2])} +{span(hunk[0][3], hunk[-1][4])} @@\n"
    for tag, old_from, old_to, new_from, new_to in hunk:
        removed, added = old[old_from:old_to], new[new_from:new_to]
        if tag == "equal":
            # The change may give a line its label or take it away, so it is masked if either side masks it.
            pairs = zip(removed, added, strict=True)
            lines = [" " + (was if MARKER_PREFIX in was else now) for was, now in pairs]
        else:
            lines = ["-" + line for line in removed] + ["+" + line for line in added]
        for line in lines:
            yield line if line.endswith("\n") else line + "\n\\ No newline at end of file\n"
