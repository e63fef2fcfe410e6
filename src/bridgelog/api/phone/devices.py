"""The paired phones, and the key and address by which they know this daemon."""

import sqlite3
import time
from dataclasses import astuple, dataclass
from functools import partial

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from bridgelog.api.models import DeviceJson
from bridgelog.api.phone.address import PhoneAddress
from bridgelog.core.calls import Person, timestamp
from bridgelog.core.errors import NotFoundError, UsageError
from bridgelog.core.wording import suggest
from bridgelog.identity.directory import Directory

# A removed person's phones no longer count as paired.
_PAIRED = """
    SELECT phones.id, phones.name, public_key, control, paired_at, used_at, person_id, people.name
    FROM phones JOIN people ON people.id = person_id WHERE removed_at IS NULL
"""


@dataclass(frozen=True, slots=True)
class Device:
    id: str
    name: str
    public_key: bytes
    control: bool
    paired_at: float
    used_at: float
    person: Person

    @property
    def label(self) -> str:
        """The name and a short id, since names need not be unique."""
        return f"{self.name} {self.id[:6]}"

    def as_json(self) -> DeviceJson:
        return {
            "id": self.id,
            "name": self.name,
            "human": self.person.name,
            "control": self.control,
            "paired_at": timestamp(self.paired_at),
            "last_used_at": timestamp(self.used_at),
        }


class Devices:
    def __init__(self, directory: Directory) -> None:
        self._database = directory.database
        self._saver = directory.saver
        self._people = directory.people

    def all(self) -> list[Device]:
        return self._select("ORDER BY paired_at")

    def visible_to(self, person: Person) -> list[Device]:
        return [device for device in self.all() if person.is_owner or device.person.id == person.id]

    def find(self, device_id: str) -> Device | None:
        return next(iter(self._select("AND phones.id = ?", device_id)), None)

    def _select(self, clause: str, *values: str) -> list[Device]:
        return [
            device
            for device in map(_device, self._database.execute(f"{_PAIRED} {clause}", values))
            if ("revoke phone", device.id) not in self._saver
            and not self._people.is_being_removed(device.person.id)
        ]

    def named(self, person: Person, wanted: str) -> Device:
        visible = self.visible_to(person)
        found = [device for device in visible if wanted in (device.id, device.id[:6], device.name)]
        if not found:
            names = suggest(wanted, {device.name for device in visible})
            raise NotFoundError(f"There is no phone named {wanted[:100]!r}. {names}")
        if len(found) > 1:
            ids = ", ".join(device.id[:6] for device in found)
            raise UsageError(f"{len(found)} phones are named {wanted}. Give the id of one: {ids}.")
        return found[0]

    def add(self, device: Device) -> None:
        *fields, _ = astuple(device)
        self._database.execute("INSERT INTO phones VALUES (?, ?, ?, ?, ?, ?, ?)", (*fields, device.person.id))

    def note_use(self, device_id: str) -> None:
        update = "UPDATE phones SET used_at = ? WHERE id = ?"
        self._saver.save(
            ("use phone", device_id), partial(self._database.execute, update, (time.time(), device_id))
        )

    def remove(self, device: Device) -> None:
        delete = "DELETE FROM phones WHERE id = ?"
        self._saver.save(("revoke phone", device.id), partial(self._database.execute, delete, (device.id,)))

    @property
    def address(self) -> PhoneAddress | None:
        row = self._database.execute("SELECT host, port, proxy_url FROM phone_link").fetchone()
        return PhoneAddress(*row) if row else None

    @property
    def own_key(self) -> X25519PrivateKey:
        """The daemon's private key, which the first `turn_on` creates."""
        (key,) = self._database.execute("SELECT private_key FROM phone_link").fetchone()
        return X25519PrivateKey.from_private_bytes(key)

    @property
    def expect_listener(self) -> bool:
        return bool(self._database.execute("SELECT 1 FROM phone_link WHERE is_on").fetchone() and self.all())

    def turn_on(self, address: PhoneAddress) -> None:
        self._saver.require_saved()
        self._database.execute(
            "INSERT INTO phone_link VALUES (1, ?, ?, ?, 1, ?) ON CONFLICT (id) DO UPDATE "
            "SET host = excluded.host, port = excluded.port, proxy_url = excluded.proxy_url, is_on = 1",
            (*astuple(address), X25519PrivateKey.generate().private_bytes_raw()),
        )

    def turn_off(self) -> None:
        self._saver.save("phone off", partial(self._database.execute, "UPDATE phone_link SET is_on = 0"))


def _device(row: sqlite3.Row) -> Device:
    device_id, name, public_key, control, paired_at, used_at, *person = row
    return Device(device_id, name, public_key, bool(control), paired_at, used_at, Person(*person))
