"""Reads and writes `vault.json`, in which each secret is encrypted with AES-GCM.

Names are not encrypted, so listing or removing a connection, or using one without secrets, never needs the keychain.
"""

import base64
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Literal

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from pydantic import BaseModel

from bridgelog.core.errors import NewerHomeError
from bridgelog.host.files import locked, version_of, write_atomically
from bridgelog.host.home import Home
from bridgelog.vault import keys
from bridgelog.vault.keys import KeyPlace, VaultError
from bridgelog.vault.secret import Secret
from bridgelog.vault.version import FORMAT_VERSION, is_newer

_NONCE_BYTES = 12
# The owner of the named secrets. No connection's name has a space.
NAMED_OWNER = "named secrets"


class _DamagedSecret(VaultError):
    pass


class _File(BaseModel):
    version: int
    id: str
    key_place: Literal[KeyPlace.KEYCHAIN, KeyPlace.KEY_FILE]
    # Tells the right key from another, before anything is sealed with the wrong one.
    key_check: str
    secrets: dict[str, dict[str, str]]


@dataclass(slots=True, repr=False)
class _VaultSnapshot:
    """One version of the file, and as much of it as has been decrypted."""

    version: object
    file: _File | None
    opened: dict[str, Mapping[str, Secret]] = field(default_factory=dict)
    values: frozenset[str] | None = None


