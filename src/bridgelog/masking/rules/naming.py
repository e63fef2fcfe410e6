"""Finds the name in a label, for the rules that start from one."""

import re
import string

from bridgelog.masking.cursor import Cursor
from bridgelog.masking.heuristics import looks_generated
from bridgelog.masking.marker import MARKER_PREFIX
from bridgelog.masking.names import STEMS, Secrecy

LABEL = rf"{STEMS}(?:[A-Z0-9_.-][\w.-]*)?"
QUOTE = r"""\\*["']"""
_NAME = re.compile(r"[\w.-]*+", re.ASCII)
_NAME_CHARACTERS = string.ascii_letters + string.digits + "_.-"
_KEY_QUALIFIER = re.compile(r"(?i)\b(?:api|access|secret|license|public|host) $")
_LONGEST_NAME = 100


def read_name(cursor: Cursor) -> tuple[str, str]:
    """Moves past the name in which the cue starts. Returns what precedes it on the line, and the name."""
    cursor.skip(_NAME)
    line = cursor.line_behind()
    before = line.rstrip(_NAME_CHARACTERS)
    name = line[len(before) :]
    if before.endswith("\\") and name.startswith(("n", "t")):
        before, name = "", name[1:]
    elif name.lower() == "key" and (qualifier := _KEY_QUALIFIER.search(before[-12:])):
        before, name = before[: -len(qualifier[0])], qualifier[0] + name
    return before, "" if before.endswith(MARKER_PREFIX) else name[-_LONGEST_NAME:]


def is_secret_under(found: Secrecy, value: str) -> bool:
    """Whether a value is a secret. Under a name that is only possibly a secret's, it must look generated."""
    return found is not Secrecy.POSSIBLE or looks_generated(value)


def kind_of(found: Secrecy) -> str:
    return "password" if found is Secrecy.PASSWORD else "secret"
