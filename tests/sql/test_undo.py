"""Undoing UPDATE, DELETE and INSERT."""

import os
import random

import pytest

from tests.sql.random_schemas import Schema, dump

SEEDS = range(int(os.environ.get("UNDO_SEEDS", "3")))


@pytest.fixture
def record(site):
    return lambda reply: site.http.get(f"/api/changes/{reply['id']}").json()


@pytest.fixture
def undo(agent, record):
    def undo(reply, expect="ok"):
        assert reply["undo"] is True, record(reply)["undo_reason"]
        undone = agent.call("change_undo", change_id=reply["id"])
        assert undone["status"] == expect, undone
        return undone

    return undo


@pytest.fixture
def tables(databases, engine):
    """Runs statements that make tables and views, and drops those afterwards."""
    database, made = databases[engine], []

    def make(*statements):
        for statement in statements:
            database.sql(statement)
            if statement.startswith(("CREATE TABLE", "CREATE VIEW")):
                made.append(" ".join(statement.split()[1:3]))
        return database

    yield make
    for each in reversed(made):
        database.sql(f"DROP {each.replace(' ', ' IF EXISTS ')}{' CASCADE' * (engine == 'postgres')}")


def enforcing(engine, sql):
    return f"PRAGMA foreign_keys = ON; {sql}" if engine == "sqlite" else sql


@pytest.mark.parametrize("seed", SEEDS)
def test_after_an_undo_a_dump_equals_the_one_before(engine, tables, query, undo, seed):
    schema = Schema(engine, random.Random(seed), "r")
    database, names = tables(*schema.statements), [table.name for table in schema.tables]
    before = dump(engine, database, names)
    for _ in range(6):
        sql = "; ".join(schema.write() for _ in range(schema.random.choice([1, 1, 2])))
        print(*schema.statements[::2], sql, sep="\n")
        reply = query(enforcing(engine, sql))
        assert dump(engine, database, names) != before
        undo(reply)
        assert dump(engine, database, names) == before
