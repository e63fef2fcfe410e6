"""Follows labelled secrets from files and commands through a pipeline, and marks the command that strips the label.

The masker sees only the output. It knows `password: hunter2`, but not `hunter2` alone or in base64.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from bridgelog.guards.shell.analysers.filters import FILTERS, drops_header, only_counts
from bridgelog.guards.shell.analysers.queries import (
    ANY_SETTING,
    LONGEST_EXAMINED,
    is_label,
    label_in_query,
    why_held,
)
from bridgelog.guards.shell.context import Content, Context, merged_content
from bridgelog.guards.shell.credentials import holds_bare_secret, names_credential
from bridgelog.guards.shell.paths import resolve
from bridgelog.guards.shell.placeholders import GUESS, is_open
from bridgelog.guards.shell.syntax import Parameter, RawWord, Text
from bridgelog.guards.shell.usage import Usage

_LOG_FILE = re.compile(r"(?i)/logs?/|[._-]log\b|\.(?:jsonl|ndjson|out|err)\b|/(?:syslog|messages)\b")
_SETTINGS_FILE = re.compile(
    r"(?i)(?:\.(?:ya?ml|json|toml|ini|conf|cnf|cfg|config|properties|xml|hcl|tf|service|env|php|py|rb|sh|exs)"
    r"|rc|/\.\w*profile|/(?:config|settings|environment))(?:[.-](?:bak|old|orig|save|gz|local|[0-9]+))?$"
    r"|^/etc/|/(?:conf|config)(?:\.d)?/"
)
_NO_SECRETS = re.compile(
    r"^/(?:proc|sys)/|^/etc/(?:passwd|group|hosts|hostname|services|protocols|shells|timezone|machine-id|mtab|fstab"
    r"|issue|crontab|resolv\.conf|nsswitch\.conf|login\.defs|sysctl\..*|security/limits\..*|ssh/sshd?_config.*"
    r"|apt/sources.*|[\w-]*(?:release|version))$|/(?:package|composer)(?:-lock)?\.json$|"
    r"\.(?:crt|pem|pub|cer|der|png|jpe?g|gif|ico|pdf|bin)$|^/dev/"
)
# `events.json` is a list of records, whose fields keep their names.
_LIST_FILE = re.compile(r"(?i)(?<!setting)(?<!option)(?<!value)(?<!param)(?<!var)(?<!cred)(?<!pref)s\.json$")
# A listing has words in columns, as a log does.
_PRINTS_LOG = re.compile(
    r"(?:journalctl|dmesg|lastb?|ls|ps|find)\b|(?:docker|podman|kubectl|crictl)\b.* (?:logs|ps|get)\b"
)
_PRINTS_SETTINGS = re.compile(
    r"(?:docker|podman|nerdctl|crictl) (?:container |service )?inspect(?!.* (?:-f|--format))|systemctl .*\bcat\b"
    r"|git .*\bconfig .*(?:-l|--list)|pm2 (?:jlist|env)|(?:env|printenv|set)$"
    r"|kubectl (?=.*\b(?:cm|configmaps?|deploy\w*|sts|statefulsets?|ds|daemonsets?|po|pods?|cronjobs?)\b)"
    r".*(?:-o|--output)[ =]?(?:yaml|json\b|jsonpath=\W*data\b)"
)
# These print the value of the key that they are given, and nothing else.
_PRINTS_VALUE = re.compile(r"git config|printenv|postconf|\S+-cli (?i:config get)|aws configure get")
_PRINTS_OTHER_FILES = re.compile(r"git .*\b(?:show|cat-file)\b|kubectl .*\bexec\b")
GIT_PRINTS_FILES = ("git show", "git cat-file", "git blame", "git annotate", "git diff")
_SCRIPT_OPTIONS = ("-e", "--regexp", "--expression", "--source")
_SCRIPTED = ("awk", "grep", "jq", "sed")
_WITHOUT_FILES = ("tr", "tee", "read", "echo", "printf")
_MOST_RECALLED = 16


def check_labels(usage: Usage, operands: Sequence[str], words: Sequence[str], context: Context) -> bool:
    """Marks a read as a write if it shows a secret without its label. Returns whether it is that secret's source.

    `operands` are those from before an analyser took the script from among them.
    """
    program = usage.program
    apply = FILTERS.get(program.analyser or usage.title)
    # Any program may print what it is fed.
    given = context.stdin.content or Content()
    if apply or program.opens == "contents" or usage.title in _WITHOUT_FILES:
        content = given = _input(usage, context)
        if apply:
            content = apply(usage, _script(usage, operands), content)
        if given.needs_header and drops_header(usage):
            content = replace(given, is_bare=True)
    else:
        content = _printed_by_name(usage) or content_of_command(words, context)
    # A file of no known kind, as in `base64 core.bin`, only may hold one.
    is_source = content.is_bare and not (content.label == ANY_SETTING and (content.is_file or content.is_log))
    is_source = is_source or (usage.title not in _WITHOUT_FILES and _opens_bare_secret(usage, context))
    has_bare_secret = (is_source or given.has_bare_secret) and not only_counts(usage)
    if content.is_bare:
        usage.mark_write("bare-credential", why_held(usage.title, content.label))
    is_captured = usage.title == "read"
    context.analysis.printed.append(
        replace(content, is_bare=False, has_bare_secret=has_bare_secret, is_captured=is_captured)
    )
    return is_source


def content_of_words(words: Sequence[RawWord], first: int, context: Context) -> list[Content]:
    """Returns what expanded words may hold. `first` is where their substitutions' output starts in `printed`."""
    analysis = context.analysis
    contents = analysis.capture(first)
    parts = [
        part for word in words if not isinstance(word, str) for part in word if not isinstance(part, Text)
    ]
    if all(isinstance(part, Parameter) and part.operator == "length" for part in parts):
        return []
    for part in parts:
        if isinstance(part, Parameter):
            if part.name in analysis.assigned:
                contents.append(analysis.assigned[part.name])
            elif part.name in context.scope or not part.name.isidentifier():
                # A loop, `read` or a caller may have set it to whatever was printed before.
                contents += analysis.printed[-_MOST_RECALLED:]
    return contents


