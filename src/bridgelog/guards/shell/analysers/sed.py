"""Reads a sed script command by command, and accepts only those that print or edit the stream."""

import re

from bridgelog.guards.shell.context import Context
from bridgelog.guards.shell.placeholders import ID, is_exact, shown
from bridgelog.guards.shell.usage import Usage

_BETWEEN = re.compile(r"[\s;]*")
_LINE_ADDRESS = re.compile(r"[ \t]*(?:[+~]?[0-9]+(?:~[0-9]+)?|\$)?[ \t]*")
_ADDRESS_FLAGS = re.compile(r"[IM \t]*")
_NEGATION = re.compile(r"[! \t]*")
_HARMLESS = re.compile(
    r"[{}=dDgGhHnNpPxzF]|[lqQ][ \t]*[0-9]*|[:btT][ \t]*[\w.-]*(?=[\s;}]|\Z)|\#[^\n]*|[aic](?:[^\\\n]|\\.)*+",
    re.DOTALL,
)
_SUBSTITUTION_FLAGS = re.compile(r"[gpiImM0-9 \t]*+(?=[;}\n#]|\Z)")
_WRITING_FLAG = re.compile(r"[gpiImM0-9 ]*[wWe]")
_BRACKETS = re.compile(r"\[\^?+\]?+(?:\[:[a-z]+:\]|(?!\[[.=:])[^]\n])*+\]")


def analyse_sed(usage: Usage, context: Context) -> str | None:
    scripts = usage.values("-e", "--expression") or [usage.operands.pop(0) if usage.operands else ""]
    script = "\n".join(scripts).replace(ID, "1")
    if not is_exact(script):
        usage.mark_write("dynamic-argument", "The script for `sed` is known only when it runs.")
    elif (rest := _refused(script)) is not None:
        usage.mark_write(
            "script", f"The `sed` script can write, run or read something else at `{shown(rest)}`."
        )
    return None


def harmless_commands(script: str) -> set[str] | None:
    """The letters of a script's commands, or None if some `sed` would write, run or read something else."""
    reading = _Script(script, brackets=True)
    reading.refused()
    return reading.commands if _refused(script) is None else None


def _refused(script: str) -> str | None:
    """Some seds let a delimiter stand inside brackets and some do not. It must be harmless to any that accepts it."""
    if (rest := _Script(script, brackets=True).refused()) is not None:
        return rest
    rest = _Script(script, brackets=False).refused()
    return rest if rest and _WRITING_FLAG.match(rest) else None


class _Script:
    def __init__(self, text: str, *, brackets: bool) -> None:
        self._text = text
        self._brackets = brackets
        self._position = 0
        self.commands: set[str] = set()

    def refused(self) -> str | None:
        """Returns the script from its first command that is not harmless, or None."""
        while self._skip(_BETWEEN) and self._position < len(self._text):
            if not self._command():
                return self._text[self._position :]
        return None

    def _skip(self, pattern: re.Pattern[str]) -> bool:
        if found := pattern.match(self._text, self._position):
            self._position = found.end()
        return bool(found)

    def _accept(self, character: str) -> bool:
        found = self._text.startswith(character, self._position)
        self._position += found
        return found

    def _command(self) -> bool:
        if not self._address() or (self._accept(",") and not self._address()):
            return False
        self._skip(_NEGATION)
        self.commands.add(self._text[self._position : self._position + 1])
        if self._accept("s"):
            return self._delimited(regex=True, replacement=True) and self._skip(_SUBSTITUTION_FLAGS)
        if self._accept("y"):
            return self._delimited(regex=False, replacement=True)
        return self._skip(_HARMLESS)

    def _address(self) -> bool:
        self._skip(_LINE_ADDRESS)
        if self._accept("\\") or self._text.startswith("/", self._position):
            return self._delimited(regex=True, replacement=False) and self._skip(_ADDRESS_FLAGS)
        return True

    def _delimited(self, *, regex: bool, replacement: bool) -> bool:
        delimiter = self._text[self._position : self._position + 1]
        self._position += 1
        if delimiter in ("", "\\", "\n", "["):
            return False
        return self._until(delimiter, regex and self._brackets) and (
            not replacement or self._until(delimiter, False)
        )

    def _until(self, delimiter: str, brackets: bool) -> bool:
        while self._position < len(self._text):
            if self._accept(delimiter):
                return True
            character = self._text[self._position]
            if brackets and character == "[":
                if not self._skip(_BRACKETS):
                    return False
            else:
                self._position += 2 if character == "\\" else 1
        return False
