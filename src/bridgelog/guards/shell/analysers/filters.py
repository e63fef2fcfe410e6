"""Works out what a text filter does to the labels that the masker needs, such as the `password:` before a value.

Each function takes the content that goes in, and returns the content that comes out.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from bridgelog.guards.shell.analysers.queries import (
    ANY_SETTING,
    label_in_pattern,
    label_in_query,
    literal_text,
)
from bridgelog.guards.shell.context import Content
from bridgelog.guards.shell.usage import Usage

# The usage, with the script or pattern that the program was given.
Filter = Callable[[Usage, str, Content], Content]

# A search for one of these finds a group of settings, with its password.
_SECTION = re.compile(
    r"(?i)db|database|smtp|mail|redis|mysql|postgres|pg|mongo|aws|s3|ldap|stripe|auth|api|key|env|environment"
    r"|export|define|value|spring|datasource|.*[_.]"
)
_WILDCARD = r"(?:\.|\[\^[^]]*+\]|\[[^]]*[a-z]-[a-z][^]]*+\]|\[\[:(?:aln|alp|gr|pr)\w+:\]\]|\\[Sw])\\?[*+{]"
_GROUP = re.compile(r"\\?\((?!\?)([^()]*+)\)")
_SUBSTITUTION = re.compile(r"(?<![A-Za-z])s([/|#,@!:])((?:(?!\1)[^\\]|\\.)*+)\1((?:(?!\1)[^\\]|\\.)*+)\1")
_ADDRESS = re.compile(r"/((?:[^/\\]|\\.)++)/")
_LITERAL = re.compile(r'/((?:[^/\\]|\\.)++)/|"((?:[^"\\]|\\.)++)"')
_LATER_FIELD = re.compile(r"\$(?:[2-9]|1[0-9]|NF|\(|[a-z]\b)|\b(?:substr|split|match|gensub)\b")
_FEW_BYTES = 16


def only_counts(usage: Usage) -> bool:
    """Whether it prints nothing of its input but a count, a checksum or a file's name."""
    if usage.program.analyser == "grep":
        return usage.has(
            "-c", "-l", "-L", "-q", "--count", "--quiet", "--files-with-matches", "--files-without-match"
        )
    return FILTERS.get(usage.title) is _count


def drops_header(usage: Usage) -> bool:
    """Whether a table's rows may come out without the first line above them."""
    return not only_counts(usage) and (
        usage.title in ("sort", "tac", "shuf")
        or FILTERS.get(usage.program.analyser or usage.title, _head) is not _head
    )


def _bare(content: Content) -> Content:
    """Returns the content after its labels were taken away or encoded."""
    return replace(content, is_bare=True) if content.label else content


def _selected(patterns: Sequence[str], content: Content) -> Content:
    """Returns the content of the lines that match one of the patterns."""
    for pattern in patterns:
        if label := label_in_pattern(pattern, in_prose=content.is_log):
            return replace(content, label=label)
    if content.label == ANY_SETTING and patterns and all(map(_names_setting, patterns)):
        return replace(content, label="")
    return content


def _names_setting(pattern: str) -> bool:
    choices = [re.findall(r"[A-Za-z][\w.]+", choice) for choice in literal_text(pattern).split("|")]
    return all(words and not _SECTION.fullmatch(words[-1]) for words in choices)


def _fields(content: Content, *, by_blanks: bool) -> Content:
    # In a log, `token=…` is one word.
    keeps_label = content.is_log and by_blanks and content.label.lower() not in ("bearer", "authorization")
    return content if keeps_label else _bare(content)


def _grep(usage: Usage, pattern: str, content: Content) -> Content:
    if only_counts(usage):
        return Content()
    patterns = pattern.split("\n")
    if usage.has("-v", "--invert-match"):
        return _bare(content) if content.has_context and label_in_pattern(pattern) else content
    if content.label and re.fullmatch(r"\W*value\W*", literal_text(pattern)):
        # The name is on the line before.
        return content if usage.has("-B", "-C", "-1") else _bare(content)
    selected = _selected(patterns, content)
    if usage.has("-A", "-C", "--after-context", "--context"):
        return replace(selected if selected.label else content, has_context=bool(selected.label))
    if usage.title == "rg" and (replacements := usage.values("-r", "--replace")):
        return _substituted(pattern, replacements[-1], content)
    if not usage.has("-o", "--only-matching"):
        return replace(selected, is_numbered=usage.has("-n", "--line-number"))
    matched = re.sub(r"\(\?<=[^()]*+\)", "", pattern).rpartition("\\K")[2]
    if not re.search(_WILDCARD, matched):
        return Content(is_log=content.is_log)
    if label_in_pattern(matched):
        return selected
    if label := label_in_pattern(pattern):
        return Content(label, is_bare=True)
    return (
        Content()
        if matched.startswith("^") and "[^" in matched
        else _fields(selected, by_blanks=matched == pattern)
    )


