"""The marker that replaces a secret, and the masking of sentences that quote a command."""

import re

MARKER_PREFIX = "[masked:"


def marker(kind: str) -> str:
    return f"{MARKER_PREFIX}{kind}]"


_QUOTE = re.compile(r"`[^`]*`")
_WORD = re.compile(r"[^\s`]+")


def quoting_only(shown: str, sentence: str) -> str:
    """Returns the sentence with an ellipsis in place of each quoted word that `shown` does not contain."""
    # A reason has SQL's keywords in capitals, however they were typed.
    lowered = shown.lower()

    def checked(word: re.Match[str]) -> str:
        return word[0] if word[0].removesuffix("()").lower() in lowered else "…"

    return _QUOTE.sub(lambda quote: _WORD.sub(checked, quote[0]), sentence)
