"""Turns words into the arguments that they may become, and follows the commands inside them."""

import re
from collections.abc import Iterator, Sequence
from itertools import product
from math import prod

from bridgelog.core.actions import Effect
from bridgelog.guards.shell import variables
from bridgelog.guards.shell.context import Context, Input
from bridgelog.guards.shell.limits import MAX_ALTERNATIVES, LimitError
from bridgelog.guards.shell.placeholders import GUESS, ID, LOOSE, ONE, STAR, UNKNOWN, is_exact
from bridgelog.guards.shell.syntax import Arithmetic, Parameter, Part, Parts, RawWord, Substitution, Text

# Placeholders private to this module: unquoted syntax, a gap between arguments, and a pair of quotes.
_OPEN, _COMMA, _CLOSE, _BRACKET, _GAP, _QUOTES = "\ud810\ud811\ud812\ud813\ud814\ud815"
# Separates the items in the value of an array or of `$@`.
ITEM_GAP = _GAP

_GLOB = {"*": STAR, "?": ONE, "[": _BRACKET}
_UNQUOTED_TEXT = str.maketrans(_GLOB | {"{": _OPEN, ",": _COMMA, "}": _CLOSE})
_UNQUOTED_VALUE = str.maketrans(_GLOB | dict.fromkeys(" \t\n", _GAP))
_AS_WRITTEN = str.maketrans({_OPEN: "{", _COMMA: ",", _CLOSE: "}", _BRACKET: "[", _QUOTES: ""})
_CHARACTER_CLASS = re.compile(f"{_BRACKET}(?:{_BRACKET}:[a-z]+:\\]|[^]/{_BRACKET}{_GAP}])++\\]")
_INNER_BRACES = re.compile(f"{_OPEN}([^{_OPEN}{_CLOSE}]*+){_CLOSE}")
_RANGE = re.compile(r"(?:([0-9]+)\.\.[0-9]+|([a-zA-Z])\.\.([a-zA-Z]))(\.\.-?[0-9]+)?|-?[0-9]+\.\.-?[0-9]+")
_ASSIGNED_IN_ARITHMETIC = re.compile(
    r"\b([A-Za-z_]\w*+)\s*+(?:(?:[-+*/%&|^]|<<|>>)?=(?!=)|\+\+|--|\[)|(?:\+\+|--)\s*+([A-Za-z_]\w*)"
)

# A piece of a word: its text, or a variable's name, with whether it was quoted.
_Piece = str | tuple[str, bool]


def expand(words: Sequence[RawWord], context: Context) -> list[list[str]]:
    """One list of arguments for each combination of the values that its variables may have."""
    context.analysis.spend(len(words))
    plain = [word for word in words if isinstance(word, str)]
    if len(plain) == len(words):
        return [plain]
    expansion = _Expansion(context, splits=True)
    return [
        [argument for text in texts for argument in _arguments(text, context)]
        for texts in expansion.combinations(words)
    ]


def expand_text(word: RawWord, context: Context) -> tuple[str, ...]:
    """The values of a word that is neither split nor matched against files, as in an assignment."""
    if isinstance(word, str):
        return (word,)
    return tuple(
        texts[0].replace(_GAP, " ") for texts in _Expansion(context, splits=False).combinations([word])
    )


