"""Opens a SQLite file in WAL mode, detects damage, and applies its numbered migrations after taking a backup."""

import os
import sqlite3
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path

from bridgelog.core.errors import BridgelogError, NewerHomeError
from bridgelog.host.files import locked

REMEDY = "Run `bridgelog repair`, which rebuilds it from every row that can still be read."

_BAD_SCHEMA = "the definition of a table is garbled"
_TABLES = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite_%'"


class DamagedError(BridgelogError):
    def __init__(self, path: Path, how: object) -> None:
        self.finding = f"{path} is damaged: {how}."
        super().__init__(f"{self.finding} {REMEDY}")


def is_damage(error: sqlite3.Error) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) or _is_garbled_text(error)


def _is_garbled_text(error: sqlite3.Error) -> bool:
    # Python raises this one, and gives it no code.
    return str(error).startswith("Could not decode to UTF-8")


def explained(error: sqlite3.Error, action: str, path: Path) -> BridgelogError:
    """Converts a SQLite error to one for the user."""
    if _is_garbled_text(error):
        return DamagedError(path, "a row's text is garbled")
    return (
        DamagedError(path, error) if is_damage(error) else BridgelogError(f"Cannot {action} {path}: {error}.")
    )


def open_database(path: Path, migrations: Sequence[str]) -> sqlite3.Connection:
    """Opens a database, creating or migrating it.

    `migrations[n]` takes the file from version n to n + 1. Released migrations never change.
    """
    try:
        with locked(path):
            # Closing any descriptor of a file drops all of this process's locks on it, SQLite's included.
            # So one that exists must not be opened here.
            if not path.exists():
                _create(path)
            _refuse_empty(path)
            database = sqlite3.connect(path, isolation_level=None)
            try:
                _migrate(database, path, migrations)
            except BaseException:
                database.close()
                raise
    except sqlite3.Error as error:
        raise explained(error, "open", path) from error
    except OSError as error:
        raise BridgelogError(f"Cannot open {path}: {error.strerror}.") from error
    database.row_factory = sqlite3.Row
    return database


def open_for_reading(path: Path, migrations: Sequence[str]) -> sqlite3.Connection:
    """A connection that cannot write the file. A file that does not exist yet reads as an empty one."""
    if not path.exists():
        database = sqlite3.connect(":memory:")
        database.executescript(";".join(migrations))
    else:
        _refuse_empty(path)
        database = sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)
        try:
            if _known_version(database, path, migrations) < len(migrations):
                open_database(path, migrations).close()
        except BaseException:
            database.close()
            raise
    database.row_factory = sqlite3.Row
    return database


def refuse_if_newer(path: Path, migrations: Sequence[str]) -> None:
    """Raises `NewerHomeError` for a newer version's file. It writes nothing, and ignores an unreadable file."""
    with suppress(sqlite3.Error, OSError, DamagedError), closing(_inspect(path)) as database:
        _known_version(database, path, migrations)


def check_file(path: Path, migrations: Sequence[str]) -> None:
    """Reads every page, and changes nothing. Raises `DamagedError`, or another error if it cannot tell."""
    try:
        with closing(_inspect(path)) as database:
            version = _known_version(database, path, migrations)
            # SQLite's own check passes a garbled name.
            with closing(sqlite3.connect(":memory:")) as fresh:
                fresh.executescript(";".join(migrations[:version]))
                if not _columns(fresh) <= _columns(database):
                    raise DamagedError(path, _BAD_SCHEMA)
            check_pages(database, path)
            # Nor does it look inside a value, and text that cannot be decoded fails every query that meets it.
            for table in tables_after(tuple(migrations[:version])):
                deque(database.execute(f'SELECT * FROM "{table}"'), maxlen=0)
            if path.stat().st_size % database.execute("PRAGMA page_size").fetchone()[0]:
                raise DamagedError(path, "it is cut short")
    except sqlite3.Error as error:
        raise explained(error, "read", path) from error


def check_pages(database: sqlite3.Connection, path: Path) -> None:
    try:
        (verdict,) = database.execute("PRAGMA integrity_check(1)").fetchone()
    except sqlite3.Error as error:
        raise explained(error, "read", path) from error
    if verdict != "ok":
        raise DamagedError(path, f'SQLite\'s check says "{verdict.splitlines()[-1]}"')


