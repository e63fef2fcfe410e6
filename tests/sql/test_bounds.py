"""Bounds on the work and memory that large SQL takes, asserted without a clock."""

import shlex
import subprocess
import sys
import tracemalloc

import pytest

from bridgelog.connectors.sql.classifier.shell_commands import PROGRAMS
from bridgelog.connectors.sql.options import QueryArguments
from bridgelog.core.actions import Effect, most_severe
from bridgelog.gateway.toolset import is_large
from bridgelog.guards.patterns import suggest_pattern
from bridgelog.guards.shell.classifier import ShellClassifier

INSERTS = [f"INSERT INTO items VALUES ({n}, 7);" for n in range(2000)]
SCRIPT = shlex.quote(" ".join(INSERTS))


@pytest.mark.parametrize(
    "command",
    [
        f"psql -c {SCRIPT}",
        f"cd /srv && sudo -u postgres psql -c {SCRIPT} > /dev/null",
        f"mysql -e {SCRIPT}",
        "psql " + " ".join(f"-c {shlex.quote(insert)}" for insert in INSERTS),
    ],
    ids=["psql", "sudo", "mysql", "an option each"],
)
def test_a_script_on_a_command_line_takes_little_memory(command):
    classifier = ShellClassifier(PROGRAMS)
    classifier.classify("sudo psql -c 'SELECT 1'")
    tracemalloc.start()
    try:
        actions = classifier.classify(command)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert most_severe(actions).effect is Effect.WRITE
    assert peak < 15_000_000


def test_a_forbidden_statement_is_found_after_any_number_of_others():
    options = " ".join(f"-c {shlex.quote(each)}" for each in [*INSERTS, "DROP DATABASE shop"])
    assert most_severe(ShellClassifier(PROGRAMS).classify(f"psql {options}")).effect is Effect.FORBIDDEN


def test_no_grant_is_offered_that_is_too_long_to_be_given():
    [short] = ShellClassifier(PROGRAMS).classify(f"psql -c {shlex.quote(INSERTS[0])}")
    assert suggest_pattern(short)
    assert not any(map(suggest_pattern, ShellClassifier(PROGRAMS).classify(f"psql -c {SCRIPT}")))


def test_sqlglot_is_not_loaded_until_a_query_names_a_secret():
    check = "import sys, bridgelog.connectors.sql.query; assert 'sqlglot' not in sys.modules"
    subprocess.run([sys.executable, "-c", check], check=True)


@pytest.mark.parametrize(
    ("command", "is_slow"),
    [
        ("f0() { ls; }; f1() { f0; f0; }; f1", True),
        ("function f { ls; }; f", True),
        ("for a in 1 2; do ls; done", True),
        ("ls {1..1000}", True),
        ('a=ls; a="$a; $a"; eval "$a"', True),
        ("ps aux | awk '$3 > 50 {print $2, $11}'", False),
        ("SELECT now() FROM t WHERE id=$1 AND n=$2", False),
    ],
)
def test_a_short_command_that_can_expand_is_classified_in_a_thread(command, is_slow):
    assert is_large(QueryArguments(connection="db", sql=command)) == is_slow