class _Expansion:
    def __init__(self, context: Context, *, splits: bool) -> None:
        self._context = context
        self._splits = splits
        self._choices: dict[str, tuple[str, ...]] = {}

    def combinations(self, words: Sequence[RawWord]) -> Iterator[list[str]]:
        pieces = [[word] if isinstance(word, str) else [self._piece(part) for part in word] for word in words]
        if prod(map(len, self._choices.values())) > MAX_ALTERNATIVES:
            raise LimitError(f"more than {MAX_ALTERNATIVES} combinations of values in one command")
        for values in product(*self._choices.values()):
            chosen = dict(zip(self._choices, values, strict=True))
            yield [self._join(word, chosen) for word in pieces]

    def _join(self, word: Sequence[_Piece], chosen: dict[str, str]) -> str:
        texts = []
        for piece in word:
            text = piece if isinstance(piece, str) else self._value(chosen[piece[0]], piece[1])
            self._context.analysis.spend(1, len(text))
            texts.append(text)
        return "".join(texts)

    def _value(self, value: str, quoted: bool) -> str:
        if not self._splits:
            return value
        return _QUOTES + value.replace(LOOSE, UNKNOWN) if quoted else value.translate(_UNQUOTED_VALUE)

    def _piece(self, part: Part) -> _Piece:
        context = self._context
        if isinstance(part, Text):
            if not self._splits:
                return part.value
            return _QUOTES + part.value if part.quoted else part.value.translate(_UNQUOTED_TEXT)
        if isinstance(part, Parameter):
            is_plain = not (part.operator or part.index)
            key = part.name if is_plain else str(id(part))
            self._choices[key] = self._parameter(part)
            return key, part.quoted
        if isinstance(part, Arithmetic):
            self._arithmetic(part.expression)
            return ID
        if isinstance(part, Substitution):
            output = context.analysis.walk(part.body, context.deeper().branch()).rstrip("\n")
            # What a command prints is a good guess, but no rule should rest on it.
            return self._value(output + GUESS if output and is_exact(output) else output, part.quoted)
        context.analysis.walk(part.body, context.deeper().branch(Input(LOOSE), forked=True))
        return "/dev/fd/" + ID

    def _arithmetic(self, expression: Parts) -> None:
        for text in expand_text(expression, self._context):
            evaluate_arithmetic(text, self._context)

    def _parameter(self, part: Parameter) -> tuple[str, ...]:
        context, operator = self._context, part.operator
        if operator == "length" or operator.endswith("+"):
            values: tuple[str, ...] = ("",)
        else:
            values = variables.values_of(part.name, context)
        if part.index:
            self._arithmetic(part.index)
            if part.index != (Text("@", False),):
                values = tuple(item + GUESS for value in values for item in value.split(_GAP))
        elif part.name != "@" and any(_GAP in value for value in values):
            values = (LOOSE,)
        if not operator:
            return values
        operands = expand_text(part.operand, context)
        if operator in ("indirect", "@"):
            context.report(
                Effect.WRITE, "opaque", "`${!…}` and `${…@…}` can show any variable or run a command."
            )
        elif operator == ":":
            for operand in operands:
                evaluate_arithmetic(operand, context)
        elif operator[-1] in "-=+":
            values = tuple(dict.fromkeys(values + operands))
            if operator[-1] == "=":
                variables.assign(part.name, values, context)
            return values
        elif operator[-1] == "?":
            return values
        only_cuts = operator[0] in ":#%"
        return (ID,) if operator == "length" or (only_cuts and values == (ID,)) else (LOOSE,)


def evaluate_arithmetic(expression: str, context: Context) -> None:
    variables.check_for_code(expression, context)
    for found in _ASSIGNED_IN_ARITHMETIC.finditer(expression):
        name = found[1] or found[2]
        # It may be behind a condition, so the old values stay possible.
        variables.assign(name, tuple(dict.fromkeys((*context.scope.get(name, ()), ID))), context)


def _arguments(text: str, context: Context) -> list[str]:
    if text.isascii():
        return [text] if text else []
    arguments = []
    for alternative in _expand_braces(text, context) if _OPEN in text else [text]:
        if _BRACKET in alternative:
            alternative = _CHARACTER_CLASS.sub(ONE, alternative)
        arguments += [field.translate(_AS_WRITTEN) for field in alternative.split(_GAP) if field]
    return arguments


def _expand_braces(text: str, context: Context) -> list[str]:
    pending, finished = [text], []
    while pending:
        text = pending.pop()
        context.analysis.spend(1, len(text))
        if not (braces := _INNER_BRACES.search(text)):
            finished.append(text)
            continue
        head, tail = text[: braces.start()], text[braces.end() :]
        items = _brace_items(braces[1])
        context.analysis.spend(0, len(text) * len(items))
        pending += [head + item + tail for item in reversed(items)]
        if len(pending) + len(finished) > MAX_ALTERNATIVES:
            raise LimitError(f"a brace expansion of more than {MAX_ALTERNATIVES} words")
    return finished


def _brace_items(inside: str) -> list[str]:
    if _COMMA in inside:
        return inside.split(_COMMA)
    if not (found := _RANGE.fullmatch(inside)):
        return ["{" + inside + "}"]
    if found[2]:
        first, last = sorted((ord(found[2]), ord(found[3])))
        return [chr(code) + GUESS for code in range(first, last + 1)]
    # Two items represent any number of them.
    return [ID, ID] if found[1] else [LOOSE]
