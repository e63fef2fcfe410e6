"""The made-up servers: their names, and the files that the script's commands find on them."""

import gzip
import random
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

_MEGABYTE = 1024 * 1024

_API_LOG = (
    (32, "INFO ", "GET  /cart      200  12 ms"),
    (32, "INFO ", "POST /checkout  201  88 ms"),
    (33, "WARN ", "POST /checkout  201  2140 ms  slow write of the receipt"),
    (31, "ERROR", "POST /checkout  500  OSError: [Errno 28] No space left on device"),
    (32, "INFO ", "GET  /products  200  9 ms"),
    (31, "ERROR", "POST /checkout  500  OSError: [Errno 28] No space left on device"),
    (31, "ERROR", "POST /checkout  500  OSError: [Errno 28] No space left on device"),
)
_WORKER_MESSAGES = {
    "DEBUG queue poll empty queue=receipts wait_ms=5 backlog=0": 880,
    "DEBUG pool connection reused host=db-1 idle=7 busy=1": 110,
    "INFO receipt was sent template=order-confirmation": 9,
    "WARN mail relay slow elapsed_ms=1900": 1,
}


@dataclass(frozen=True, slots=True)
class Host:
    name: str
    user: str
    description: str
    create_files: Callable[[Path], None]
    mode: str
    # The host's own scripts, which a rule declares to be reads.
    reads: tuple[str, ...] = ()


def _create_web_files(home: Path) -> None:
    shop = _service(home / "shop", name="api", volume="log", megabytes=64)
    (shop / "etc/worker.conf").write_text("queue = receipts\nconcurrency = 4\nlog_level = debug\n")
    (shop / "log/deploys.log").write_text(
        f"{_ago(days=6)} v2.40.0 faster product search\n"
        f"{_ago(hours=5)} v2.41.0 worker: log_level = debug, to trace a lost receipt\n"
        f"{_ago(hours=2)} v2.41.1 new checkout wording\n"
    )
    (shop / "log/api.log").write_text(
        "".join(
            f"\x1b[2m{_ago(seconds=90 - 11 * index)}\x1b[0m \x1b[{colour}m{level}\x1b[0m {message}\n"
            for index, (colour, level, message) in enumerate(_API_LOG)
        )
    )
    messages = random.Random(0).choices(list(_WORKER_MESSAGES), list(_WORKER_MESSAGES.values()), k=4000)
    for hours, (suffix, megabytes) in enumerate({"": 9.9, ".1": 18, ".2": 18, ".3": 18}.items()):
        time = _ago(hours=hours)
        block = "".join(f"{time} {message}\n" for message in messages).encode()
        (shop / f"log/worker.log{suffix}").write_bytes(block * int(megabytes * _MEGABYTE / len(block)))


def _create_database_files(home: Path) -> None:
    postgres = _service(home / "postgres", name="postgres", volume="backups", megabytes=16)
    for name in ("nightly", "before-upgrade"):
        dump = gzip.compress(random.Random(name).randbytes(3 * _MEGABYTE), compresslevel=0)
        (postgres / f"backups/{name}.dump.gz").write_bytes(dump)


def _service(folder: Path, *, name: str, volume: str, megabytes: int) -> Path:
    shutil.copytree(Path(__file__).with_name("bin"), folder / "bin", copy_function=shutil.copyfile)
    # The copy has the mode of the installed folder, and a read-only one could not be cleaned up.
    (folder / "bin").chmod(0o700)
    for part in ("etc", volume):
        (folder / part).mkdir()
    (folder / "etc/volume.conf").write_text(
        f"SERVICE={name}\nVOLUME={volume}\nVOLUME_KB={megabytes * 1024}\n"
    )
    return folder


def _ago(**span: float) -> str:
    return (datetime.now(UTC) - timedelta(**span)).strftime("%Y-%m-%dT%H:%M:%SZ")


HOSTS = (
    Host(
        "web-1",
        "deploy",
        "Demo: the shop's API and its worker",
        _create_web_files,
        "full",
        ("sh bin/health",),
    ),
    Host(
        "db-1",
        "deploy",
        "Demo: the shop's database host",
        _create_database_files,
        "ask",
        ("sh bin/health", "sh bin/verify-backups"),
    ),
)
