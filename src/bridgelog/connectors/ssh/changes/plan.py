"""Works out from a command's syntax tree which files it writes, and how. It does no I/O.

It accepts only forms that mean the same to the tools of GNU, BusyBox and BSD. The guard's classifier judges whatever
is left of the command, and any write in that rules out an undo.
"""

import getopt
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from bridgelog.core.actions import Action, Effect
from bridgelog.guards.shell import syntax
from bridgelog.guards.shell.analysers.sed import harmless_commands
from bridgelog.guards.shell.builtins import BUILTINS
from bridgelog.guards.shell.limits import LimitError
from bridgelog.guards.shell.parser import parse
from bridgelog.guards.shell.syntax import Node, Parameter, RawWord, Redirect, Simple, Text

# A command without any of these has no step, and need not be parsed.
HINT = re.compile(r">|\b(?:sed|tee|cp|mv|rm|truncate|find)\b")

_MOST_STEPS = 50
_PROGRAM = re.compile(r"(?:(?:/usr)?/bin/)?([\w:[-]+)")
_EXPANDS = re.compile(r"[*?[{~]|^=")
# Quoting that only some shells have.
_DOLLAR_QUOTE = re.compile(r"""(?:^|[\s/>])\$['"]""")
_OUTPUT_OPERATORS = (">", ">|", ">>", "&>", "&>>")
_STREAMS = re.compile(r"/dev/(?:null|stdout|stderr|tty|fd/\d+)")
_SAFE_SET = re.compile(r"set(?: -[eux]+| -[eux]*o pipefail)+")
_PRINTERS = {"echo", "printf", "true", ":"}
_READ_NO_INPUT = {"cp", "mv", "rm", "mkdir", "test", "["}
_CONDITIONS = {"test", "[", "grep", "cmp", "diff", "false"}
# These may change the folder, or what later words mean.
_SHELL_STATE = {
    *BUILTINS,
    *(
        "cd",
        "pushd",
        "popd",
        "set",
        "shopt",
        "setopt",
        "unsetopt",
        "umask",
        "alias",
        "hash",
        "enable",
        "trap",
    ),
    *("eval", "source", "command", "builtin", "exec", "export", "unset", "exit", "return"),
} - {*_PRINTERS, *_CONDITIONS}
# What these print depends only on their arguments and their input.
_FILTERS = {
    *_PRINTERS,
    "cat",
    "sed",
    "grep",
    "sort",
    "uniq",
    "head",
    "tail",
    "tr",
    "cut",
    "base64",
    "seq",
    "jq",
}
# The short and the long options of each program, as `getopt` takes them.
_OPTIONS = {
    "rm": ("rRfv", ["recursive", "force", "verbose"]),
    "mv": ("fv", ["force", "verbose"]),
    "cp": ("fvpa", ["force", "verbose"]),
    "tee": ("a", ["append"]),
    "truncate": ("s:", ["size="]),
    "sed": ("nErze:", ["quiet", "regexp-extended", "expression="]),
}
_SED_IN_PLACE = re.compile(r"(-[nErz]*)i([\w.~-]*)|--in-place(?:=([\w.~-]+))?")
# With any other command, `sed -i` may carry something over from one file to the next.
_SED_STATELESS = frozenset("sydpaic{}#")
_FIND_NAME_TESTS = {"-name", "-iname", "-path", "-ipath", "-regex", "-type", "-maxdepth", "-mindepth"}
_FIND_STATE_TESTS = {"-mtime", "-mmin", "-ctime", "-cmin", "-size", "-user", "-group", "-perm", "-newermt"}
_FIND_OPERATORS = {"!", "-not", "(", ")", "-o", "-or", "-a", "-and", "-xdev", "-depth", "-daystart", "-empty"}


class FileOperation(Enum):
    WRITE = auto()
    APPEND = auto()
    # `sed -i`, which puts a new file in the old one's place.
    EDIT = auto()
    COPY = auto()
    MOVE = auto()
    TRUNCATE = auto()
    REMOVE = auto()
    FIND = auto()


@dataclass(frozen=True, slots=True)
class Operand:
    """A word that names files."""

    # For the login's shell.
    code: str
    # Its value, unless the shell has to expand it.
    literal: str | None


