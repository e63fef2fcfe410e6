"""Windows paths: which hold credentials, and which a transfer can take."""

import posixpath
import re
from collections.abc import Sequence

from bridgelog.connectors.transfer.filesystem import failure
from bridgelog.core.calls import CallFailure, Cause
from bridgelog.guards.shell.credentials import is_credential_path

_CREDENTIALS = re.compile(
    r"(?:^|/)(?:sam|security|config/system|ntds\.dit|(?:auto)?unattend(?:ed)?\.xml|sysprep\.(?:inf|xml)|groups\.xml"
    r"|(?:web|applicationhost|connectionstrings)\.config|appsettings[^/]*\.json|consolehost_history\.txt"
    r"|[^/]*\.(?:pfx|rdg|dmp)|[^/]*cred[^/]*\.(?:cli)?xml)(?:\.(?:bak|old|save))?$"
    r"|(?:^|/)(?:microsoft/(?:credentials|protect|vault|crypto)|regback|winlogon|validcommunities)(?:/|$)"
    r"|^hk[a-z_]+:?/(?:sam|security)(?:/|$)"
)
_DRIVE = re.compile(r"[A-Za-z]:/")
_NO_FILE_NAME = re.compile(
    r'[\x00-\x1f<>:"|?*\\\ud800-\udfff]|[^./][. ]+(?:/|$)|(?:^|/)(?:con|prn|aux|nul|com\d|lpt\d)(?:[./]|$)',
    re.IGNORECASE,
)


def is_credential(path: str) -> bool:
    """Whether a path names credentials. Windows ignores case, stream names, and trailing dots and spaces."""
    path = re.sub(r"(?<=[^./])[. ]+(?=/|$)|::\$data$", "", path.replace("\\", "/").lower())
    path = posixpath.normpath(path)
    return bool(_CREDENTIALS.search(path)) or is_credential_path(re.sub(r"^[a-z]:", "", path))


def plain_path(path: str) -> str:
    """Normalises a path to `/`, without `..` or `~`. A relative one starts in the user's profile folder."""
    path = path.replace("\\", "/")
    drive = path[:2] if _DRIVE.match(path) else ""
    rest = path[len(drive) :]
    if path.startswith("//") or _NO_FILE_NAME.search(rest):
        raise CallFailure(
            Cause.BAD_ARGUMENTS,
            r"`remote_path` must be a file or folder on the server's own drives, such as C:\logs\app.log. "
            "Shares, devices, streams and wildcards are not taken.",
        )
    # These endings say that a folder is meant, or only its content.
    ending = {"": "/", ".": "/.", "..": "/."}.get(posixpath.basename(rest), "")
    rest = posixpath.normpath(re.sub(r"^~(?=/|$)", ".", rest))
    return drive + rest.rstrip("/") + ending


def check_names(paths: Sequence[str]) -> None:
    r"""Refuses names that Windows would misplace: `..\x` or `a:b` lands elsewhere, and `a` overwrites `A`."""
    seen = set()
    for path in paths:
        if _NO_FILE_NAME.search(path):
            raise failure(f"Windows cannot have a file named {path}, so nothing was sent")
        if path.lower() in seen:
            raise failure(f"{path} differs from another name only by case, so nothing was sent")
        seen.add(path.lower())