def _substituted(pattern: str, replacement: str, content: Content) -> Content:
    kept = "".join(_GROUP.findall(pattern)) if re.search(r"[\\$]\{?[1-9]", replacement) else ""
    if "&" in replacement:
        return content
    if label := label_in_pattern(pattern, in_prose=content.is_log):
        takes_value = re.search(_WILDCARD, pattern.rpartition(label)[2]) and not re.search(_WILDCARD, kept)
        takes_quote = re.search(r"[=:\"'>]\W?$", pattern) and not pattern.endswith("*")
        if (takes_value and not takes_quote) or label_in_pattern(f"{kept}~{replacement}"):
            return content
        return Content(label, is_bare=True)
    takes_start = re.match(rf"\^?(?:(?:\\s| )\*)?{_WILDCARD}", pattern)
    # `s/=.*//` and `s/^\([^=]*\)=.*/\1/` leave only the names.
    return _fields(_selected([pattern], content), by_blanks="=" not in pattern) if takes_start else content


def _sed(usage: Usage, script: str, content: Content) -> Content:
    rest = _SUBSTITUTION.sub("s", script)
    addresses = _ADDRESS.findall(rest)
    commands = _ADDRESS.sub("", rest)
    if re.search(r"!\s*d", commands) or not re.search("[d!]", commands):
        selected = _selected(addresses, content)
        # Without `-n`, and in a range, other lines are printed too.
        narrows = (usage.has("-n", "--quiet") or "!" in commands) and "," not in commands
        content = selected if selected.label or narrows else content
    takes_next_line = addresses and "n" in commands and content.label != ANY_SETTING
    if (
        takes_next_line
        or re.match(r"\s*y", commands)
        or (content.has_context and re.search("[0-9$]", commands))
    ):
        return _bare(content)
    for _, pattern, replacement in _SUBSTITUTION.findall(script):
        content = _substituted(pattern, replacement, content)
    return content


def _awk(usage: Usage, script: str, content: Content) -> Content:
    script = re.sub(r"BEGIN\s*\{[^{}]*+\}", "", script)
    condition = re.split(r"\bprintf?\b", script)[0]
    if not re.search(r"!\s*[/~]|!=", condition):
        patterns = [regex or text for regex, text in _LITERAL.findall(condition)]
        patterns += [setting.partition("=")[2] for setting in usage.values("-v")]
        content = _selected([each for each in patterns if re.search("[A-Za-z]{2}", each)], content)
    if re.search(
        r"\b(?:g?sub)\(/(?:\^?\.\*|[^/]*(?i:pass|token|secret|key))[^/]*(?<!\*)/|\bgetline\b|\$1\s*=\s*\"\"",
        script,
    ):
        return _bare(content)
    printed = script[len(condition) :]
    is_assigned = re.search(r"\w\s*=\s*\$(?:[2-9]|NF)|\bsplit\(", condition) and printed
    keeps_name = re.search(r'\$1\s*(?:,|"(?:=|: ?)"|FS)\s*\$2', printed) and not usage.has("-F")
    if content.is_numbered and usage.values("-F") == [":"]:
        printed = printed.replace("$2", "$1")
    if (_LATER_FIELD.search(printed) or is_assigned) and not keeps_name:
        return _fields(content, by_blanks=not usage.has("-F", "--field-separator") and "(" not in printed)
    return Content(is_log=content.is_log) if re.search(r"\$1\b", printed) and not keeps_name else content


def _perl(usage: Usage, script: str, content: Content) -> Content:
    if substitutions := _SUBSTITUTION.findall(script):
        for _, pattern, replacement in substitutions:
            content = _substituted(pattern, replacement, content)
        return content
    content = _selected(_ADDRESS.findall(script), content)
    return _bare(content) if re.search(r"\$(?:[1-9]|F\[(?!0))|\bsplit\b", script) else content


def _jq(usage: Usage, query: str, content: Content) -> Content:
    if label := label_in_query(query, usage.values("--arg", "--argjson")):
        # An object such as `.secrets` has names of its own inside, which say nothing to the masker.
        return Content(label, is_bare=True) if label != ANY_SETTING or not content.is_log else content
    last = re.search(r"\.([\w-]*+)(\[\]\??|\.\*)?\s*$", query)
    if last and last[2] and not re.search(r"(?i)(?:s|env|environment|list|data|result)$", last[1]):
        return content if content.is_list and not last[1] else _bare(content)
    if re.search(
        r"(?<![\w.])\.\.(?![\w.])|\[\.[\w.]*\[\]\]|(?:\[\]|values)\[\]\s*$|@(?:base(?:64|32)|uri)\b|\b(?:explode|flatten)\b",
        query,
    ):
        # What comes first may be one harmless field.
        return content if re.search(r"\.\.\s*\|\s*\.\w|\bkeys\b", query) else _bare(content)
    is_names = re.search(r"\b(?:keys|length|paths)\b", query)
    is_field = last and re.search(r"(?i)(?:name|host|port|status|image|id|version|level)$", last[1])
    is_table = re.search(r"\\\(|@[ct]sv", query) and not re.search(r"(?i)\b(?:env|data|args|value)\b", query)
    return (
        Content(is_log=content.is_log)
        if is_names or is_field or is_table
        else replace(content, is_list=False)
    )


