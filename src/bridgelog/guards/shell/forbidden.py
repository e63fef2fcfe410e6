"""Recognises commands that destroy a machine. No rule can allow them, so only certain cases belong here."""

import re
from collections.abc import Sequence
from itertools import takewhile

from bridgelog.guards.shell.paths import path_could_be, resolve
from bridgelog.guards.shell.placeholders import GUESS, ID, STAR, is_open, shown

_SYSTEM_PATHS = """/bin /boot /dev /etc /home /lib /lib64 /proc /root /sbin /sys /usr /var
    /usr/bin /usr/lib /usr/lib64 /usr/sbin /var/lib /System /Users"""
_SYSTEM_FOLDERS = [path.split("/") for path in _SYSTEM_PATHS.split()]
_DISK = re.compile(
    r"/dev/(?:(?:[shv]|xv)d[^/]|nvme|mmcblk|md|dm-|r?disk|mapper/.|root$|a?da[0-9]|dasd|[^/]*vg[^/]*/.|k?mem$)"
)
_FORMATTERS = re.compile(r"mkfs(?:\..+)?|mke2fs|mkswap|mkdosfs|mkntfs|newfs(?:_.+)?|blkdiscard|shred|tee")
_FIND_FILTER = re.compile(
    r"-(?:i?(?:name|path|regex|wholename)|[acm](?:time|min)|newer.*|size|empty|(?:no)?user|inum|[ug]id|(?:no)?group|perm|xtype|samefile)"
)

# Text without one of these holds nothing forbidden, unless it is disguised.
HINT = re.compile(r"\b(?:rm|mv|cd|find|ch(?:mod|own|grp))\b|/dev/|\(\)")


def is_disk(path: str, folder: str) -> bool:
    return bool(_DISK.match(resolve(path, folder)))


def destructive_use(name: str, arguments: Sequence[str], folder: str) -> tuple[str, str] | None:
    """Returns the rule and the reason if this command destroys the machine, or else None."""
    # What `find` or `ls` picked out of a folder is not all of it.
    arguments = [text.replace(STAR + GUESS, ID).replace(GUESS, "") for text in arguments]
    if "--help" in arguments:
        return None
    for path in _removed(name, arguments):
        if _is_system_folder(path, folder):
            return "wipe", f"`{name}` would wipe `{shown(resolve(path, folder))}`, which the machine needs."
    for path in _overwritten(name, arguments):
        if is_disk(path, folder):
            return "disk", f"`{shown(name)}` would overwrite the disk `{shown(path)}`."
    if name in ("chmod", "chown", "chgrp") and _has_option(arguments, "R", "--recursive"):
        for path in _operands(arguments):
            if _is_system_folder(path, folder) and not resolve(path, folder).startswith(
                ("/home", "/root", "/Users")
            ):
                return "permissions", f"`{name} -R` on `{shown(path)}` would break the whole system."
    return None


def _removed(name: str, arguments: list[str]) -> list[str]:
    match name:
        case "rm" if _has_option(arguments, "rR", "--recursive"):
            return _operands(arguments)
        case "mv" if not _has_option(arguments, "t", "--target-directory"):
            return _operands(arguments)[:-1]
        case "find" if {"-delete", "rm", "/bin/rm", "/usr/bin/rm", "shred"} & set(arguments):
            if not any(map(_FIND_FILTER.fullmatch, arguments)):
                return find_roots(arguments)
    return []


def _overwritten(name: str, arguments: list[str]) -> list[str]:
    match name:
        case "dd":
            return [argument[3:] for argument in arguments if argument.startswith("of=")]
        case "cp":
            return _operands(arguments)[-1:]
        case "wipefs" if not _has_option(arguments, "n", "--no-act"):
            erases = _has_option(arguments, "a", "--all") or _has_option(arguments, "o", "--offset")
        case "sgdisk":
            erases = _has_option(arguments, "zZo", "--zap-all")
        case "parted":
            erases = "mklabel" in arguments
        case "cryptsetup":
            erases = "luksFormat" in arguments
        case _:
            erases = bool(_FORMATTERS.fullmatch(name))
    return _operands(arguments) if erases else []


def find_roots(arguments: Sequence[str]) -> list[str]:
    rest = [argument for argument in arguments if argument not in ("-H", "-L", "-P", "-E", "-x", "--")]
    return list(takewhile(lambda argument: not argument.startswith(("-", "(", "!")), rest)) or ["."]


def _operands(arguments: list[str]) -> list[str]:
    return [argument for argument in arguments if argument and not argument.startswith("-")]


def _has_option(arguments: list[str], letters: str, long: str) -> bool:
    return any(
        len(argument) > 2 and long.startswith(argument.partition("=")[0])
        if argument.startswith("--")
        else argument.startswith("-") and any(letter in argument for letter in letters)
        for argument in arguments
    )


def _is_system_folder(path: str, folder: str) -> bool:
    path = resolve(path, folder)
    if is_open(path) or ID in path:
        return False
    names = path.rstrip("/").split("/")
    while names[-1] and not names[-1].strip(STAR):
        names.pop()
    return names == [""] or any(path_could_be(names, system) for system in _SYSTEM_FOLDERS)
