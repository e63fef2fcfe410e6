"""The syntax tree of a script. It keeps what decides which commands run, and with which words."""

from __future__ import annotations

from dataclasses import dataclass


class ParseError(Exception):
    """The text is not bash, or uses syntax that the parser does not support."""


@dataclass(slots=True)
class Text:
    value: str
    quoted: bool


@dataclass(slots=True)
class Parameter:
    """`$name`, or `${name[index]<operator>operand}`. The operator of `${#name}` is `length`."""

    name: str
    quoted: bool
    operator: str = ""
    operand: Parts = ()
    index: Parts = ()


@dataclass(slots=True)
class Substitution:
    body: Node
    quoted: bool


@dataclass(slots=True)
class ProcessSubstitution:
    body: Node


@dataclass(slots=True)
class Arithmetic:
    expression: Parts


Part = Text | Parameter | Substitution | ProcessSubstitution | Arithmetic
Parts = tuple[Part, ...]
# Most words need no expansion, and are kept as they are.
RawWord = str | Parts


@dataclass(slots=True)
class Redirect:
    descriptor: str
    operator: str
    # For a here-document, its body.
    target: RawWord


@dataclass(slots=True)
class Assignment:
    name: str
    values: list[RawWord]
    is_array: bool = False
    appends: bool = False


@dataclass(slots=True)
class Simple:
    assignments: list[Assignment]
    words: list[RawWord]
    redirects: list[Redirect]


@dataclass(slots=True)
class ShellPipeline:
    stages: list[Node]


@dataclass(slots=True)
class Chain:
    """Commands joined by `&&` and `||`."""

    first: Node
    rest: list[tuple[str, Node]]


@dataclass(slots=True)
class Block:
    commands: list[Node]


@dataclass(slots=True)
class Subshell:
    """Parentheses, or a command sent to the background."""

    body: Node


@dataclass(slots=True)
class Choice:
    """One of these runs: the arms of `if` and `case`."""

    arms: list[Node]


@dataclass(slots=True)
class Loop:
    body: Node
    variable: str = ""
    items: tuple[RawWord, ...] = ()


@dataclass(slots=True)
class Function:
    name: str
    body: Node


@dataclass(slots=True)
class Evaluation:
    """Words that are expanded but not run: `[[ ]]`, `(( ))` and the patterns of `case`."""

    words: list[RawWord]


@dataclass(slots=True)
class Redirected:
    body: Node
    redirects: list[Redirect]


Node = Simple | ShellPipeline | Chain | Block | Subshell | Choice | Loop | Function | Evaluation | Redirected
