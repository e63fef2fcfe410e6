"""The names that token and OAuth agents cannot have, because they would pass for a local agent."""

import itertools
import sqlite3
import unicodedata
from collections.abc import Iterable

from bridgelog.core.manifest import Manifest
from bridgelog.identity.agents import Agent, Agents
from bridgelog.identity.people import People
from bridgelog.store.database import transaction


def reserved_by(name: str, clis: Iterable[Manifest], agents: Iterable[Agent]) -> str | None:
    """The agent CLI, or the local one of `agents`, whose name differs from `name` only in case or separators."""
    reserved = [each for cli in clis for each in (cli.agent_tool, cli.title)]
    reserved += [agent.name for agent in agents if agent.kind == "local"]
    return next((each for each in reserved if _folded(each) == _folded(name)), None)


def release_cli_identities(database: sqlite3.Connection, people: People, agents: Agents) -> None:
    """Renames each token or OAuth agent that took a CLI's identity before that was reserved.

    The CLI ran as that agent, and so was cut off with it. If the agent is active, both keep its profile and pauses.
    """
    holders = [
        agent
        for agent in agents.visible_to(people.owner)
        if agent.kind != "local" and any(agent.name == cli.agent_tool for cli in agents.clis)
    ]
    for agent in holders:
        names = (f"{agent.name} {number}" for number in itertools.count(2))
        name = next(name for name in names if agents.of(agent.person, name) is None)
        values = {"new": name, "old": agent.name, "id": agent.id}
        with transaction(database):
            rename = "UPDATE agents SET name = :new WHERE id = :id AND name = :old"
            # Another process may have been first.
            if database.execute(rename, values).rowcount and agent.active:
                agents.create(agent.person, agent.name, "local", agent.profile)
                database.execute(
                    "INSERT INTO pauses (agent, agent_name, connection, person_id, since) "
                    "SELECT :new, :new, connection, person_id, since FROM pauses WHERE agent = :old",
                    values,
                )


def _folded(name: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))