@dataclass(frozen=True, slots=True)
class ContentSource:
    """What a step writes: `text` itself, or what `code`, a read, prints when `text` is its input."""

    text: str = ""
    code: str = ""
    # The words of `code` that may name a file that it reads.
    inputs: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class FileStep:
    """One program or redirection that changes files."""

    operation: FileOperation
    # For `COPY` and `MOVE`, the last is the destination.
    operands: tuple[Operand, ...]
    # None if no read can tell it. For `EDIT`, each file is the input.
    source: ContentSource | None = None
    recursive: bool = False
    # Of `sed -i.bak`.
    backup_suffix: str = ""
    # Whether `source` is true of `sed -i` only if that gets one file.
    single_file: bool = False
    # The arguments of `find` between its folders and `-delete`.
    tests: tuple[str, ...] = ()
    # Whether `--` keeps an expanded name that starts with a dash from being an option.
    options_ended: bool = False


@dataclass(slots=True)
class FilePlan:
    steps: list[FileStep] = field(default_factory=list)
    # The `cd` commands that come before all else, each followed by `&&`.
    change_folder: str = ""
    # Whether a step has its own `sudo`.
    sudo: bool = False
    why_no_undo: str = ""
    # Whether an earlier command decides if a step runs, or may change what it finds.
    conditional: bool = False


class Unsure(Exception):
    """What a command does to files cannot be told. The message is a sentence that says why."""


def plan_command(command: str, stdin: str, classify: Callable[[Node], Sequence[Action]]) -> FilePlan:
    """`classify` gives the actions of a part of the command, with the call's folder and input."""
    try:
        tree = parse(command)
    except (syntax.ParseError, LimitError):
        return FilePlan()
    if _DOLLAR_QUOTE.search(command):
        return FilePlan(why_no_undo="Shells differ on what `$'…'` means.")
    return _Planner(stdin, classify).plan(tree)


