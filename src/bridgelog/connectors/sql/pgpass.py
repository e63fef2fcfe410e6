"""Reads libpq's password file: one `host:port:database:user:password` a line."""

import re
from itertools import product
from pathlib import Path

from bridgelog.connectors.contract import Draft
from bridgelog.connectors.sql.address import DatabaseUrl
from bridgelog.connectors.sql.url_parameters import POSTGRESQL
from bridgelog.core.errors import BridgelogError
from bridgelog.host.files import read_text
from bridgelog.vault.secret import Secret

_FIELD = r"((?:\\.|[^:\\])*)"
# As in libpq, the password ends at the first colon that is not escaped, and may end in a backslash.
_LINE = re.compile(rf"{_FIELD}:\s*+(\*|[0-9]{{1,5}}|)\s*+:{_FIELD}:{_FIELD}:((?:\\.|[^:])*)(?::.*)?")


def read_pgpass(file: Path) -> dict[str, Draft]:
    try:
        text = read_text(file)
    except OSError as error:
        raise BridgelogError(f"Cannot read {file}: {error.strerror}.") from None
    except UnicodeError:
        raise BridgelogError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    drafts: dict[str, Draft] = {}
    seen = set()
    # The first line for each place, with its number. An empty part stands for any.
    passwords: dict[tuple[str, ...], tuple[int, str]] = {}
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        found = _LINE.fullmatch(line)
        if not found:
            raise BridgelogError(f"Line {number} of {file} is not host:port:database:user:password.")
        place = [part.strip() for part in found.groups()[:-1]]
        host, port, database, user = ("" if part == "*" else _unescaped(part) for part in place)
        password = _unescaped(found[5])
        address = DatabaseUrl(POSTGRESQL, host, int(port or POSTGRESQL.port), user, database or "postgres")
        # To libpq an empty field is no wildcard, and fits nothing.
        if all(place):
            passwords.setdefault((host, port, database, user), (number, password))
        # A line for any host names no server.
        if host and address.url not in seen:
            seen.add(address.url)
            # libpq takes the first line that fits, which may be an earlier one with wildcards.
            fitting = product(*((part, "") for part in (host, str(address.port), address.database, user)))
            password = min([(number, password), *filter(None, map(passwords.get, fitting))])[1]
            names = (f"{address.database}@{host}", f"{user}@{host}/{address.database}", f"{host}-{number}")
            name = next(name for name in map(_as_name, names) if name not in drafts)
            drafts[name] = Draft(address.url, secrets={"password": Secret(password)} if password else {})
    return drafts


def _unescaped(field: str) -> str:
    return re.sub(r"\\(.)", r"\1", field)


def _as_name(text: str) -> str:
    return re.sub(r"[^\w.@/-]+", "-", text).lstrip(".@/-")
