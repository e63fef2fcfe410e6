"""Stores the people who share a daemon. The owner is the user whom the home belongs to."""

import getpass
import re
import sqlite3
import time

from bridgelog.core.calls import OWNER_ID, Person
from bridgelog.core.errors import BridgelogError, NotFoundError, UsageError
from bridgelog.core.wording import suggest
from bridgelog.store.retried_writes import Saver

_PRESENT = "SELECT id, name FROM people WHERE removed_at IS NULL"


class People:
    def __init__(self, database: sqlite3.Connection, saver: Saver) -> None:
        self._database = database
        self._saver = saver
        if self.find(OWNER_ID) is None:
            insert = "INSERT OR IGNORE INTO people (id, name, created_at) VALUES (?, ?, ?)"
            database.execute(insert, (OWNER_ID, getpass.getuser(), time.time()))

    def all(self) -> list[Person]:
        people = (Person(*row) for row in self._database.execute(f"{_PRESENT} ORDER BY id"))
        return [person for person in people if not self.is_being_removed(person.id)]

    def is_being_removed(self, person_id: int) -> bool:
        """Whether their removal is in force, but not yet saved."""
        return ("remove person", person_id) in self._saver

    @property
    def owner(self) -> Person:
        owner = self.find(OWNER_ID)
        assert owner
        return owner

    def find(self, person_id: int) -> Person | None:
        row = self._database.execute(f"{_PRESENT} AND id = ?", (person_id,)).fetchone()
        return Person(*row) if row and not self.is_being_removed(person_id) else None

    def named(self, name: str) -> Person:
        people = {person.name: person for person in self.all()}
        if name not in people:
            raise NotFoundError(f"There is nobody named {name[:100]!r}. {suggest(name, people)}")
        return people[name]

    def add(self, name: str) -> Person:
        name = checked_name(name)
        try:
            self._database.execute("INSERT INTO people (name, created_at) VALUES (?, ?)", (name, time.time()))
        except sqlite3.IntegrityError:
            raise BridgelogError(f"There is already someone named {name}.") from None
        return self.named(name)

    def remove(self, person: Person) -> None:
        """Removes a member, revokes their agents and signs them out. The row stays, for the records that name it."""
        if person.is_owner:
            raise BridgelogError(f"{person.name} owns this home, and cannot be removed.")
        values = {"now": time.time(), "id": person.id}

        def write() -> None:
            self._database.execute("UPDATE people SET removed_at = :now WHERE id = :id", values)
            self._database.execute("DELETE FROM browsers WHERE person_id = :id", values)
            revoke = "UPDATE agents SET revoked_at = :now WHERE person_id = :id AND revoked_at IS NULL"
            self._database.execute(revoke, values)

        self._saver.save(("remove person", person.id), write)


def checked_name(name: str) -> str:
    name = name.strip()
    if not (name.isprintable() and re.fullmatch(r"\w.{0,63}", name)):
        raise UsageError("A name starts with a letter or a digit, and has up to 64 printable characters.")
    return name