class _Planner:
    def __init__(self, stdin: str, classify: Callable[[Node], Sequence[Action]]) -> None:
        self._plan = FilePlan()
        self._classify = classify
        # None once a command may have read some of it.
        self._stdin: str | None = stdin
        self._doubt = ""

    def plan(self, tree: Node) -> FilePlan:
        plan, rest = self._plan, list[Node]()
        # How many of `rest` come before the last step.
        before_last_step = 0
        is_following, has_begun, is_conditional = True, False, False
        for operator, node in _in_order(tree):
            words = _literals(node.words) if _is_plain(node) and isinstance(node, Simple) else None
            is_conditional |= operator == "||" and _program_of(node) not in (*_PRINTERS, "exit")
            if words and _SAFE_SET.fullmatch(" ".join(words)):
                continue
            if not (has_begun or operator == "||") and (folder := _cd_target(node)):
                plan.change_folder += f"cd {folder.code} && "
            elif is_following and len(plan.steps) < _MOST_STEPS:
                count, has_begun = len(plan.steps), True
                leaves_input = not self._stdin or _program_of(node) in _READ_NO_INPUT
                node = self._take_steps(node)
                if len(plan.steps) > count:
                    before_last_step = len(rest)
                    plan.conditional |= is_conditional
                is_conditional |= len(plan.steps) == count and _program_of(node) in _CONDITIONS
                # `|| exit` only ends the script.
                is_following = _keeps_shell_state(node) or (operator, _program_of(node)) == ("||", "exit")
                self._stdin = self._stdin if leaves_input else None
            rest.append(node)
        if not plan.steps:
            return FilePlan(why_no_undo=self._doubt)
        if other := self._first_write(syntax.Block(rest)):
            plan.why_no_undo = self._doubt or f"It has another write, which is not captured. {other.why}"
            plan.conditional |= bool(self._first_write(syntax.Block(rest[:before_last_step])))
        return plan

    def _first_write(self, node: Node) -> Action | None:
        return next((action for action in self._classify(node) if _may_write(action)), None)

    def _take_steps(self, node: Node) -> Node:
        """Adds the steps of a command or a pipeline to the plan, and returns what is left of it."""
        stages = node.stages if isinstance(node, syntax.ShellPipeline) else [node]
        left: list[Node] = []
        for stage in stages:
            if isinstance(stage, Simple | syntax.Redirected):
                outputs = [each for each in stage.redirects if _is_file_output(each)]
                stage = replace(stage, redirects=[each for each in stage.redirects if each not in outputs])
                for output in outputs:
                    is_all = (
                        len(outputs) == 1 and output.descriptor in ("", "1") and "&" not in output.operator
                    )
                    source = self._source([*left, stage]) if is_all else None
                    self._add_output([_operand(output.target)], ">>" in output.operator, source)
            if isinstance(stage, Simple):
                try:
                    stage = self._take_program(stage, left)
                except Unsure as doubt:
                    self._doubt = self._doubt or str(doubt)
            left.append(stage)
        return _pipeline(left)

    def _take_program(self, command: Simple, upstream: Sequence[Node]) -> Simple:
        words = command.words
        if sudo := words[:1] == ["sudo"]:
            words = words[2:] if words[1:2] == ["-n"] else words[1:]
        name = _program_of(Simple([], words, []))
        if command.assignments or not _writes_files(name, words[1:]):
            return command
        arguments = [_operand(word) for word in words[1:]]
        if name == "tee":
            options, files, _ = _split_options(name, arguments)
            passed_on = Simple([], ["cat"], [each for each in command.redirects if "<" in each.operator])
            files = [each for each in files if not _STREAMS.fullmatch(each.literal or "")]
            if any(each.literal is None and not each.code.startswith("~/") for each in files):
                raise Unsure("The files of `tee` are known only when it runs.")
            self._add_output(files, bool(options), self._source([*upstream, passed_on]))
        else:
            step = _find_step if name == "find" else _sed_step if name == "sed" else _file_step
            self._plan.steps.append(step(name, arguments))
        self._plan.sudo |= sudo
        # It stands for a program that only reads, and whose output is not known.
        return Simple([], ["uname"], command.redirects)

    def _add_output(self, files: Sequence[Operand], appends: bool, source: ContentSource | None) -> None:
        overwrite = FileOperation.TRUNCATE if source == ContentSource() else FileOperation.WRITE
        operation = FileOperation.APPEND if appends else overwrite
        if files:
            self._plan.steps.append(FileStep(operation, tuple(files), source, options_ended=True))

    def _source(self, stages: Sequence[Node]) -> ContentSource | None:
        """What a pipeline prints, if running it beforehand is a read and prints the same."""
        text, commands, inputs = self._stdin, list[str](), list[str]()
        for position, stage in enumerate(stages):
            if not isinstance(stage, Simple) or stage.assignments:
                return None
            words, name = _literals(stage.words), _program_of(stage)
            if words is None or (words and name not in _FILTERS):
                return None
            if name in ("grep", "sort", "tail") and any(re.match(r"-\w*[rRfF]|--", each) for each in words):
                return None
            code = shlex.join(words)
            for redirect in stage.redirects:
                target = _text(redirect.target)
                if redirect.descriptor == "2":
                    continue
                if position or redirect.descriptor or target is None:
                    return None
                if redirect.operator.startswith("<<"):
                    text = target + "\n" * (redirect.operator == "<<<")
                elif redirect.operator == "<" and _literals([redirect.target]):
                    code, text = f"{code} < {shlex.quote(target)}", ""
                    inputs.append(target)
                else:
                    return None
            if not words or name in ("true", ":") or words == ["cat", "/dev/null"]:
                text, commands = "", []
            elif name in _PRINTERS:
                text, commands = "", [code]
            elif code != "cat":
                commands.append(code)
                inputs += words[1:]
        actions = self._classify(_pipeline(stages))
        if text is None or any(each.effect is not Effect.READ or each.shows_secret for each in actions):
            return None
        return ContentSource(text, " | ".join(commands), tuple(inputs) if commands else ())


def _may_write(action: Action) -> bool:
    """Showing a credential file needs approval, but changes nothing."""
    only_shows = action.reads_credentials and action.words[:1] in (("cat",), ("grep",), ("diff",), ("<",))
    return action.effect is not Effect.READ and not only_shows


def _file_step(name: str, arguments: Sequence[Operand]) -> FileStep:
    options, files, ended = _split_options(name, arguments)
    if name == "rm":
        recursive = any(option in ("-r", "-R", "--recursive") for option, _ in options)
        return FileStep(FileOperation.REMOVE, tuple(files), recursive=recursive, options_ended=ended)
    if name == "truncate":
        empties = [value for _, value in options] == ["0"]
        return FileStep(
            FileOperation.TRUNCATE, tuple(files), ContentSource() if empties else None, options_ended=ended
        )
    if len(files) < 2 and files[0].literal is not None:
        raise Unsure(f"`{name}` has no destination.")
    return FileStep(
        FileOperation.COPY if name == "cp" else FileOperation.MOVE, tuple(files), options_ended=ended
    )