@cache
def tables_after(migrations: tuple[str, ...]) -> dict[str, int]:
    """The number of columns of each table that these migrations make."""
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(";".join(migrations))
        return dict(
            database.execute(
                f"SELECT name, (SELECT count(*) FROM pragma_table_info(t.name)) FROM ({_TABLES}) t"
            )
        )


def remove_database(path: Path) -> None:
    for suffix in ("", "-wal", "-shm"):
        Path(f"{path}{suffix}").unlink(missing_ok=True)


@contextmanager
def transaction(database: sqlite3.Connection) -> Iterator[None]:
    database.execute("BEGIN IMMEDIATE")
    with database:
        yield


def _known_version(database: sqlite3.Connection, path: Path, migrations: Sequence[str]) -> int:
    # One statement, since another process may migrate the file between two.
    try:
        rows = database.execute(
            f"SELECT user_version, name FROM pragma_user_version LEFT JOIN ({_TABLES})"
        ).fetchall()
    except UnicodeDecodeError:
        # SQLite's complaint quotes the damaged bytes.
        raise DamagedError(path, _BAD_SCHEMA) from None
    version: int = rows[0][0]
    tables, expected = {name for _, name in rows if name}, tables_after(tuple(migrations[:version])).keys()
    if version > len(migrations) and (tables & expected or not tables):
        raise NewerHomeError(path)
    if version < 0 or not expected <= tables or (tables and not version):
        raise DamagedError(path, "it holds some other database")
    return version


def _columns(database: sqlite3.Connection) -> set[tuple[str, str]]:
    query = f"SELECT hex(t.name), hex(c.name) FROM ({_TABLES}) t, pragma_table_info(t.name) c"
    return set(database.execute(query))


def _refuse_empty(path: Path) -> None:
    """Raises for an empty file. SQLite would treat it as new and delete the write-ahead log, with any rows in it."""
    # To SQLite, a file of one byte is empty too.
    if path.stat().st_size <= 1:
        raise DamagedError(path, "it is empty")


def _inspect(path: Path) -> sqlite3.Connection:
    _refuse_empty(path)
    # With no write-ahead log the file itself is whole, and opening it in the usual way would create one.
    mode = "mode=ro" if Path(f"{path}-wal").exists() else "mode=ro&immutable=1"
    return sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True)


def _create(path: Path) -> None:
    """Creates the file atomically with its header, so that an empty file always means damage."""
    unfinished = path.with_name(f".{path.name}.new")
    try:
        remove_database(unfinished)
        _create_private(unfinished)
        with closing(sqlite3.connect(unfinished)) as database:
            database.executescript("PRAGMA page_size = 4096; PRAGMA journal_mode = WAL")
        # The log of a database that was deleted must not be applied to this one.
        remove_database(path)
        unfinished.replace(path)
    finally:
        remove_database(unfinished)


def _migrate(database: sqlite3.Connection, path: Path, migrations: Sequence[str]) -> None:
    version = _known_version(database, path, migrations)
    database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
    if version == len(migrations):
        return
    if version:
        _back_up(database, path.with_name(f"{path.name}.v{version}.backup"))
    # One transaction, so that after a crash the earlier Bridgelog can still open the file.
    scripts = ";\n".join(migrations[version:])
    database.executescript(f"BEGIN IMMEDIATE; {scripts};\nPRAGMA user_version = {len(migrations)}; COMMIT")


def _back_up(database: sqlite3.Connection, backup: Path) -> None:
    unfinished = backup.with_name(f".{backup.name}")
    unfinished.unlink(missing_ok=True)
    try:
        _create_private(unfinished)
        with closing(sqlite3.connect(unfinished)) as copy:
            copy.execute("PRAGMA journal_mode = OFF")
            database.backup(copy)
        unfinished.replace(backup)
    except (sqlite3.Error, OSError) as error:
        unfinished.unlink(missing_ok=True)
        raise BridgelogError(
            f"Cannot write {backup}: {error}. The database is not upgraded without a backup, and is as it was."
        ) from error


def _create_private(path: Path) -> None:
    os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
