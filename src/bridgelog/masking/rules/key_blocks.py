"""The bodies of private keys: PEM, OpenSSH, PGP, OpenVPN and PuTTY.

A block ends at the first line that is not key material, so a stray header hides nothing else.
"""

import re
from functools import partial

from bridgelog.masking.cursor import Cursor, Rule
from bridgelog.masking.heuristics import is_path

_KIND = "private-key"
# Lines break for real, or by escapes inside a string.
_BREAK = re.compile(r"[ \t]*+(?:\r?\n?)(?:\\++[rn]?){0,2}+")
_LINE = re.compile(r"(?:[^\r\n\\]++|\\++(?![rn]))*+")
_MATERIAL = re.compile(r"""(?<![\w+/=])(?:\\/|[A-Za-z0-9+/=])++(?=["',;\s+\\}]{0,80}+$|\\?["'])""")
_ONE_LINE = re.compile(r"[A-Za-z0-9+/= ]{16,}?(?= ?-----END|[\"']|$)")
_ARMOUR_HEADER = re.compile(r"\b(?:Proc-Type|DEK-Info|Version|Comment|Charset): ")
_NO_TEXT = re.compile(r"""(?:\S{0,200}[:-])?[\d\s"'+,#>-]*+""")
_PLAIN = re.compile(r"[a-z0-9/]+")
_HEX = re.compile(r"[0-9a-f]{32,}")
_BASE64 = re.compile(r"[A-Za-z0-9+/=]*+")
_BASE64_LINES = re.compile(r"[A-Za-z0-9+/=\r\n]*+")
# PKCS #8 and PKCS #1 (version 0), SEC 1 (version 1), Ed25519, and OpenSSH's own.
_KEY_START = re.compile(r"(?:MII...IBA[AD]|MIG.AgE[AB]|MHcCAQEE|MC4CAQAw|b3BlbnNzaC1rZXktdjE).{16}")
_UNFINISHED_START = re.compile(r"\b(?:M[IHC]?|b(?:3B?)?)\Z", re.ASCII)
_FOOTER = re.compile(r"-----END [A-Z0-9 ]*PRIVATE KEY")
_WORDLIKE = re.compile(r"[A-Z]?[a-z/]+|[0-9a-f]+|[A-Z]+")
_SHOWN_OF_A_TAIL = 8
_LINE_WIDTHS = (64, 70, 76)
_FULL_LINE = 20
# Blank lines and armour headers that may come between two lines of material.
_MOST_OTHER_LINES = 6


def _begin(cursor: Cursor) -> None:
    cursor.pass_cue()
    rest = cursor.peek(_LINE)
    # A key that went through `echo $KEY` has blanks for line breaks.
    if (body := _ONE_LINE.match(rest)) and not any(
        map(_is_command_like, body[0].split()[:-1] or [body[0].strip()])
    ):
        blanks = len(body[0]) - len(body[0].lstrip())
        cursor.hide(blanks, len(body[0].strip()), _KIND)
    elif _NO_TEXT.fullmatch(rest):
        cursor.at += len(rest)
        cursor.then = partial(_line, 0, False)


def _is_command_like(text: str) -> bool:
    return is_path(text) or (_PLAIN.fullmatch(text) is not None and not _HEX.fullmatch(text))


def _line(others: int, follows_material: bool, cursor: Cursor) -> None:
    gap = cursor.peek(_BREAK)
    line = cursor.peek(_LINE, len(gap))
    end = cursor.at + len(gap) + len(line)
    if not gap or line.startswith("Private-MAC"):
        return
    before_end, is_end, _ = line.partition("-----END")
    material = None if _ARMOUR_HEADER.search(line) else _find_material(before_end)
    # In a script, text before it would be a command, and this its argument.
    if material and cursor.options.is_command and not _NO_TEXT.fullmatch(line, 0, material.start()):
        return
    if material and _is_key(cursor, material[0], follows_material, bool(is_end), end - cursor.at):
        # Bare lines share one marker. Lines with a prefix, such as grep's, keep it.
        if follows_material and not line[: material.start()].strip():
            cursor.hide(0, len(gap) + material.end(), _KIND)
        else:
            cursor.hide(len(gap) + material.start(), len(material[0]), _KIND)
        then = partial(_line, 0, material.end() == len(line))
    elif others < _MOST_OTHER_LINES and (_NO_TEXT.fullmatch(line) or _ARMOUR_HEADER.search(line)):
        then = partial(_line, others + 1, False)
    else:
        return
    if not is_end:
        cursor.at, cursor.then = end, then


def _find_material(line: str) -> re.Match[str] | None:
    """Returns the longest run of base64 in the line, since a log's prefix may hold quoted words."""
    found = max(_MATERIAL.finditer(line), key=lambda match: len(match[0]), default=None)
    return found if found and found[0].strip("+") else None


def _is_key(cursor: Cursor, material: str, follows_material: bool, is_end: bool, line_end: int) -> bool:
    if _is_command_like(material) and (cursor.options.is_command or not follows_material):
        return False
    if is_end or material.endswith("=") or material.startswith("="):
        return True
    if len(material) >= _FULL_LINE:
        return not _is_command_like(material)
    # A short line is the key's last only if the key ends after it.
    following = cursor.peek(_LINE, line_end + len(cursor.peek(_BREAK, line_end)))
    return "-----END" in following or following.startswith(("=", "Private-MAC"))


def _first_line(cursor: Cursor) -> None:
    """A key without its header, known by how its encoding starts."""
    material = cursor.peek(_BASE64)
    if _KEY_START.match(material):
        cursor.hide(0, len(material), _KIND)
        cursor.then = cursor.then or partial(_line, 0, True)


def _unfinished_start(text: str) -> int:
    match = _UNFINISHED_START.search(text, max(0, len(text) - 3))
    return len(match[0]) if match else 0


def _last_lines(cursor: Cursor) -> None:
    """Masks the end of a key, as `tail` shows it.

    The first characters stay visible, or a stream would have to hold back every word that starts a line.
    """
    opening = cursor.text[cursor.at : cursor.at + _SHOWN_OF_A_TAIL]
    cursor.at += _SHOWN_OF_A_TAIL
    if cursor.options.is_command or _WORDLIKE.fullmatch(opening):
        return
    if len(cursor.peek(_BASE64)) + _SHOWN_OF_A_TAIL not in _LINE_WIDTHS:
        return
    lines = cursor.peek(_BASE64_LINES)
    if cursor.sees("-", len(lines)) and _FOOTER.match(cursor.peek(_LINE, len(lines))):
        cursor.hide(0, len(lines.rstrip()), _KIND)
    else:
        # To the start of a line, which may be the next to read.
        cursor.at += lines.rfind("\n") + 1


RULES = (
    Rule(
        r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----|-----BEGIN OpenVPN Static key V1-----"
        r"|---- BEGIN SSH2 ENCRYPTED PRIVATE KEY ----|Private-Lines: \d",
        _begin,
    ),
    Rule(r"\b(?:MI[IG]|MHc|MC4|b3Bl)", _first_line, _unfinished_start),
    Rule(r"(?m:^)[A-Za-z0-9+/]{8}[A-Za-z0-9+/]*(?:[\r\n]|$)", _last_lines),
)
