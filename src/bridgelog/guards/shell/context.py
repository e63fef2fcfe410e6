"""The state of a classification: what is known at one point of a script, and the actions found so far."""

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
    """Merges the scopes of alternative paths: each variable may have any of their values."""
    result = dict(scopes[0])
    for scope in scopes[1:]:
        if scope != result:
            for name in result.keys() | scope.keys():
                result[name] = tuple(dict.fromkeys(result.get(name, (LOOSE,)) + scope.get(name, (LOOSE,))))
    return result


@dataclass(frozen=True, slots=True)
class Content:
    """What is known of the secrets in a command's input or output."""

    # The label that its lines were picked by, `*` for settings that may include secrets, or "" for neither.
    label: str = ""
    is_log: bool = False
    # Whether it comes from a file that may be text of any kind.
    is_file: bool = False
    # Whether it is a JSON array, whose items keep their fields' names.
    is_list: bool = False
    # Whether the lines after each match are there too, so that a value may be on a line of its own.
    has_context: bool = False
    # Whether each line starts with its number, as with `grep -n`.
    is_numbered: bool = False
    # Whether the labels are gone.
    is_bare: bool = False
    # Whether it is a table whose header line is the only label.
    needs_header: bool = False
    # Whether it holds a secret that masking cannot find, from this command or from one that feeds it.
    has_bare_secret: bool = False
    # Whether it went into a substitution or a file, and so is not in the call's output.
    is_captured: bool = False


def merged_content(contents: Sequence[Content]) -> Content:
    """Returns the content that says most of secrets."""
    most = max(contents, key=lambda each: (len(each.label), each.is_log, each.is_file), default=Content())
    return replace(most, has_bare_secret=any(each.has_bare_secret for each in contents), is_captured=False)


@dataclass(slots=True)
class Input:
    """A standard input, which the commands of a block share."""

    text: str
    touched: bool = False
    # The file that it is redirected from, by each name that a rule may have for it.
    files: tuple[str, ...] = ()
    # What a pipe feeds it, or None if it is no pipe.
    content: Content | None = None

    def take(self) -> str:
        """Reads the input. Only the first reader gets exact text, since it may consume any amount."""
        touched, self.touched = self.touched, True
        return LOOSE if touched and self.text and is_exact(self.text) else self.text


@dataclass(slots=True)
class Analysis:
    """The state of one classification."""

    delegates: Mapping[str, Delegate]
    # Callbacks into the walker and the classifier, which import this module. Each returns what its subject prints.
    walk: Callable[[Node, "Context"], str]
    run_script: Callable[[str, "Context"], str]
    run_command: Callable[[Sequence[str], "Context"], str]
    actions: list[Action] = field(default_factory=list)
    functions: list[Function] = field(default_factory=list)
    called: set[int] = field(default_factory=set)
    # The scopes at each `break`, `continue` and `return`.
    exits: list[Scope] = field(default_factory=list)
    # Words with full paths, by folder. The actions of a `psql -c` script all have the same, long words.
    full_paths: dict[tuple[str, tuple[Word, ...]], tuple[Word, ...]] = field(default_factory=dict)
    # What each command printed, unless it went into a pipe.
    printed: list[Content] = field(default_factory=list)
    # What each assigned variable holds, and what the expansions in the current command's words do.
    assigned: dict[str, Content] = field(default_factory=dict)
    expanded: list[Content] = field(default_factory=list)
    steps: int = 0

    def capture(self, first: int) -> list[Content]:
        """Marks what was printed from this index on as kept from the call's output, and returns it."""
        self.printed[first:] = captured = [replace(each, is_captured=True) for each in self.printed[first:]]
        return captured

    def spend(self, steps: int, characters: int = 0) -> None:
        """Counts work against `MAX_STEPS`, and raises `LimitError` beyond it."""
        self.steps += steps + characters // _CHARACTERS_PER_STEP
        if self.steps > MAX_STEPS:
            raise LimitError(f"more than {MAX_STEPS:,} commands and words to follow")


@dataclass(slots=True)
class Context:
    analysis: Analysis
    scope: Scope
    stdin: Input
    elevated: bool = False
    # The wrappers that move a command to another place, such as `docker exec web`.
    location: tuple[Word, ...] = ()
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
        """Returns a copy with its own scope."""
        self.analysis.spend(len(self.scope) // 8)
        return Context(
            self.analysis,
            dict(self.scope),
            stdin or self.stdin,
            self.elevated,
            self.location,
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
        """Returns the context of the command that a wrapper starts."""
        self.analysis.spend(len(wrapper) // 8)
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
        *,
        shows_secret: bool = False,
    ) -> None:
        words, spellings = as_words(argv), list(map(as_words, aliases))
        if any(None in spelling for spelling in (words, *spellings)):
            spellings += map(as_typed, (argv, *aliases))
        action = Action(
            effect, f"shell.{rule}", why, words, tuple(spellings), variant=variant, shows_secret=shows_secret
        )
        self.adopt(action)

    def adopt(self, action: Action) -> None:
        """Records an action, adding the aliases that come from its folder, redirections and wrappers."""
        words, aliases = action.words, [action.words, *action.aliases]
        aliases += [full for spelling in aliases for full in self._with_full_paths(spelling)]
        if redirections := self._redirections():
            self.analysis.spend(len(aliases) * len(redirections) // 8)
            aliases += [(*spelling, *redirections) for spelling in aliases if spelling]
        if self.location or self.wrappers or self.elevated:
            self.analysis.spend(0, 4 * sum(map(len, self.wrappers)))
            words = self.location + action.words if action.words else ()
            if self.elevated:
                aliases += [("sudo", *spelling) for spelling in (words, *aliases)]
            aliases += self.wrappers
        others = tuple(alias for alias in dict.fromkeys(aliases) if alias and alias != words)
        circumstances = self.folders, self.elevated, self.stdin.text, self.stdin.files
        # The words do not show what a pipe feeds it.
        variant = action.variant if is_exact(self.stdin.text) else None
        self.analysis.actions.append(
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
                shows_secret=action.shows_secret,
            )
        )

    def _redirections(self) -> list[str]:
        """Returns the redirections as words.

        An input is an operand, so `cat FILE` matches `cat < FILE`. An output is one word.
        """
        inputs = ["<", *self.stdin.files] if self.stdin.files else []
        return inputs + [f">{path}" for path in self.outputs]

    def _with_full_paths(self, words: tuple[Word, ...]) -> Iterator[tuple[Word, ...]]:
        """Yields the words with absolute paths, so that a rule about `/srv/data` matches `cd /srv && rm -r data`."""
        known = self.analysis.full_paths
        for folder in self.folders:
            if words and folder.startswith("/") and is_exact(folder):
                if (folder, words) not in known:
                    program, *operands = words
                    if program and "/" in program:
                        program = _full_path(program, folder)
                    known[folder, words] = (program, *(_full_path(operand, folder) for operand in operands))
                yield known[folder, words]


def _full_path(word: Word, folder: str) -> Word:
    return word if not word or word.startswith(("-", "~", "<")) else posixpath.join(folder, word)
