"""Secrets on the lines after their name: in YAML, in `kubectl describe`, and under a heading of `head`."""

import re
from functools import partial

from bridgelog.masking.cursor import BLANKS, LINE_BREAK, REST_OF_LINE, WORD, Cursor, Rule
from bridgelog.masking.heuristics import (
    is_assignment,
    is_code,
    is_prose,
    looks_generated,
    looks_handmade,
    looks_like_a_password,
)
from bridgelog.masking.names import Secrecy, secrecy_of
from bridgelog.masking.values import LABEL, hide, is_secret_under, kind_of, read_name, unquoted

BLOCK_SCALAR = re.compile(r"[|>][+-]?\d?")
_PLAIN_SCALAR = re.compile(r"""(["'])[^"']+\1,?|(?!(?:pass|return|break|continue)\b)[a-z\d][\w -]*""")
_SETTING = re.compile(r"[\w.\"-]+(?:: |:$| = )|[A-Za-z_.]+=[^=]|[#{\[<].* |[{\[]$")


def read_next_line(found: Secrecy, key_indent: int | None, cursor: Cursor) -> None:
    """Masks a value on the line after its name, or in a YAML list.

    It must be alone on the line, since most such lines are nested keys. `key_indent` is given if the name is too.
    """
    cursor.skip(LINE_BREAK)
    indent = len(cursor.skip(BLANKS))
    word = cursor.peek(WORD)
    if cursor.options.is_command:
        return
    if word == "----":
        cursor.at += len(word)
        _whole_line(found, cursor)
        return
    if key_indent is not None and indent > key_indent and found is not Secrecy.POSSIBLE:
        line = cursor.peek(REST_OF_LINE).rstrip()
        if (scalar := _PLAIN_SCALAR.fullmatch(line)) and (scalar[1] or not is_prose(line)):
            hide(cursor, line.removesuffix(",").strip("\"'"), kind_of(found), len(scalar[1] or ""))
            return
    if is_item := word == "-":
        cursor.at += 1
        cursor.skip(BLANKS)
        word = cursor.peek(WORD)
    value = word.removesuffix(",").strip("\"'")
    if cursor.sees((" ", "\t"), len(word)):
        return
    end = cursor.at + len(word)
    # An item with a label of its own is left for that label's rule.
    is_bare = word and not is_assignment(value) and ":" not in value
    is_certain = found is not Secrecy.POSSIBLE
    if (is_bare and (is_item or is_certain) and looks_generated(value) and not is_code(word)) or (
        is_certain and looks_like_a_password(value)
    ):
        hide(cursor, value, kind_of(found), word.index(value))
    if is_bare and is_item:
        cursor.at, cursor.then = end, cursor.then or partial(read_next_line, found, None)


def _whole_line(found: Secrecy, cursor: Cursor) -> None:
    """Masks the next line, unless it starts a file of settings, which have names of their own."""
    if not cursor.skip(LINE_BREAK) or cursor.options.is_command:
        return
    line = cursor.peek(REST_OF_LINE).rstrip()
    if not _SETTING.match(line) and is_secret_under(found, line):
        hide(cursor, line, kind_of(found))


def read_block_line(key_indent: int, kind: str, cursor: Cursor) -> None:
    """One line of a YAML block scalar."""
    if not cursor.skip(LINE_BREAK) or len(cursor.skip(BLANKS)) <= key_indent:
        return
    line = cursor.peek(REST_OF_LINE)
    end = cursor.at + len(line)
    if line.startswith(("-----BEGIN", "$ANSIBLE_VAULT")):
        return
    # To a shell the `|` is a pipe, and this line a command.
    if cursor.options.is_command and (" " in line or not looks_handmade(line)):
        return
    hide(cursor, unquoted(cursor, line) if cursor.options.is_command else line, kind)
    cursor.at = end
    cursor.then = cursor.then or partial(read_block_line, key_indent, kind)


def _file_heading(cursor: Cursor) -> None:
    """`==> db_password <==`, which `head` and `tail` print above each of several files."""
    before, name = read_name(cursor)
    cursor.pass_cue()
    found = secrecy_of(name.removesuffix(".txt"))
    if found is not Secrecy.NONE and name != "passwd" and before.startswith("==> "):
        _whole_line(found, cursor)


def _heading(cursor: Cursor) -> None:
    """A line that ends with the name and has no sign, such as `# database password` or `[token]`."""
    found = secrecy_of(cursor.pass_cue())
    if cursor.options.is_command:
        return
    word = cursor.peek(WORD)
    if not cursor.sees((" ", "\t"), len(word)) and looks_like_a_password(word) and "." not in word:
        hide(cursor, word, kind_of(found))


RULES = (
    Rule(rf"{LABEL} <==", _file_heading),
    Rule(r"(?i:[ \[](?:password|passphrase|token))\]?\r?\n", _heading),
)
