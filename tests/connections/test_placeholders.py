"""A value that replaces a placeholder arrives whole, and changes nothing around it."""

import json
import re
import sqlite3
import subprocess
from contextlib import closing

import pytest
import yaml

from bridgelog.connectors.catalog import Catalog
from bridgelog.connectors.placeholders import fill
from bridgelog.core.calls import CallFailure
from bridgelog.host.home import Home

VALUES = [
    "ann+x@shop.test",
    "o'brien@shop.test",
    "+1 (415) 555-0132",
    "a\\'\"; $(echo b) `echo c` *{d,e} $$\\",
]


@pytest.fixture
def filled(tmp_path):
    registry = Catalog(Home(tmp_path)).registry

    def filled(target, value, **given):
        connector = registry.for_target(target)
        arguments = connector.tools[0].arguments(connection="c", **given)
        return fill(arguments, re.compile("<V>"), lambda _: value, connector.quoting).arguments

    return filled


@pytest.mark.parametrize("value", VALUES)
@pytest.mark.parametrize(
    "command",
    [
        "echo -E <V>",
        "echo -E '<V>'",
        'echo -E "<V>"',
        "echo -E $'<V>'",
        'v=<V>; echo -E "$v"',
        'echo -E "$(echo -E <V>)"',
        "cat <<END\n<V>\nEND",
        "cat <<'END'\n<V>\nEND",
        "bash -c 'echo -E <V>'",
        "env bash -c \"echo -E '<V>'\"",
        'bash <<END\necho -E "<V>"\nEND',
    ],
)
def test_in_a_shell_command(filled, command, value):
    command = filled("ssh://web", value, command=command).command
    assert subprocess.check_output(["bash", "-c", command], text=True) == f"{value}\n"


@pytest.mark.parametrize("value", VALUES)
@pytest.mark.parametrize("sql", ["select <V>", "select '<V>' -- it's", "select substr('x''<V>', 3)"])
def test_in_sql_and_in_a_client_that_a_shell_runs(filled, sql, value):
    client = 'sqlite3() { printf %s "$2"; }; '
    command = filled("ssh://web", value, command=f'{client}sqlite3 db "{sql}"').command
    statements = [
        filled("sqlite:///db", value, sql=sql).sql,
        filled("ssh://web", value, command="sudo sqlite3 db", stdin=sql).stdin,
        filled("kube://shop", value, args=["exec", "db", "--", "sqlite3", "db", sql]).args[-1],
        subprocess.check_output(["bash", "-c", command], text=True),
    ]
    with closing(sqlite3.connect(":memory:")) as database:
        assert [database.execute(each).fetchall() for each in statements] == [[(value,)]] * 4


@pytest.mark.parametrize(
    ("target", "given", "written"),
    [
        ("postgresql://db/a", "'<V>' E'<V>' $$<V>$$", r"'a''\' E'a''\\' $$a'\$$"),
        ("postgresql://db/a", "do $$ begin x := '<V>'; end $$", r"do $$ begin x := 'a''\'; end $$"),
        ("mysql://db/a", '<V> "<V>"', r"""'a''\\' "a'\\" """.strip()),
    ],
)
def test_in_each_kind_of_sql_string(filled, target, given, written):
    assert filled(target, "a'\\", sql=given).sql == written


def test_in_powershell(filled):
    command = filled("winrm://a@win", "a'\u2019$b\"", command="echo <V> '<V>' \"<V>\"").command
    assert command == "echo 'a''\u2019\u2019$b\"' 'a''\u2019\u2019$b\"' \"a'\u2019`$b`\"\""


@pytest.mark.parametrize("value", VALUES)
def test_in_parameters_and_documents(filled, value):
    assert filled("sqlite:///db", value, sql="select ?", params=[["<V>"], 1]).params == [[value], 1]
    assert json.loads(filled("ssh://web", value, command="cat", stdin='{"a": "<V>"}').stdin) == {"a": value}
    manifest = filled("kube://shop", value, args=["apply"], stdin="a: '<V>'\nb: \"<V>\"\n").stdin
    assert yaml.safe_load(manifest) == {"a": value, "b": value}


@pytest.mark.parametrize(
    ("target", "value", "given"),
    [
        ("ssh://web", "ann@shop.test", {"command": "echo $name<V>"}),
        ("ssh://web", "a\nEND\nreboot", {"command": "cat <<END\n<V>\nEND"}),
        ("ssh://web", "a\nreboot", {"command": "true # <V>"}),
        ("ssh://web", "o'brien@shop.test", {"command": "python3 -c \"print('<V>')\""}),
        ("ssh://web", "o'brien@shop.test", {"command": "eval echo <V>"}),
        ("ssh://web", "030/1234567", {"command": "sed -n '/<V>/p' log"}),
        ("postgresql://db/a", "a$$b", {"sql": "select $$<V>$$"}),
        ("postgresql://db/a", "a*/b", {"sql": "select 1 /* <V> */"}),
    ],
)
def test_a_value_that_cannot_be_quoted_is_rejected(filled, target, value, given):
    with pytest.raises(CallFailure, match="<V> cannot be quoted safely"):
        filled(target, value, **given)