def _xmllint(usage: Usage, _: str, content: Content) -> Content:
    for path in usage.values("--xpath"):
        if re.search(r"text\(\)|string\(|normalize-space\(|/@", path):
            return _bare(_selected([re.sub(r"[][]|text\(\)|string\(|@?value\b", "/", path)], content))
    return content


def _cut(usage: Usage, _: str, content: Content) -> Content:
    ranges = usage.values("-f", "-c", "-b", "--fields", "--characters", "--bytes")
    if not usage.has("--complement") and all(re.match(r"1\b|-", each) for each in ranges):
        return Content(is_log=content.is_log) if usage.values("-f") == ["1"] else content
    return _fields(content, by_blanks=usage.values("-d") in ([], [" "]))


def _tr(usage: Usage, _: str, content: Content) -> Content:
    changed = re.sub(r"\\[nrt0]|\[:(?:space|blank|cntrl):\]", "", usage.operands[0]) if usage.operands else ""
    splits_words = usage.operands[:2] == [" ", "\\n"] and content.label != ANY_SETTING
    changes_case = {"".join(usage.operands).replace("[", "").replace("]", "")} & {
        "a-zA-Z",
        "A-Za-z",
        ":upper::lower:",
    }
    return (
        _bare(content)
        if splits_words or (re.search(r"[A-Za-z=:]", changed) and not changes_case)
        else content
    )


def _tail(usage: Usage, _: str, content: Content) -> Content:
    cuts_line = usage.has("-c", "--bytes") and content.label != ANY_SETTING and not content.is_log
    return _bare(content) if cuts_line or (content.has_context and content.label != ANY_SETTING) else content


def _head(usage: Usage, _: str, content: Content) -> Content:
    return (
        Content()
        if _is_few_bytes(usage.values("-c", "--bytes")) and content.label == ANY_SETTING
        else content
    )


def _is_few_bytes(counts: Sequence[str]) -> bool:
    """Whether it is only enough to look for a byte order mark or a file's type."""
    return any(re.fullmatch("[0-9]{1,2}", count) and int(count) <= _FEW_BYTES for count in counts)


def _encode(usage: Usage, _: str, content: Content) -> Content:
    if usage.title == "xxd" and _is_few_bytes(usage.values("-l")) and not usage.has("-s"):
        return Content()
    return _bare(content)


def _base64(usage: Usage, _: str, content: Content) -> Content:
    """Unlike a hex dump, it is of no use for looking at a file, so it counts for a file of any kind."""
    if (content.is_file or content.is_log) and not usage.has("-d", "-D", "--decode"):
        content = replace(content, label=content.label or ANY_SETTING)
    return _bare(content)


def _compress(usage: Usage, _: str, content: Content) -> Content:
    unpacks = "un" in usage.title or usage.has("-d", "--decompress", "-l", "-t", "--list", "--test")
    return content if unpacks else _bare(content)


def _iconv(usage: Usage, _: str, content: Content) -> Content:
    return (
        content
        if all(re.match("(?i)utf-?8|ascii|latin|iso", to) for to in usage.values("-t"))
        else _bare(content)
    )


def _dd(usage: Usage, _: str, content: Content) -> Content:
    return _bare(content) if any(operand.startswith("skip=") for operand in usage.operands) else content


def _read(usage: Usage, _: str, content: Content) -> Content:
    return _fields(content, by_blanks=True) if len(usage.operands) > 1 or usage.has("-a") else content


def _count(usage: Usage, _: str, content: Content) -> Content:
    return Content()


# By the catalog's analyser, or else by the program's name. Any other program passes its content on.
FILTERS: dict[str, Filter] = {
    "awk": _awk,
    "cut": _cut,
    "dd": _dd,
    "grep": _grep,
    "head": _head,
    "iconv": _iconv,
    "jq": _jq,
    "perl": _perl,
    "read": _read,
    "sed": _sed,
    "tail": _tail,
    "tr": _tr,
    "xmllint": _xmllint,
    **dict.fromkeys(("base64", "base32", "basenc"), _base64),
    **dict.fromkeys(("xxd", "od", "hexdump", "hd", "rev", "fold", "colrm"), _encode),
    **dict.fromkeys(("gzip", "pigz", "bzip2", "xz", "zstd"), _compress),
    **dict.fromkeys(("wc", "md5sum", "sha1sum", "sha256sum", "sha512sum", "cksum"), _count),
}