def _opens_bare_secret(usage: Usage, context: Context) -> bool:
    program = usage.program
    prints_files = program.opens == "contents" or program.analyser in _SCRIPTED
    paths = [path.removeprefix("if=") for path in usage.operands] if prints_files else []
    if usage.title in GIT_PRINTS_FILES:
        paths = [operand.rpartition(":")[2] for operand in usage.operands]
    paths = [path for path in paths if not path.startswith((":", "!"))]
    return any(holds_bare_secret(path, folder) for path in paths for folder in context.folders)


def content_of_command(words: Sequence[str], context: Context) -> Content:
    """Returns what a program that is no filter prints."""
    line = " ".join(words)[:LONGEST_EXAMINED]
    if _PRINTS_SETTINGS.match(line):
        return Content(ANY_SETTING, is_list=True)
    if _PRINTS_LOG.match(line):
        return Content(is_log=True)
    return _content_of_file(words[-1], context) if _PRINTS_OTHER_FILES.match(line) else Content()


def _script(usage: Usage, operands: Sequence[str]) -> str:
    scripts = usage.values("-e", "-E") if usage.title == "perl" else usage.values(*_SCRIPT_OPTIONS)
    if not any(scripts) and usage.program.analyser in _SCRIPTED:
        # yq may have a subcommand first.
        taken = [operand for operand in operands if operand not in usage.operands]
        scripts = taken[-1:] if usage.title == "yq" else list(operands[:1])
    return "\n".join(scripts).replace(GUESS, "")[:LONGEST_EXAMINED]


def _input(usage: Usage, context: Context) -> Content:
    stdin, takes_files = context.stdin, usage.title not in _WITHOUT_FILES
    operands = [path.removeprefix("if=") for path in usage.operands if path != "-"] if takes_files else []
    contents = [_content_of_file(path, context) for path in (*operands, *stdin.files)]
    if stdin.content and not operands and usage.title not in ("echo", "printf"):
        contents.append(stdin.content)
    # A variable, a here-string or a process substitution may hold whatever was printed before.
    is_indirect = not (operands or stdin.files or stdin.content) and is_open(stdin.text)
    if usage.title in ("echo", "printf"):
        contents += context.analysis.expanded if any(map(is_open, usage.operands)) else []
    elif is_indirect or any(path.startswith("/dev/fd/") for path in operands):
        contents += context.analysis.printed[-_MOST_RECALLED:]
    return merged_content(contents)


def _content_of_file(path: str, context: Context) -> Content:
    paths = [resolve(path.replace(GUESS, "").strip()[-300:] or ".", folder) for folder in context.folders]
    if path.startswith(":"):
        return Content()
    if any(holds_bare_secret(each, "/") for each in paths):
        return Content(has_bare_secret=True)
    if any(names_credential(each, "/") for each in paths):
        return Content(ANY_SETTING)
    if all(map(_LOG_FILE.search, paths)):
        return Content(is_log=True)
    if any(_SETTINGS_FILE.search(each) and not _NO_SECRETS.search(each) for each in paths):
        return Content(ANY_SETTING, is_list=bool(_LIST_FILE.search(path)))
    return Content(is_file=not all(map(_NO_SECRETS.search, paths)))


def _printed_by_name(usage: Usage) -> Content | None:
    labels = [key for key in usage.operands if is_label(key)] if _PRINTS_VALUE.fullmatch(usage.title) else []
    if usage.title == "git config" and usage.has("--get-regexp"):
        labels = []
    if usage.title.endswith(" inspect"):
        templates = [
            text for text in (*usage.operands, *(value for _, value in usage.options)) if "{{" in text
        ]
        labels += filter(None, map(label_in_query, templates))
    return Content(labels[0], is_bare=True) if labels else None
