"""The token that can read `/metrics`, and do nothing else."""

import hmac
import secrets

from bridgelog.host.files import locked, write_atomically
from bridgelog.host.home import Home


def metrics_token(home: Home, *, rotate: bool = False) -> str:
    """Returns the token, creating it if needed. Its file holds nothing else, so it can be a `credentials_file`."""
    with locked(path := home.create().metrics_token):
        if rotate or not path.exists():
            write_atomically(path, f"blm_{secrets.token_hex(32)}\n".encode())
        return path.read_text().strip()


def is_metrics_token(home: Home, given: str) -> bool:
    try:
        return bool(given) and hmac.compare_digest(given.encode(), home.metrics_token.read_bytes().strip())
    except FileNotFoundError:
        return False
