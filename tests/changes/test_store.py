"""The limits and the expiry of change records and undo data."""

import asyncio
from contextlib import closing

import pytest

from bridgelog.config.model import Config
from bridgelog.core.calls import Call, Person, Project, Session, Status
from bridgelog.core.changes import Change
from bridgelog.host.home import Home
from bridgelog.records import changes
from bridgelog.records.retention import DAY

START = 1_800_000_000


class Store(changes.ChangeStore):
    def __init__(self, folder):
        super().__init__(Home(folder), Config, lambda: self.now)
        self.folder, self.now, self.key = folder, START, bytes(32)

    def write(self, size=1):
        session = Session(
            "s", "a", "a", Project(self.folder, self.folder), self.folder, "a", Person(1, "o"), None
        )
        call = Call(session, "db_query", started_at=self.now, connection="db", status=Status.OK)
        call.change = Change({"summary": "Updates"}, ran=True)
        self.add(call)
        with closing(self.start_undo_data(call.id)) as writer:
            writer.append("old", bytes(size))
            offset = writer.append_manifest({})
        asyncio.run(self.keep_undo_data(call.id, writer.size, offset))
        self.now += 1
        return call.id

    def state(self, change_id):
        found = self.find(change_id)
        return found and found.shown["undo"], (self.folder / "undo" / change_id).exists()


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path)) as store:
        yield store


def test_undo_data_expires_after_a_week_and_its_record_after_a_month(store):
    change = store.write()
    assert store.next_expiry() == START + 7 * DAY
    store.now = START + 7 * DAY + 1
    assert store.state(change) == ("expired", True)
    assert not asyncio.run(store.claim_undo(change, "undo"))
    list(store.expire())
    assert (store.state(change), store.next_expiry()) == (("expired", False), START + 30 * DAY)
    store.now = START + 30 * DAY + 1
    list(store.expire())
    assert (store.state(change), store.next_expiry()) == ((None, False), None)


def test_the_oldest_undo_data_makes_room_but_a_running_undo_still_reads_it(store, monkeypatch):
    monkeypatch.setattr(changes, "UNDO_BYTES_IN_ALL", 2500)
    first, second = store.write(1000), store.write(1000)
    with closing(asyncio.run(store.read_undo_data(store.find(first)))) as data:
        third = store.write(1000)
        assert list(data.read("old")) == [bytes(1000)]
    assert list(map(store.state, (first, second, third))) == [("expired", False)] + [("available", True)] * 2