def _sed_step(name: str, arguments: Sequence[Operand]) -> FileStep:
    # `getopt` has no option whose value may be left out.
    at, found = next(
        (at, found)
        for at, each in enumerate(arguments)
        if (found := _SED_IN_PLACE.fullmatch(each.literal or ""))
    )
    flags = [Operand(found[1], found[1])] if found[1] and found[1] != "-" else []
    options, files, ended = _split_options(name, [*arguments[:at], *flags, *arguments[at + 1 :]])
    if _getopt(name, arguments[:at])[1]:
        raise Unsure("Systems differ on an option that comes after the script of `sed`.")
    scripts = [value for option, value in options if option in ("-e", "--expression")]
    if not scripts:
        scripts, files = [files[0].literal or ""], files[1:]
    if not (files and all(scripts)):
        raise Unsure("Systems differ on this form of `sed -i`.")
    if (commands := harmless_commands("\n".join(scripts))) is None:
        raise Unsure("The `sed` script may run a command, or read or write another file.")
    words = ["sed", *(option for option, value in options if not value)]
    words += [word for script in scripts for word in ("-e", script)]
    return FileStep(
        FileOperation.EDIT,
        tuple(files),
        # `F` prints the file's name.
        None if "F" in commands else ContentSource(code=shlex.join(words)),
        backup_suffix=found[2] or found[3] or "",
        single_file=not commands <= _SED_STATELESS,
        options_ended=ended,
    )


def _find_step(name: str, arguments: Sequence[Operand]) -> FileStep:
    count = next(at for at, each in enumerate(arguments) if re.match(r"[-!(]", each.literal or ""))
    tests = [each.literal for each in arguments[count:]]
    if None in tests:
        raise Unsure("A test of `find` has a wildcard that is not quoted.")
    words = [word or "" for word in tests]
    while words[-1] == "-print" or words[-2:] == ["-print", "-delete"]:
        del words[-1 if words[-1] == "-print" else -2]
    if words.pop() != "-delete" or not count:
        raise Unsure("Only `find FOLDER TESTS -delete` is followed.")
    depth, at, used, has_alternatives = 0, 0, list[tuple[str, str]](), False
    while at < len(words):
        word, has_value = words[at], words[at] not in _FIND_OPERATORS
        if has_value and (word not in _FIND_NAME_TESTS | _FIND_STATE_TESTS or at + 1 == len(words)):
            raise Unsure(f"`find` with `{word[:30]}` is not followed.")
        depth += (word == "(") - (word == ")")
        has_alternatives |= word in ("-o", "-or") and not depth
        is_required = not depth and not (used and used[-1][0] in ("!", "-not"))
        used.append((word, words[at + 1] if has_value and is_required else ""))
        at += 1 + has_value
    # Deleting a folder's files makes it empty and new, after which it may match. It never makes it older.
    unstable = [
        word for word, value in used if word in ("-empty", *_FIND_STATE_TESTS) and not _is_age(word, value)
    ]
    if unstable and (("-type", "f") not in used or has_alternatives):
        raise Unsure(f"With `{unstable[0]}` and no `-type f`, what `find` matches changes as it deletes.")
    return FileStep(FileOperation.FIND, tuple(arguments[:count]), tests=tuple(words))


def _is_age(test: str, value: str) -> bool:
    return test in ("-mtime", "-mmin", "-ctime", "-cmin") and value.startswith("+")


def _writes_files(name: str, arguments: Sequence[RawWord]) -> bool:
    texts = [literal for word in arguments for literal in _literals([word]) or ()]
    if name == "sed":
        return any(map(_SED_IN_PLACE.fullmatch, texts))
    return "-delete" in texts if name == "find" else name in _OPTIONS


def _getopt(name: str, arguments: Sequence[Operand]) -> tuple[list[tuple[str, str]], list[Operand]]:
    words = ["\0" if each.literal is None else each.literal for each in arguments]
    try:
        options, operands = getopt.getopt(words, *_OPTIONS[name])
    except getopt.GetoptError as error:
        dashes = "-" * min(len(error.opt), 2)
        raise Unsure(f"`{name}` with `{dashes}{error.opt[:30]}` is not followed.") from None
    if any(value == "\0" for _, value in options):
        raise Unsure(f"An option of `{name}` is known only when it runs.")
    return options, list(arguments[len(words) - len(operands) :])


