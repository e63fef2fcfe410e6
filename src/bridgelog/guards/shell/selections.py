"""Describes the files that a command would show by wildcard or recursion, so that the server can resolve them.

It also judges the lines that a search finds in a credential file, since `LOG_LEVEL=info` is no secret.
"""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import pairwise

from bridgelog.core.actions import Action, Effect
from bridgelog.guards.shell import variables
from bridgelog.guards.shell.analysers.filters import only_counts
from bridgelog.guards.shell.context import Context
from bridgelog.guards.shell.paths import resolve
from bridgelog.guards.shell.placeholders import GUESS, ONE, STAR, is_exact, shown
from bridgelog.guards.shell.usage import Usage
from bridgelog.masking.marker import MARKER_PREFIX
from bridgelog.masking.masker import Masker

_GREPS = ("grep", "egrep", "fgrep")
_ALWAYS_RECURSIVE = ("rg", "ag", "ack")
_QUIET = ("-l", "-L", "-c", "-q", "--files-with-matches", "--files-without-match", "--count", "--quiet")
# With these, the lines shown are not those that the patterns match.
_OTHER_LINES = ("-v", "-z", "-f", "-U", "--inv", "--null-", "--file=", "--passthr", "--multiline")
_CONTEXT = re.compile(r"-[ABC0-9]|--(?:after|before|con).*")
_PLAIN_OPTIONS = {
    "-e",
    "-i",
    "-n",
    "-h",
    "-H",
    "-w",
    "-E",
    "-F",
    "-s",
    "-m",
    "--color",
    "--ignore-case",
    *_QUIET,
}
_NAMES = re.compile(r"\^?\(?[A-Za-z]\w{2,}=?(?:\\?\|\^?[A-Za-z]\w{2,}=?)*\)?=?", re.ASCII)
_CONSTANT = re.compile(r"[A-Z]+(?:_[A-Z]+)+")
_VALUE_IN_PATTERN = re.compile(r"(?<=\w)(?:=|: ).*?(?=\\?\||$)")
_SECRET_SETTING = re.compile(
    r"pass|pw|secret|token|key|salt|pepper|auth|cred|private|dsn|hook|seed|phrase|sign|(?:\b|_)(?:pin|sk|pat|otp)(?:\b|_)"
    r"|(?:database|db|redis|mongo|amqp|broker)\w*ur[li]|_$",
    re.IGNORECASE,
)
# Files that have ordinary settings among their secrets.
_SETTINGS_FILE = re.compile(
    r"(?:.*/)?(?:\.env(?:rc|[-._][\w.-]*)?|[\w.-]+\.(?:env|tfvars|cnf)|database\.yml)"
)
_SETTING = re.compile(r"[\s#]*(?:export )?(?P<name>[\w.-]+)(?:\s*=|: |:$)(?P<value>.*)")
# Words and small numbers, as in a host name or a path. A generated value is neither.
_ORDINARY = re.compile(
    r"""(?:(?:[A-Z]?[a-z]{1,15}\d{0,2}|[A-Z]{1,15}\d?|\d{1,8}[a-zA-Z]{0,2})\b|[-\s.,:/"'#*])*+"""
)
_SOURCE_TYPES = frozenset({"c", "css", "go", "html", "java", "js", "log", "py", "sql", "ts"})
_FILE_NAME = re.compile(r"\w\.(?!d$)[A-Za-z]+$|^/dev/|^-$")
_MOST_PLAIN = 20
_LOG = re.compile(r"[/.]logs?\b")


@dataclass(frozen=True, slots=True)
class Search:
    """A `grep` that matches at least the lines that a command's own search does."""

    patterns: tuple[str, ...]
    flags: str
    # What the command looks for, if that is only plain names.
    names: tuple[str, ...]
    # Whether it shows no lines, and whether it shows those around a match.
    quiet: bool
    context: bool


@dataclass(frozen=True, slots=True)
class FileSelection:
    """Files whose content a command would show, and which only the target can list."""

    # Absolute, with the shell classifier's placeholders for wildcards.
    path: str
    program: str
    recursive: bool = False
    # Whether the recursion follows symbolic links, and whether it takes names that begin with a dot.
    links: bool = False
    hidden: bool = True
    # Wildcard patterns for names.
    included: tuple[str, ...] = ()
    excluded: tuple[str, ...] = ()
    excluded_folders: tuple[str, ...] = ()
    # None if it may show any line.
    search: Search | None = None
    elevated: bool = False
    # Whether it is a credential file that the command names, to look up an ordinary setting.
    named: bool = False
    # Whether it is an ordinary name, which matters only if it is a symbolic link.
    plain: bool = False
    # Whether it is only the files that git tracks.
    tracked: bool = False


