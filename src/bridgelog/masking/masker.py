"""The masker that the pipeline and `bridgelog mask` use."""

from collections.abc import Iterable

from bridgelog.masking.cursor import ScanOptions
from bridgelog.masking.heuristics import is_weak
from bridgelog.masking.marker import marker
from bridgelog.masking.rules import BUILT_IN
from bridgelog.masking.rules.vault import vault_rule
from bridgelog.masking.scanner import RuleSet, Scanner, ascii_bytes
from bridgelog.masking.stream import MaskingStream

# Above this length, a preliminary search for cues would only repeat the stream's own.
_SHORT = 4096
# How many cues the rules may read in one text. A reply has fewer unless it holds little else.
MOST_READS = 4000


class Masker:
    """Masks the vault's values and whatever the built-in rules find.

    Building one takes milliseconds, so reuse it while the vault is unchanged.
    """

    def __init__(self, vault_values: Iterable[str] = ()) -> None:
        values = frozenset(value for value in vault_values if value)
        weak = frozenset(filter(is_weak, values))
        self._rules = RuleSet((vault_rule(values - weak), *BUILT_IN) if values - weak else BUILT_IN)
        self._output = ScanOptions(is_command=False, weak_values=weak)
        self._command = ScanOptions(is_command=True, weak_values=weak)

    def mask(self, text: str) -> str:
        """Masks a whole text in bounded time. If it has too many cues, its end is replaced by a marker."""
        if self._is_plainly_clean(text):
            return text
        scanner = Scanner(self._rules, self._output)
        stream = MaskingStream(scanner)
        shown: list[str] = []
        for start in range(0, len(text), _SHORT):
            if scanner.reads > MOST_READS:
                return "".join(shown) + marker("unread")
            take = stream.feed if start + _SHORT < len(text) else stream.finish
            shown.append(take(text[start : start + _SHORT]))
        return "".join(shown)

    def mask_command(self, text: str) -> str:
        """Masks a command or a script, without hiding any substitution, variable reference or operator."""
        return text if self._is_plainly_clean(text) else self.stream(is_command=True).finish(text)

    def stream(self, *, is_command: bool = False) -> MaskingStream:
        return MaskingStream(Scanner(self._rules, self._command if is_command else self._output))

    def _is_plainly_clean(self, text: str) -> bool:
        return len(text) < _SHORT and "\x1b" not in text and not self._rules.cued(ascii_bytes(text))
