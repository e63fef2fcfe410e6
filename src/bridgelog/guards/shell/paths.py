"""Works out where a path leads, from its text alone."""

import posixpath
import re
from fnmatch import fnmatchcase

from bridgelog.guards.shell.placeholders import GUESS, ID, LOOSE, ONE, STAR, UNKNOWN, is_open

_HOME = re.compile(r"~([^/]*)")
_THROUGH_PROC = re.compile(r"(?:/proc/[^/]+/root(?=/|$))+")
_AS_PATTERN = str.maketrans(
    {STAR: "*", ONE: "?", UNKNOWN: "*", LOOSE: "*", ID: "[0-9]*", "*": "[*]", "?": "[?]", "[": "[[]"}
)
WILDCARDS = re.compile(f"[{STAR}{ONE}{UNKNOWN}{LOOSE}{ID}]+")


def resolve(path: str, folder: str) -> str:
    """An absolute path without `.` and `..`. A home folder that has no name yet is `/home/~`."""
    path = path.replace(GUESS, "")
    if not path.startswith(("/", "~")):
        path = f"{folder}/{path}"
    if home := _HOME.match(path):
        path = ("/root" if home[1] == "root" else f"/home/{home[1] or '~'}") + path[home.end() :]
    if is_open(path) and "/.." in path:
        return f"/{UNKNOWN}/{posixpath.basename(path).replace('..', UNKNOWN)}"
    path = posixpath.normpath("/" + path.lstrip("/"))
    if detour := _THROUGH_PROC.match(path):
        return path[detour.end() :] or "/"
    return path


def name_could_be(name: str, candidate: str) -> bool:
    """Whether a name with placeholders could equal `candidate`."""
    if name.isascii():
        return name == candidate
    # This spares compiling a pattern for nearly every name.
    if not all(piece in candidate for piece in WILDCARDS.split(name)):
        return False
    return fnmatchcase(candidate, name.translate(_AS_PATTERN))


def path_could_be(names: list[str], candidate: list[str]) -> bool:
    return len(names) == len(candidate) and all(map(name_could_be, names, candidate))
