"""What is known at one point of a script, and where findings are gathered."""

import posixpath
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from bridgelog.core.actions import Action, Effect, Word
from bridgelog.guards.shell.limits import MAX_NESTING, MAX_STEPS, LimitError
from bridgelog.guards.shell.placeholders import LOOSE, as_typed, as_words, is_exact
from bridgelog.guards.shell.syntax import Function, Node

# Judges a program that another classifier owns, from its argv and its standard input.
# The input is "" when there is none, and None when it is known only as the command runs.
Delegate = Callable[[Sequence[Word], str | None], Sequence[Action]]

# Each variable with the values that it may have.
Scope = dict[str, tuple[str, ...]]
# The working folder is kept in the scope, under a name that no variable can have.
FOLDER = "."
_CHARACTERS_PER_STEP = 64


def merged(scopes: Sequence[Scope]) -> Scope:
    """What is known after any one of several paths was taken."""
    result = dict(scopes[0])
    for scope in scopes[1:]:
        if scope != result:
            for name in result.keys() | scope.keys():
                result[name] = tuple(dict.fromkeys(result.get(name, (LOOSE,)) + scope.get(name, (LOOSE,))))
    return result


@dataclass(slots=True)
class Input:
    """A standard input, which the commands of a block share."""

    text: str
    touched: bool = False
    # The file that it is redirected from, by each name that a rule may have for it.
    files: tuple[str, ...] = ()

    def take(self) -> str:
        """An earlier command may have read any amount, so only the first reader gets exact text."""
        touched, self.touched = self.touched, True
        return LOOSE if touched and self.text and is_exact(self.text) else self.text


@dataclass(slots=True)
class Inquiry:
    """The state of one classification."""

    delegates: Mapping[str, Delegate]
    # These lead back up to the walker and the judge. Each returns what its subject prints.
    walk: Callable[[Node, "Context"], str]
    run_script: Callable[[str, "Context"], str]
    run_command: Callable[[Sequence[str], "Context"], str]
    actions: list[Action] = field(default_factory=list)
    functions: list[Function] = field(default_factory=list)
    called: set[int] = field(default_factory=set)
    # The scopes at each `break`, `continue` and `return`.
    exits: list[Scope] = field(default_factory=list)
    steps: int = 0

    def spend(self, steps: int, characters: int = 0) -> None:
        self.steps += steps + characters // _CHARACTERS_PER_STEP
        if self.steps > MAX_STEPS:
            raise LimitError(f"more than {MAX_STEPS:,} commands and words to follow")


@dataclass(slots=True)
class Context:
    inquiry: Inquiry
    scope: Scope
    stdin: Input
    elevated: bool = False
    # The wrappers that move a command to another place, such as `docker exec web`.
    place: tuple[Word, ...] = ()
    # The argv of each wrapper around it.
    wrappers: tuple[tuple[Word, ...], ...] = ()
    # The functions being called.
    callers: tuple[str, ...] = ()
    forked: bool = False
    depth: int = 0
    # The same as `Input.files`, for the files that the output goes to.
    outputs: tuple[str, ...] = ()

    @property
    def folders(self) -> tuple[str, ...]:
        return self.scope[FOLDER]

    def branch(self, stdin: Input | None = None, *, forked: bool = False) -> "Context":
        """A copy whose assignments stay its own."""
        self.inquiry.spend(len(self.scope) // 8)
        return Context(
            self.inquiry,
            dict(self.scope),
            stdin or self.stdin,
            self.elevated,
            self.place,
            self.wrappers,
            self.callers,
            forked or self.forked,
            self.depth,
            self.outputs,
        )

    def deeper(self) -> Self:
        if self.depth >= MAX_NESTING:
            raise LimitError(f"more than {MAX_NESTING} levels of nesting")
        return replace(self, depth=self.depth + 1)

    def inside(self, wrapper: Sequence[str]) -> "Context":
        """For the command that a wrapper starts."""
        self.inquiry.spend(len(wrapper) // 8)
        inner = self.deeper().branch()
        inner.wrappers = (*self.wrappers, as_words(wrapper))
        return inner

    def report(
        self,
        effect: Effect,
        rule: str,
        why: str,
        argv: Sequence[str] = (),
        aliases: Sequence[Sequence[str]] = (),
        variant: Hashable = (),
    ) -> None:
        words, spellings = as_words(argv), list(map(as_words, aliases))
        if any(None in spelling for spelling in (words, *spellings)):
            spellings += map(as_typed, (argv, *aliases))
        self.adopt(Action(effect, f"shell.{rule}", why, words, tuple(spellings), variant=variant))

    def adopt(self, action: Action) -> None:
        """Records an action with the spellings that its surroundings give it."""
        words, aliases = action.words, [action.words, *action.aliases]
        aliases += [full for spelling in aliases for full in self._with_full_paths(spelling)]
        if redirections := self._redirections():
            self.inquiry.spend(len(aliases) * len(redirections) // 8)
            aliases += [(*spelling, *redirections) for spelling in aliases if spelling]
        if self.place or self.wrappers or self.elevated:
            self.inquiry.spend(0, 4 * sum(map(len, self.wrappers)))
            words = self.place + action.words if action.words else ()
            if self.elevated:
                aliases += [("sudo", *spelling) for spelling in (words, *aliases)]
            aliases += self.wrappers
        others = tuple(alias for alias in dict.fromkeys(aliases) if alias and alias != words)
        circumstances = self.folders, self.elevated, self.stdin.text, self.stdin.files
        # The words do not show what a pipe feeds it.
        variant = action.variant if is_exact(self.stdin.text) else None
        self.inquiry.actions.append(
            Action(
                action.effect,
                action.rule,
                action.why,
                words,
                others,
                circumstances,
                variant,
                action.grantable,
                action.statement,
            )
        )

    def _redirections(self) -> list[str]:
        """An input is as good as an operand, so `cat FILE` is in `cat < FILE`. An output is not: it is one word."""
        inputs = ["<", *self.stdin.files] if self.stdin.files else []
        return inputs + [f">{path}" for path in self.outputs]

    def _with_full_paths(self, words: tuple[Word, ...]) -> Iterator[tuple[Word, ...]]:
        """So that a rule about `/srv/data` sees `cd /srv && rm -r data`."""
        for folder in self.folders:
            if words and folder.startswith("/") and is_exact(folder):
                program, *operands = words
                if program and "/" in program:
                    program = _full_path(program, folder)
                yield (program, *(_full_path(operand, folder) for operand in operands))


def _full_path(word: Word, folder: str) -> Word:
    return word if not word or word.startswith(("-", "~", "<")) else posixpath.join(folder, word)