@dataclass(frozen=True, slots=True)
class SelectingAction(Action):
    """A read that shows files without naming them. Its job has the target check those for credentials."""

    selections: tuple[FileSelection, ...] = field(default=(), compare=False, repr=False)


def selections_of(actions: Iterable[Action]) -> list[FileSelection]:
    selecting = (action for action in actions if isinstance(action, SelectingAction))
    return list(dict.fromkeys(each for action in selecting for each in action.selections))


def select_files(
    usage: Usage, given: Sequence[str], words: Sequence[str], context: Context
) -> Iterator[FileSelection]:
    """The files whose content a read would show. `given` has its operands as they were before its analyser."""
    template: FileSelection | None = FileSelection("", usage.title)
    paths = usage.operands
    if usage.program.analyser == "grep":
        patterns, paths = _patterns_and_paths(usage, given)
        template = _for_search(usage, patterns)
        if template and usage.title == "git grep":
            yield from _select_tracked(template, paths, words, context)
            return
        reads_input = usage.title in _ALWAYS_RECURSIVE and context.stdin.text
        if template and template.recursive and not (paths or reads_input):
            paths = ["."]
    elif usage.program.analyser == "diff" or usage.has("--no-index"):
        # Given folders, it compares their files even without `-r`.
        recursive = usage.has("-r", "--recursive") or not any(map(_FILE_NAME.search, paths))
        excluded = tuple(filter(is_exact, usage.values("-x", "--exclude")))
        template = FileSelection("", usage.title, recursive, links=True, excluded=excluded)
        template = None if usage.has("-q", "--brief") else template
    elif usage.program.opens != "contents":
        template = None
    if template:
        named = settings_files(usage, given)
        yield from select_paths(template, paths, context, named)
        if not (template.recursive or (template.search and template.search.quiet) or only_counts(usage)):
            plain = [path for path in paths if is_exact(path) and path not in ("-", *named)]
            yield from select_paths(replace(template, plain=True), plain[:_MOST_PLAIN], context)


def _select_tracked(
    template: FileSelection, paths: Sequence[str], words: Sequence[str], context: Context
) -> Iterator[FileSelection]:
    """The files of a `git grep`. Its revisions are taken to have the files of the work tree."""
    folder = posixpath.join(
        ".", *(value for name, value in pairwise(words[: words.index("grep")]) if name == "-C")
    )
    pathspecs = tuple(filter(is_exact, map(_as_typed, paths)))
    if "--" in words:
        pathspecs = tuple(filter(is_exact, map(_as_typed, words[words.index("--") + 1 :])))
    elif not all(map(_FILE_NAME.search, pathspecs)):
        pathspecs = ()
    tracked = not {"--no-index", "--untracked"} & set(words)
    template = replace(template, recursive=True, tracked=tracked, included=pathspecs if tracked else ())
    return select_paths(template, [folder], context)


def select_paths(
    template: FileSelection, arguments: Sequence[str], context: Context, named: Sequence[str] = ()
) -> Iterator[FileSelection]:
    """Fills in `template` for each argument that has a wildcard, is searched recursively or is among `named`."""
    for argument in filter(None, "\n".join(arguments).split("\n")):
        has_wildcard = STAR in argument or ONE in argument
        if not (has_wildcard or template.recursive or template.plain or argument in named):
            continue
        for folder in context.folders:
            path = resolve(argument, folder)
            selection = replace(template, path=path, elevated=context.elevated, named=argument in named)
            parent, _, name = path.rpartition("/")
            # `find` prints names from any depth, and so does `**` in some shells.
            if (has_wildcard and argument.endswith(GUESS) and not template.recursive) or STAR * 2 in parent:
                root = parent.partition(STAR * 2)[0] or "/"
                included = tuple(filter(is_exact, [_as_typed(name)]))
                selection = replace(selection, path=root, recursive=True, links=True, included=included)
                selection = replace(selection, excluded=selection.excluded + _left_out_by_find(context))
            if not path.startswith(("/proc/", "/sys/", "/dev/fd/", "/dev/std", "/dev/null")):
                yield selection


