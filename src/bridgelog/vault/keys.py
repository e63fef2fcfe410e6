"""Where the vault's master key lives: the OS keychain, or a file on a machine without one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum

from bridgelog.core.errors import BridgelogError
from bridgelog.host import location
from bridgelog.host.files import read_text, write_atomically
from bridgelog.host.home import Home

_SERVICE = "bridgelog"
_KEY_BYTES = 32


class VaultError(BridgelogError):
    """The vault cannot be opened or written. It is as it was."""


class KeyPlace(StrEnum):
    KEYCHAIN = "keychain"
    KEY_FILE = "key file"
    NOT_CREATED = "not created yet"


def create(home: Home, vault_id: str) -> tuple[KeyPlace, bytes]:
    """Creates and stores the key of a new vault, or reuses an existing key file."""
    if home.vault_key.exists():
        # Replacing it would make a backup of the earlier vault unreadable.
        return KeyPlace.KEY_FILE, load(home, vault_id, KeyPlace.KEY_FILE)
    key = os.urandom(_KEY_BYTES)
    # A system service's user never logs in, and so has no keychain, though on macOS keyring would offer one.
    if not location.shared_socket(str(home.path)) and _save_in_keychain(vault_id, key):
        # Read back, so that nothing is encrypted with a key that the keychain did not keep.
        return KeyPlace.KEYCHAIN, load(home, vault_id, KeyPlace.KEYCHAIN)
    write_atomically(home.vault_key, f"{key.hex()}\n".encode())
    return KeyPlace.KEY_FILE, key


def _save_in_keychain(vault_id: str, key: bytes) -> bool:
    """Saves the key in the OS keychain. Returns False on a machine that has none."""
    import keyring
    from keyring.backends import fail, null

    with _keychain_errors(
        "Unlock it and try again, or set PYTHON_KEYRING_BACKEND=keyring.backends.null.Keyring to use a key file."
    ):
        backend = keyring.get_keyring()
        has_keychain = not isinstance(backend, fail.Keyring | null.Keyring)
        if has_keychain:
            backend.set_password(_SERVICE, _account(vault_id), key.hex())
    return has_keychain


def load(home: Home, vault_id: str, place: KeyPlace) -> bytes:
    start_over = f"To start over instead, delete {home.vault} and save each password again."
    if place is KeyPlace.KEYCHAIN:
        import keyring

        where = f"the keychain entry {_SERVICE}/{_account(vault_id)}"
        with _keychain_errors(
            "It holds the vault's key. Unlock it, run `bridgelog check` in your desktop session, and restart "
            "the daemon if one runs."
        ):
            text = keyring.get_password(_SERVICE, _account(vault_id))
    else:
        where = str(home.vault_key)
        try:
            text = read_text(home.vault_key, "replace")
        except FileNotFoundError:
            text = None
        except OSError as error:
            raise VaultError(f"Cannot read the vault's key, {where}: {error.strerror}.") from error
    if text is None:
        raise VaultError(f"The vault's key is missing: restore {where}. {start_over}")
    try:
        key = bytes.fromhex(text)
    except ValueError:
        key = b""
    if len(key) != _KEY_BYTES:
        raise VaultError(f"The vault's key is damaged: restore {where}. {start_over}")
    return key


def _account(vault_id: str) -> str:
    return f"vault-{vault_id}"


@contextmanager
def _keychain_errors(advice: str) -> Iterator[None]:
    try:
        yield
    # Backends let D-Bus, import and OS errors through. Only the type is shown, as the text may hold the key.
    except Exception as error:
        raise VaultError(f"The OS keychain cannot be reached ({type(error).__name__}). {advice}") from None