class Vault:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._path = home.vault
        self._snapshot = _VaultSnapshot(None, None)
        self._master: tuple[str, bytes] | None = None

    @property
    def key_place(self) -> KeyPlace:
        file = self._current().file
        return file.key_place if file else KeyPlace.NOT_CREATED

    @property
    def version(self) -> object:
        return version_of(self._path)

    def sealed(self, owner: str) -> Mapping[str, str]:
        """The owner's ciphertexts. They differ after each save and reveal nothing of the values."""
        file = self._current().file
        return file.secrets.get(owner, {}) if file else {}

    def names(self, owner: str) -> list[str]:
        """The names of the owner's secrets. Needs no key."""
        return sorted(self.sealed(owner))

    def secrets(self, owner: str) -> Mapping[str, Secret]:
        return self._open(self._current(), owner)

    def secret(self, owner: str, name: str) -> Secret:
        """One secret, which opens even if another of the owner's is damaged."""
        file = self._current().file
        if file is None or name not in file.secrets.get(owner, ()):
            raise VaultError(f"{owner} has no saved {name}.")
        return self._unseal(file, owner, name)

    def values(self) -> frozenset[str]:
        """Every secret, for masking. It is the same object until the vault changes."""
        snapshot = self._current()
        if snapshot.values is None:
            snapshot.values = frozenset(self._intact_values(snapshot.file) if snapshot.file else ())
        return snapshot.values

    def update(self, owner: str, changes: Mapping[str, Secret | None]) -> None:
        """Sets secrets, and removes those given as None. The others stay."""
        if not any(secret is not None or name in self.names(owner) for name, secret in changes.items()):
            return
        with self._edit() as file:
            sealed = file.secrets.pop(owner, {})
            for name, secret in changes.items():
                if secret is None:
                    sealed.pop(name, None)
                else:
                    sealed[name] = self._seal(file, owner, name, secret)
            if sealed:
                file.secrets[owner] = sealed

    def add(self, owner: str, name: str, secret: Secret) -> bool:
        """Sets a secret unless the owner has one of that name, and returns whether it did."""
        with self._edit() as file:
            sealed = file.secrets.setdefault(owner, {})
            if is_new := name not in sealed:
                sealed[name] = self._seal(file, owner, name, secret)
        return is_new

    def remove(self, owner: str) -> None:
        self.update(owner, dict.fromkeys(self.names(owner)))

    def derive_key(self, purpose: str) -> bytes:
        """Derives 32 bytes that are the same for this vault and purpose, and reveal nothing of any other key."""
        if (file := self._current().file) is None:
            with self._edit() as file:
                pass
        return _derive(self._master_key(file), f"purpose {purpose}")

    def _intact_values(self, file: _File) -> Iterator[str]:
        for owner, names in file.secrets.items():
            for name in names:
                # A damaged secret fails its own connection's calls, and must not fail the others'.
                with suppress(_DamagedSecret):
                    yield self._unseal(file, owner, name).reveal()

    def _current(self) -> _VaultSnapshot:
        snapshot = self._snapshot
        if (version := version_of(self._path)) != snapshot.version:
            self._snapshot = snapshot = _VaultSnapshot(version, self._read())
        return snapshot

    def _open(self, snapshot: _VaultSnapshot, owner: str) -> Mapping[str, Secret]:
        file = snapshot.file
        if file is None or owner not in file.secrets:
            return {}
        if owner not in snapshot.opened:
            snapshot.opened[owner] = {name: self._unseal(file, owner, name) for name in file.secrets[owner]}
        return snapshot.opened[owner]

    def _seal(self, file: _File, owner: str, name: str, secret: Secret) -> str:
        nonce = os.urandom(_NONCE_BYTES)
        body = self._cipher(file).encrypt(nonce, secret.reveal().encode(), _associated_data(owner, name))
        return base64.b64encode(nonce + body).decode()

    def _unseal(self, file: _File, owner: str, name: str) -> Secret:
        cipher = self._cipher(file)
        try:
            sealed = base64.b64decode(file.secrets[owner][name])
            plain = cipher.decrypt(
                sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], _associated_data(owner, name)
            )
        except (InvalidTag, ValueError):
            command = "secret set" if owner == NAMED_OWNER else "edit"
            raise _DamagedSecret(
                f"The {name} of {owner} in {self._path} is damaged. Save it again with `bridgelog {command}`."
            ) from None
        return Secret(plain.decode())

    def _cipher(self, file: _File) -> AESGCM:
        return AESGCM(_derive(self._master_key(file), "secrets"))

    def _master_key(self, file: _File) -> bytes:
        if self._master is None or self._master[0] != file.key_check:
            key = keys.load(self._home, file.id, file.key_place)
            if _key_check(key) != file.key_check:
                raise VaultError(
                    f"The key in the {file.key_place} is not the one that {self._path} was made with. "
                    "Restore the right key, or delete the vault and save each password again."
                )
            self._master = file.key_check, key
        return self._master[1]

    def _read(self) -> _File | None:
        path = self._path
        try:
            content = path.read_bytes()
            if is_newer(content):
                raise VaultError(str(NewerHomeError(path)))
            return _File.model_validate_json(content)
        except FileNotFoundError:
            return None
        except OSError as error:
            raise VaultError(f"Cannot read {path}: {error.strerror}.") from error
        except ValueError:
            raise VaultError(
                f"{path} is damaged. Restore it from a backup, or delete it and save each password again."
            ) from None

    @contextmanager
    def _edit(self) -> Iterator[_File]:
        path = self._home.create().vault
        try:
            with locked(path):
                file = self._read() or self._create()
                yield file
                write_atomically(path, file.model_dump_json(indent=2).encode())
        except OSError as error:
            raise VaultError(f"Cannot write {path}: {error.strerror}.") from error

    def _create(self) -> _File:
        vault_id = os.urandom(8).hex()
        place, key = keys.create(self._home, vault_id)
        self._master = _key_check(key), key
        return _File(
            version=FORMAT_VERSION, id=vault_id, key_place=place, key_check=_key_check(key), secrets={}
        )


def _derive(master: bytes, use: str) -> bytes:
    return HKDF(SHA256(), length=32, salt=None, info=f"bridgelog {use}".encode()).derive(master)


def _key_check(master: bytes) -> str:
    return _derive(master, "key check").hex()


def _associated_data(owner: str, name: str) -> bytes:
    """Binds a sealed value to its place, so that it cannot be moved to another connection."""
    return json.dumps([owner, name]).encode()
