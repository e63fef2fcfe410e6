"""Reads kubectl's arguments the way that its own parsers, cobra and pflag, do."""

import functools
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import resources

_FALSE = ("0", "f", "false")
_TEMPLATE_FILE_FORMATS = ("go-template-file", "templatefile", "jsonpath-file", "custom-columns-file")


@dataclass(frozen=True, slots=True)
class Spec:
    name: str
    takes_value: bool


@dataclass(frozen=True, slots=True)
class Flag:
    name: str
    value: str | None
    # Which argument ends with the value.
    position: int
    known: bool = True
    # False for a command's own flag, such as the `--user` of `create rolebinding`.
    is_global: bool = False

    @property
    def word(self) -> str:
        dashes = "-" if len(self.name) == 1 and not self.known else "--"
        return f"{dashes}{self.name}" if self.value is None else f"{dashes}{self.name}={self.value}"


@dataclass(frozen=True, slots=True)
class KubectlInvocation:
    arguments: tuple[str, ...]
    # Such as `rollout status`. Empty if the verb is not kubectl's own.
    command: str
    # The arguments that spell the command.
    command_positions: tuple[int, ...]
    flags: tuple[Flag, ...]
    before_dashes: tuple[str, ...]
    after_dashes: tuple[str, ...]

    @property
    def verb(self) -> str:
        return self.command.partition(" ")[0]

    @property
    def operands(self) -> tuple[str, ...]:
        return self.before_dashes + self.after_dashes

    def values(self, name: str) -> list[str]:
        return ["true" if flag.value is None else flag.value for flag in self.flags if flag.name == name]

    def value(self, name: str) -> str:
        """The flag's last value, which is the one that kubectl uses."""
        return ["", *self.values(name)][-1]

    def has(self, name: str) -> bool:
        return bool(self.value(name)) and self.value(name).lower() not in _FALSE

    @property
    def format(self) -> str:
        implied = "go-template" if self.values("template") else ""
        return self.value("output").partition("=")[0].lower() or implied

    @property
    def template_is_file(self) -> bool:
        return self.format in _TEMPLATE_FILE_FORMATS

    @property
    def argv(self) -> list[str]:
        """The arguments in one unambiguous spelling, so that what runs is what was classified."""
        rest = ["--", *self.after_dashes] if self.after_dashes else []
        return [*self.command.split(), *self.before_dashes, *(flag.word for flag in self.flags), *rest]


@functools.cache
def _data() -> dict[str, dict[str, str]]:
    return tomllib.loads(resources.files(__package__).joinpath("commands.toml").read_text(encoding="utf-8"))


@functools.cache
def own_flags(command: str) -> dict[str, Spec]:
    """A command's flags by spelling, such as `-o` and `--output`. Those of the command "" are global."""
    specs = {}
    for entry in _data()["flags"][command].split():
        short, _, name = entry.removesuffix("=").rpartition(",")
        specs[f"--{name}"] = Spec(name, entry.endswith("="))
        if short:
            specs[f"-{short}"] = specs[f"--{name}"]
    return specs


def commands() -> list[str]:
    return list(_data()["flags"])


def parse(arguments: Sequence[str]) -> KubectlInvocation:
    """Parses kubectl's arguments. It never fails: what is not understood is marked as unknown."""
    words = dict(enumerate(arguments))
    command, positions = "", []
    while (position := _first_operand(words, command)) is not None:
        longer = f"{command} {words[position]}".lstrip()
        longer = _data()["aliases"].get(longer, longer)
        if longer not in _data()["flags"] or words[position].split() != [words[position]]:
            break
        command = longer
        positions.append(position)
        del words[position]
    flags: list[Flag] = []
    before, after = [], []
    rest = iter(words.items())
    for position, word in rest:
        if word == "--":
            after = [word for _, word in rest]
        elif word.startswith("-") and word != "-":
            flags += _read_flags(word, position, rest, command)
        else:
            before.append(word)
    return KubectlInvocation(
        tuple(arguments), command, tuple(positions), tuple(flags), tuple(before), tuple(after)
    )


def _find(spelling: str, command: str) -> Spec | None:
    spelling = spelling.replace("_", "-")
    return own_flags(command).get(spelling) or own_flags("").get(spelling)


def _first_operand(words: dict[int, str], command: str) -> int | None:
    """Finds the next command word as cobra does, for which an unknown flag consumes the word after it."""
    rest = iter(words.items())
    for position, word in rest:
        if word == "--":
            break
        if word and not word.startswith("-"):
            return position
        if "=" not in word and (word.startswith("--") or len(word) == 2):
            spec = _find(word, command)
            if not spec or spec.takes_value:
                next(rest, None)
    return None


def _read_flags(word: str, position: int, rest: Iterator[tuple[int, str]], command: str) -> Iterator[Flag]:
    def flag(spelling: str, value: str | None) -> Flag:
        spec, place = _find(spelling, command), position
        if not spec:
            return Flag(spelling.lstrip("-").replace("_", "-"), value, place, known=False)
        if spec.takes_value and value is None:
            place, value = next(rest, (position, ""))
        return Flag(
            spec.name, value, place, is_global=not command or f"--{spec.name}" not in own_flags(command)
        )

    if word.startswith("--"):
        spelling, equals, value = word.partition("=")
        yield flag(spelling, value if equals else None)
        return
    for index, letter in enumerate(word[1:], 2):
        spec = _find(f"-{letter}", command)
        if word[index : index + 1] == "=" or (spec and spec.takes_value):
            yield flag(f"-{letter}", word[index:].removeprefix("=") if word[index:] else None)
            return
        yield flag(f"-{letter}", None)
