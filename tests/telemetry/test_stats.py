"""`bridgelog stats`, with no daemon."""

import csv
import time
from contextlib import closing

import pytest

from bridgelog.host.home import Home
from bridgelog.telemetry.ledger.observations import Observation
from bridgelog.telemetry.ledger.store import Ledger


@pytest.fixture
def filled(bridge):
    old = time.time() - 200 * 86400
    facts = [
        Observation("codex-cli", "tool", f"t{n}", "hook", "s", old, tool=f"tool{n}", folder="/none/=1+1")
        for n in range(25)
    ]
    facts.append(
        Observation("codex-cli", "request", "r", "log", "s", old, model="acme", output_tokens=2_000_000)
    )
    bridge.home.mkdir(mode=0o700)
    (bridge.home / "config.toml").write_text("[prices.acme]\ninput = 1\noutput = 1")
    with closing(Ledger(Home(bridge.home))) as ledger:
        ledger.add(facts, 1)
    return bridge


def test_no_ledger_is_an_empty_one_also_in_an_agents_shell(bridge):
    [row] = bridge.json("stats", env={"CLAUDECODE": "1"})["rows"]
    assert (row["sessions"], row["tool_calls"], row["cost_usd"]) == (0, 0, None)
    assert not (bridge.home / "ledger.db").exists()


def test_a_wrong_field_lists_the_right_ones(bridge):
    assert "bash_cli" in bridge.run("stats", "--by", "family", code=2).stderr


def test_a_cut_is_never_silent(filled):
    first = filled.json("stats", "--by", "tool", "--limit", 10)
    rest = filled.json("stats", "--by", "tool", "--cursor", first["next"])
    assert (len(first["rows"]), first["truncated"], rest["truncated"]) == (10, True, False)
    assert sorted(row["tool"] for row in first["rows"] + rest["rows"]) == sorted(
        f"tool{n}" for n in range(25)
    )


def test_the_table_shows_old_history_at_the_newest_prices(filled):
    (filled.home / "config.toml").write_text("[prices.acme]\ninput = 1\noutput = 15")
    shown = filled.run("stats")
    assert "$30.00" in shown.stdout
    assert "list prices" in shown.stderr
    assert "outcome is unknown: 25" in shown.stderr


def test_csv_keeps_a_name_from_being_a_formula(filled):
    [row] = csv.DictReader(filled.run("stats", "--by", "project", "--csv").stdout.splitlines())
    assert (row["project"], row["tool_calls"], row["failed"]) == ("'=1+1", "25", "")
