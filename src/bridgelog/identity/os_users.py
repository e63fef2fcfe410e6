"""Maps OS users to people, for a daemon that runs as its own OS user."""

import os
import pwd
import sqlite3

from bridgelog.core.calls import Person
from bridgelog.core.errors import NotFoundError
from bridgelog.identity.people import People


class OsUsers:
    def __init__(self, database: sqlite3.Connection, people: People) -> None:
        self._database = database
        self._people = people

    def all(self) -> dict[int, Person]:
        rows = self._database.execute("SELECT uid, person_id FROM os_users ORDER BY uid").fetchall()
        return {uid: person for uid, person_id in rows if (person := self._people.find(person_id))}

    def person_of(self, uid: int) -> Person | None:
        return self._people.owner if uid == os.geteuid() else self.all().get(uid)

    def allow(self, uid: int, person: Person) -> None:
        self._database.execute(
            "INSERT OR REPLACE INTO os_users (uid, person_id) VALUES (?, ?)", (uid, person.id)
        )

    def deny(self, uid: int) -> None:
        if not self._database.execute("DELETE FROM os_users WHERE uid = ?", (uid,)).rowcount:
            raise NotFoundError(f"The OS user {user_name(uid)} was not allowed.")


def user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


def user_id(name: str) -> int:
    if name.isdecimal() and int(name) < 2**32:
        return int(name)
    try:
        return pwd.getpwnam(name).pw_uid
    except KeyError:
        raise NotFoundError(f"This machine has no OS user named {name[:100]!r}.") from None
