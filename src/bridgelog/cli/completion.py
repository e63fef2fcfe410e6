"""What the shell offers at a tab."""

from collections.abc import Callable

from bridgelog.host.files import read_text
from bridgelog.host.home import Home


def choices(metavar: str) -> Callable[[], list[str]]:
    return lambda: metavar.split("|")


def connection_names() -> list[str]:
    """Reads the file without checking it: a tab must be quick, and must never print an error."""
    import tomllib

    try:
        connections = tomllib.loads(read_text(Home.current().config)).get("connections")
    except (OSError, ValueError):
        return []
    return sorted(connections) if isinstance(connections, dict) else []