def settings_files(usage: Usage, given: Sequence[str]) -> list[str]:
    """The files such as `.env` in which a plain `grep` looks up settings that are not named as secrets."""
    if usage.title not in (*_GREPS, "rg") or not all(name in _PLAIN_OPTIONS for name, _ in usage.options):
        return []
    patterns, paths = _patterns_and_paths(usage, given)
    names = _names_in(patterns)
    if not names or any(map(_is_secret_setting, names)):
        return []
    return [path for path in paths if _SETTINGS_FILE.fullmatch(path.replace(GUESS, ""))]


def attach(selections: Iterable[FileSelection], context: Context) -> None:
    """Adds selections to the action that was reported last. Those in a container cannot be resolved."""
    actions, found = context.analysis.actions, tuple(selections)
    context.analysis.spend(len(found))
    if context.location:
        actions += unresolved(found, "its files cannot be checked there")
    elif found:
        reported = {each.name: getattr(actions[-1], each.name) for each in fields(Action)}
        actions[-1] = SelectingAction(**reported, selections=found)


def unresolved(selections: Iterable[FileSelection], reason: str) -> list[Action]:
    """A write for each selection that could not be resolved, and that is too broad to run unchecked."""
    advice = "Name files that hold no credentials."
    return [
        Action(
            Effect.WRITE,
            "shell.credential",
            f"`{each.program}` could show credentials from `{shown(each.path)}`, and {reason}. {advice}",
        )
        for each in selections
        if _is_risky_unresolved(each)
    ]


def _is_risky_unresolved(selection: FileSelection) -> bool:
    """Whether it must wait when the server cannot resolve it: it shows any line of any file, outside the logs."""
    if selection.named or selection.plain:
        return selection.named
    names = selection.included if selection.recursive else (selection.path.rpartition("/")[2],)
    takes_any = not names or any(not name.strip(f"*.{STAR}") for name in names)
    search = selection.search
    is_narrow = search and (search.quiet or all(re.search(r"\w\w", each) for each in search.patterns))
    return takes_any and not is_narrow and not _LOG.search(selection.path)


def is_harmless_match(search: Search, path: str, line: str) -> bool:
    """Whether a search that matches this line of a credential file gives no secret away."""
    if search.quiet and search.names:
        value = re.split("[=:]", line, maxsplit=1)[-1].lower()
        if not any(name.lower() in value for name in search.names):
            return True
    if search.context or not _SETTINGS_FILE.fullmatch(path):
        return False
    if setting := _SETTING.fullmatch(line):
        if _is_secret_setting(setting["name"]):
            # A search for where a setting is used also finds where it is set.
            return setting["name"] in search.names and _is_masked_whole(path, line)
    elif not line.startswith("#") or _SECRET_SETTING.search(line):
        return False
    return bool(_ORDINARY.fullmatch(line.replace("_", " ").replace("=", " ", 1)))


def seeks_constants(patterns: list[str]) -> bool:
    """Whether it is a search for whole names of settings, such as `DB_PASSWORD`."""
    names = _names_in(patterns)
    return bool(names) and all(map(_CONSTANT.fullmatch, names))


def _is_masked_whole(path: str, line: str) -> bool:
    """Whether masking leaves nothing of a setting's value, however grep prints its line."""
    only_marker = rf"[^=]*=\s*([\"']?){re.escape(MARKER_PREFIX)}[^]]*\]\1"
    masker = Masker()
    return all(
        re.fullmatch(only_marker, masker.mask(start + line)) for start in ("", f"{path}:", f"{path}:1:")
    )


def _left_out_by_find(context: Context) -> tuple[str, ...]:
    """The names after `! -name` in a `find` that runs this command, if all its tests come first and must hold."""
    words = context.wrappers[-1] if context.wrappers else ()
    if words[:1] != ("find",) or "-exec" not in words or {"-o", "-or", "(", ","} & set(words):
        return ()
    tests = words[: words.index("-exec")]
    return tuple(
        name
        for before, negation, test, name in zip(tests, tests[1:], tests[2:], tests[3:], strict=False)
        if name and test == "-name" and negation in ("!", "-not") and before not in ("!", "-not")
    )


def _is_secret_setting(name: str) -> bool:
    return bool(_SECRET_SETTING.search(name)) or variables.is_secret(name.upper())