def _split_options(
    name: str, arguments: Sequence[Operand]
) -> tuple[list[tuple[str, str]], list[Operand], bool]:
    """The options, the operands, and whether `--` stood between them."""
    options, operands = _getopt(name, arguments)
    ended = any(each.literal == "--" for each in arguments[: len(arguments) - len(operands)])
    if any(each.literal == "-" or (not ended and each.code.lstrip("'").startswith("-")) for each in operands):
        raise Unsure(f"Systems differ on an option of `{name}` that comes after an operand.")
    if not operands:
        raise Unsure(f"`{name}` names no file.")
    return options, operands, ended


def _operand(word: RawWord) -> Operand:
    parts = (Text(word, False),) if isinstance(word, str) else word
    code, expands = "", False
    for part in parts:
        if isinstance(part, Text) and part.quoted:
            code += "'" + part.value.replace("'", "'\\''") + "'"
        elif isinstance(part, Text) and not ("{" in part.value and ".." in part.value):
            code += part.value
            # A tilde counts only at the start.
            expands |= bool(_EXPANDS.search(part.value[:1] + part.value[1:].replace("~", "")))
        elif part in (Parameter("HOME", True), Parameter("HOME", False)):
            code, expands = code + ('"$HOME"' if part == Parameter("HOME", True) else "${HOME}"), True
        else:
            raise Unsure("A file's name or a script is known only when the command runs.")
    return Operand(code, None if expands else _text(word))


def _text(word: RawWord) -> str | None:
    """The word without its quotes, if it has no variable or substitution."""
    if isinstance(word, str):
        return word
    texts = [part.value for part in word if isinstance(part, Text)]
    return "".join(texts) if len(texts) == len(word) else None


def _literals(words: Sequence[RawWord]) -> list[str] | None:
    try:
        values = [_operand(word).literal for word in words]
    except Unsure:
        return None
    return None if None in values else [value or "" for value in values]


def _is_file_output(redirect: Redirect) -> bool:
    text = _text(redirect.target)
    if redirect.operator not in _OUTPUT_OPERATORS or not text or _STREAMS.fullmatch(text):
        return False
    # Shells differ on a wildcard here.
    return bool(_literals([redirect.target]) or re.fullmatch(r"~/[^*?[{]+", text))


def _in_order(node: Node, operator: str = "") -> Iterator[tuple[str, Node]]:
    """The commands and pipelines of a script, each with the `&&` or `||` before it."""
    if isinstance(node, syntax.Block):
        for command in node.commands:
            yield from _in_order(command, operator)
    elif isinstance(node, syntax.Chain):
        for joiner, command in [(operator, node.first), *node.rest]:
            yield from _in_order(command, joiner)
    else:
        yield operator, node


def _pipeline(stages: Sequence[Node]) -> Node:
    return syntax.ShellPipeline(list(stages)) if len(stages) > 1 else stages[0]


def _program_of(node: Node) -> str:
    found = isinstance(node, Simple) and node.words and _PROGRAM.fullmatch(_text(node.words[0]) or "")
    return found[1] if found else ""


def _is_plain(node: Node) -> bool:
    return isinstance(node, Simple) and not (node.assignments or node.redirects)


def _cd_target(node: Node) -> Operand | None:
    if not (isinstance(node, Simple) and _is_plain(node) and node.words[0] == "cd" and len(node.words) == 2):
        return None
    text = _text(node.words[1])
    return _operand(node.words[1]) if text and not re.search(r"^[-+]|[*?[{]", text) else None


def _keeps_shell_state(node: Node) -> bool:
    """Whether the commands after this one run in the same folder, and their words mean the same."""
    if isinstance(node, syntax.ShellPipeline):
        return all(map(_keeps_shell_state, node.stages))
    if isinstance(node, syntax.Redirected):
        return all(_keeps_shell_state(each) for _, each in _in_order(node.body))
    if not isinstance(node, Simple) or node.assignments:
        return False
    if not node.words:
        return True
    name = _text(node.words[0])
    return name not in (None, ".", *_SHELL_STATE) and (name != "printf" or "-v" not in node.words)
