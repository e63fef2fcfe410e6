"""Tab completion of arguments."""

from collections.abc import Callable

from bridgelog.host.files import read_text
from bridgelog.host.home import Home


def choices(metavar: str) -> Callable[[], list[str]]:
    return lambda: metavar.split("|")


def connection_names() -> list[str]:
    """Lists the connections without validating the file, since completion must be quick and print no error."""
    import tomllib

    try:
        connections = tomllib.loads(read_text(Home.current().config)).get("connections")
    except (OSError, ValueError):
        return []
    return sorted(connections) if isinstance(connections, dict) else []