def _patterns_and_paths(usage: Usage, given: Sequence[str]) -> tuple[list[str], list[str]]:
    patterns = usage.values("-e", "--regexp")
    return (patterns, list(given)) if patterns or usage.has("-f", "--file") else ([*given[:1]], [*given[1:]])


def _names_in(patterns: list[str]) -> tuple[str, ...]:
    """The names that the patterns look for, if they are nothing but names."""
    return tuple(re.findall(r"\w+", " ".join(patterns))) if all(map(_NAMES.fullmatch, patterns)) else ()


def _for_search(usage: Usage, patterns: list[str]) -> FileSelection | None:
    names = _names_in(patterns)
    quiet = usage.has(*_QUIET) or (bool(names) and usage.has("-o", "--only-matching"))
    if usage.has("--files") or (quiet and seeks_constants(patterns)):
        return None
    options = [name for name, _ in usage.options]
    search = None
    if (
        patterns
        and all(map(is_exact, patterns))
        and not any(f"{o}=".startswith(_OTHER_LINES) for o in options)
    ):
        # Without the value, the verdict is the same for a right and a wrong guess at it.
        labels = tuple(_VALUE_IN_PATTERN.sub("", pattern) for pattern in patterns)
        search = Search(labels, _grep_flags(usage), names, quiet, any(map(_CONTEXT.fullmatch, options)))
    selection = FileSelection("", usage.title, search=search)
    if usage.title in _ALWAYS_RECURSIVE:
        return _with_rg_filters(replace(selection, recursive=True, links=usage.has("-L", "--follow")), usage)
    links = any(name.startswith(("-R", "--der")) for name in options)
    recursive = links or any(name.startswith(("-r", "-d", "--rec", "--dir")) for name in options)
    # The last filter that matches wins, and a file that matches none is skipped only if the first is an `--include`.
    filters = [
        (name, _as_typed(value)) for name, value in usage.options if name in ("--include", "--exclude")
    ]
    last = max((at for at, (name, _) in enumerate(filters) if name == "--include"), default=-1)
    included = [value for name, value in filters if name == "--include" == filters[0][0]]
    return replace(
        selection,
        recursive=recursive,
        links=links,
        included=tuple(included) if all(map(is_exact, included)) else (),
        excluded=tuple(value for _, value in filters[last + 1 :] if is_exact(value)),
        excluded_folders=tuple(filter(is_exact, map(_as_typed, usage.values("--exclude-dir")))),
    )


def _with_rg_filters(selection: FileSelection, usage: Usage) -> FileSelection:
    globs = [_as_typed(glob).removeprefix("**/") for glob in usage.values("-g", "--glob")]
    last = max((at for at, glob in enumerate(globs) if not glob.startswith("!")), default=-1)
    excluded = tuple(glob[1:].removeprefix("**/") for glob in globs[last + 1 :] if is_exact(glob))
    included = tuple(glob for glob in globs if not glob.startswith("!"))
    shows_hidden = selection.program == "ack" or usage.has(
        "--hidden", "-.", "-u", "--unrestricted", "--iglob"
    )
    hidden = shows_hidden or bool(included) or usage.has("-t", "--type")
    if not all(re.fullmatch(r"[\w*?.-]+", glob) for glob in included) or usage.has("--iglob"):
        included = ()
    if (types := usage.values("-t", "--type")) and not globs and _SOURCE_TYPES.issuperset(types):
        included = tuple(f"*.{name}*" for name in types)
    return replace(selection, included=included, excluded=excluded, excluded_folders=excluded, hidden=hidden)


def _as_typed(glob: str) -> str:
    return glob.replace(STAR, "*").replace(ONE, "?")


def _grep_flags(usage: Usage) -> str:
    """The options with which `grep` matches at least the lines that this search does."""
    options = [name for name, _ in usage.options]

    def has(*starts: str) -> bool:
        return any(name.startswith(starts) for name in options)

    syntax = "G"
    if usage.title.endswith("fgrep") or has("-F", "--fix"):
        syntax = "F"
    elif usage.title in _ALWAYS_RECURSIVE or has("-P", "--perl"):
        syntax = "P"
    elif usage.title.endswith("egrep") or has("-E", "--ext"):
        syntax = "E"
    any_case = usage.title == "ag" or has("-i", "-y", "-S", "--ig", "--smart")
    return f"-{syntax}{'i' * any_case}{'w' * has('-w', '--word')}"
