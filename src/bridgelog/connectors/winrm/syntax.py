"""Parses the small part of PowerShell whose meaning is certain: pipelines, literals, properties and comparisons."""

import re
from dataclasses import dataclass, field

_VARIABLE = (
    r"\$(?:_|psitem|true|false|null|psversiontable|home|pwd|pid|env:(?:computername|username|userdomain|userprofile"
    r"|systemroot|systemdrive|windir|programfiles|programdata|temp|tmp|path|os|number_of_processors))(?![\w:?])"
)


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE)


# PowerShell takes typographic quotes for plain ones, even to close a string.
_DISGUISED = _pattern(r"[\u2018-\u201e\x00-\x08\x0b\x0c\x0e-\x1f\x85\u2028\u2029]|#requires|--%")
_SPACE = _pattern(r"[ \t]*(?:(?<![^\s;])#[^\r\n]*)?")
_LINE_BREAK = _pattern(r"[\r\n]+")
_SEPARATOR = _pattern(r"[;\r\n]+|&&|\|\|")
_PIPE = _pattern(r"\|(?!\|)")
_END = _pattern(r"(?=[;\r\n|)}]|&&|\Z)")
_BOUNDARY = _pattern(r"(?=[ \t,;\r\n|)}]|\Z)")
_NAME = _pattern(r"(?:[a-z][\w.:\\/-]*|\.[\\/][\w.\\/-]+|[%?])(?=[ \t;\r\n|(){}]|\Z)")
_PARAMETER = _pattern(r"-([a-z]\w*)(?::|(?=[ \t;\r\n|(){}]|\Z))")
_DISCARD = _pattern(r"(?:[2-6*]>&1|[2-6*]?>[ \t]*\$null)(?=[ \t;\r\n|)}]|\Z)")
_BARE = _pattern(rf"(?:{_VARIABLE}(?=[\\/])|-(?=[0-9])|[\w.*?/\\~%])[\w.*?/\\~%:=+\[\]-]*")
_SINGLE = _pattern(r"'((?:[^']|'')*+)'")
_DOUBLE = _pattern(rf'"((?:[^"`$]|""|`[nrt]|{_VARIABLE}|\$\(\$_(?:\.\w+)*\)|\$(?="))*+)"')
_VALUE = _pattern(rf"{_VARIABLE}|-?[0-9]+(?:\.[0-9]+)?(?:[kmgt]b)?(?!\w|\.(?!\.))")
_MEMBERS = _pattern(r"(?:\.[a-z]\w*|\[-?[0-9]+\])*+(?![({])")
_PREFIX = _pattern(r"!|-not\b|\[(?:int|long|double|string|bool|datetime)\](?!:)")
_OPERATOR = _pattern(
    r"-(?:[ci]?(?:eq|ne|gt|ge|lt|le|(?:not)?(?:like|match|contains|in)|replace|split)|and|or|xor|band|join|f)\b"
    r"|\.\.|[,+*/%]|-(?![a-z-])"
)
_KEY = _pattern(r"(?:\w+|'[\w ]*'|\"[\w ]*\")[ \t]*=")
_DEEPEST = 30


class Unparsed(Exception):
    """Holds the text at which the parser gave up."""


@dataclass(frozen=True, slots=True)
class Argument:
    # None when it is computed. A string may still hold one of the harmless variables, such as `$env:windir`.
    text: str | None
    is_parameter: bool = False
    is_block: bool = False


@dataclass(slots=True)
class PowerShellCommand:
    name: str
    piped: bool
    arguments: list[Argument] = field(default_factory=list)


def parse(script: str) -> list[PowerShellCommand]:
    """Every command, at any depth. Whatever else the script holds has no effect. Raises `Unparsed`."""
    if found := _DISGUISED.search(script):
        raise Unparsed(script[found.start() :])
    parser = _PowerShellParser(script)
    parser.statements("")
    return parser.commands


class _PowerShellParser:
    def __init__(self, text: str) -> None:
        self._text = text
        self._at = 0
        self._depth = 0
        self.commands: list[PowerShellCommand] = []

    def statements(self, closer: str, *, keyed: bool = False) -> None:
        self._depth += 1
        self._require(self._depth < _DEEPEST)
        while True:
            while self._next(_SEPARATOR):
                pass
            if self._word(closer) if closer else self._at == len(self._text):
                break
            self._require(not keyed or self._take(_KEY))
            self._pipeline()
            self._require(self._next(_END))
        self._depth -= 1

    def _pipeline(self) -> None:
        if name := self._next(_NAME):
            self._command(name[0], piped=False)
        else:
            self._expression()
        while self._next(_PIPE):
            self._skip_lines()
            if not (name := self._next(_NAME)):
                raise Unparsed(self._text[self._at :])
            self._command(name[0], piped=True)

    def _command(self, name: str, *, piped: bool) -> None:
        self.commands.append(command := PowerShellCommand(name, piped))
        while not self._next(_END):
            if parameter := self._take(_PARAMETER):
                command.arguments.append(Argument(f"-{parameter[1]}", is_parameter=True))
            elif self._word(","):
                self._skip_lines()
            elif not self._take(_DISCARD):
                command.arguments.append(self._argument())
                self._require(self._take(_BOUNDARY))

    def _argument(self) -> Argument:
        if bare := self._take(_BARE):
            return Argument(bare[0])
        if single := self._take(_SINGLE):
            return Argument(None if "$" in single[1] else single[1].replace("''", "'"))
        if double := self._take(_DOUBLE):
            return Argument(
                None if re.search(r"(?i)\$[_(]|\$psitem|`", double[1]) else double[1].replace('""', '"')
            )
        if self._word("{"):
            self.statements("}")
            return Argument(None, is_block=True)
        start = self._at
        self._operand()
        text = self._text[start : self._at]
        return Argument(text if re.fullmatch(r"(?i)\$(?:true|false|home|env:\w+)", text) else None)

    def _expression(self) -> None:
        while True:
            while self._next(_PREFIX):
                pass
            self._operand()
            if not self._next(_OPERATOR):
                return
            self._skip_lines()

    def _operand(self) -> None:
        if self._word("@{"):
            self.statements("}", keyed=True)
        elif self._word("{"):
            self.statements("}")
        elif self._word("(") or self._word("@(") or self._word("$("):
            self.statements(")")
        else:
            self._require(self._take(_VALUE) or self._take(_SINGLE) or self._take(_DOUBLE))
        self._require(self._take(_MEMBERS))

    def _skip_lines(self) -> None:
        while self._next(_LINE_BREAK):
            pass

    def _next(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        self._take(_SPACE)
        return self._take(pattern)

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self._text, self._at):
            self._at = found.end()
        return found

    def _word(self, text: str) -> bool:
        if found := self._text.startswith(text, self._at):
            self._at += len(text)
        return found

    def _require(self, condition: object) -> None:
        if not condition:
            raise Unparsed(self._text[self._at :])
