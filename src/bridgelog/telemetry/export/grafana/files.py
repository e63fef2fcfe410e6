"""Lists a stack's files, and writes them into the user's folder without losing the user's changes."""

import hashlib
import itertools
import json
import re
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
import yaml

from bridgelog.core.errors import BridgelogError
from bridgelog.host.files import decode_text, write_atomically
from bridgelog.telemetry.export.grafana import configs
from bridgelog.telemetry.export.grafana import configs as stores
from bridgelog.telemetry.export.grafana.alloy import alloy
from bridgelog.telemetry.export.grafana.compose import compose
from bridgelog.telemetry.export.grafana.dashboard import dashboard
from bridgelog.telemetry.export.grafana.stack import ADMIN_PASSWORD, Stack

_ORIGIN = "Written by `bridgelog grafana init`, which keeps your changes unless given --force."


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def files(stack: Stack) -> dict[str, str]:
    """Returns each file's text by name. None contains a secret."""
    as_yaml = {"compose.yaml": compose(stack)}
    if not stack.cloud:
        as_yaml |= {
            "loki.yaml": stores.loki(),
            "tempo.yaml": stores.tempo(),
            "prometheus.yaml": stores.prometheus(),
            "scraper.yaml": stores.scraper(stack),
            "datasources.yaml": configs.datasources(stack),
            "dashboards.yaml": configs.dashboards(),
        }
    as_json = {
        "dashboard.json": dashboard(stack),
        "mcp.json": {"mcpServers": {"grafana": configs.mcp_entry(stack)}},
    }
    return {
        **{
            name: f"# {_ORIGIN}\n{yaml.dump(each, Dumper=_Dumper, sort_keys=False, width=200)}"
            for name, each in as_yaml.items()
        },
        "config.alloy": f"// {_ORIGIN}\n\n{alloy(stack)}",
        **{name: json.dumps(each, indent=2) + "\n" for name, each in as_json.items()},
    }


# The digest of each file as it was last written, which tells an outdated file from an edited one.
_MANIFEST = ".bridgelog-init.json"

State = Literal["created", "unchanged", "updated", "kept", "replaced"]


class WriteResult(NamedTuple):
    name: str
    state: State
    backup: str | None = None


def write(folder: Path, files: Mapping[str, str], *, force: bool) -> list[WriteResult]:
    """Writes all of the files or none, since half of one stack and half of another would not run."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        written = msgspec.json.decode((folder / _MANIFEST).read_bytes(), type=dict[str, str])
    except (FileNotFoundError, msgspec.DecodeError):
        written = {}
    states = {name: _state(folder / name, text, written.get(name), force) for name, text in files.items()}
    if not force and (clashes := [name for name, state in states.items() if state == "replaced"]):
        raise BridgelogError(
            f"Nothing was written, because your own changes in {folder} would be lost: {', '.join(clashes)}. "
            "Choose another folder, or add --force, which keeps a copy of each as NAME.bak."
        )
    outcomes = [_put(folder / name, files[name], state) for name, state in states.items()]
    written |= {name: _digest(text.encode()) for name, text in files.items()}
    write_atomically(folder / _MANIFEST, msgspec.json.encode(written))
    return outcomes


def ensure_admin_password(folder: Path) -> None:
    """Adds an admin password to `.env` unless it has one. Grafana reads it only at its first start."""
    _add_line(folder / ".gitignore", "/.env", unless=r"/?\.env", mode=0o644)
    password = f"{ADMIN_PASSWORD}={secrets.token_hex(16)}"
    _add_line(folder / ".env", password, unless=rf"(export )?{ADMIN_PASSWORD} *= *\S.*", mode=0o600)


def _add_line(path: Path, line: str, *, unless: str, mode: int) -> None:
    before = path.read_bytes() if path.exists() else b""
    if any(re.fullmatch(unless, each.strip()) for each in decode_text(before, "replace").splitlines()):
        return
    path.touch(mode)
    path.chmod(mode)
    gap = b"\n" if before and not before.endswith(b"\n") else b""
    write_atomically(path, before + gap + f"{line}\n".encode())


def _digest(content: bytes) -> str:
    """Hashes a file's text, ignoring the line endings and byte order mark that an editor or git may change."""
    return hashlib.sha256(decode_text(content, "replace").replace("\r\n", "\n").encode()).hexdigest()


def _state(path: Path, text: str, written: str | None, force: bool) -> State:
    if not path.exists():
        return "created"
    found, wanted = _digest(path.read_bytes()), _digest(text.encode())
    if found == wanted:
        return "unchanged"
    if found == written:
        return "updated"
    return "kept" if wanted == written and not force else "replaced"


def _put(path: Path, text: str, state: State) -> WriteResult:
    backup = None
    if state == "replaced":
        copies = (path.with_name(f"{path.name}.bak{number or ''}") for number in itertools.count())
        backup = path.rename(next(copy for copy in copies if not copy.exists())).name
    if state not in ("unchanged", "kept"):
        write_atomically(path, text.encode())
        # Whatever the umask: each container reads its file as a user of its own.
        path.chmod(0o644)
    return WriteResult(path.name, state, backup)
