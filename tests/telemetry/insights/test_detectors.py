"""Each detector finds its planted case among healthy sessions, and nothing in those."""

import pytest

from bridgelog.agents.registry import manifests
from bridgelog.host.home import Home
from bridgelog.telemetry.insights import findings
from bridgelog.telemetry.insights.live import going_on
from bridgelog.telemetry.queries.read_only import reading
from bridgelog.telemetry.queries.scope import Scope
from tests.telemetry.insights.scripts import START, Script, record

HELD = {"connection": "web", "approved_rule": "shell.unknown-command"}


def healthy():
    return [
        Script("test-fix-test", price=0.2).repeat(
            12,
            lambda s: s.event("skill", skill="tdd").shell("pytest", "t", ok=False).call("Edit", edits=True),
        ),
        Script("installs")
        .repeat(4, lambda s: s.shell("app", "run", ok=False).shell("pip"))
        .shell("app", times=20),
        Script("polling").call("Poll", "status", times=25),
        Script("waiting").repeat(6, lambda s: s.shell("curl", "up", ok=False).shell("sleep", "5")),
        Script("research", price=0.3).call("Read", times=40).shell("grep", ok=False, times=10),
        Script("on-call").mcp("bridgelog", times=15, seconds=20, connection="db", approved_rule="sql.write"),
    ]


def flounder(script):
    name = str(len(script.seen))
    script.event("subagent", subagent=name, subagent_type="tester")
    for tool in "ABC":
        script.call(tool + name, ok=False, subagent=name)


PLANTED = [
    ("loop", "make", lambda s: s.repeat(5, lambda s: s.shell("make", "all", ok=False).call("Read"))),
    ("no_progress", "", lambda s: s.call("Read", "same", times=60)),
    ("failing_family", "docker", lambda s: s.shell("docker", ok=False, times=12).shell("docker", times=4)),
    ("shell_instead_of_tool", "cat, grep", lambda s: s.shell("cat", times=45)),
    ("round_the_bridge", "ssh", lambda s: s.shell("ssh", remote=True, times=3)),
    (
        "failing_subagent",
        "x",
        lambda s: s.call("Agent", ok=False, times=3, tool_type="agent", subagent_type="x"),
    ),
    ("failing_subagent", "tester", lambda s: s.repeat(3, flounder)),
    (
        "unhelpful_skill",
        "deploy",
        lambda s: s.repeat(9, lambda s: s.event("skill", skill="deploy").event("prompt")),
    ),
    ("dominant_server", "browser", lambda s: s.mcp("browser", times=12, seconds=90)),
    ("always_approved", "web", lambda s: s.mcp("bridgelog", times=5, **HELD)),
]


def found(folder, *scripts, **scope):
    record(home := Home(folder), *scripts)
    with reading(home) as database:
        return findings(database, Scope(**scope), clis=manifests())["findings"]


def test_healthy_sessions_have_no_findings(tmp_path):
    assert found(tmp_path, *healthy()) == []


@pytest.mark.parametrize(("kind", "subject", "plant"), PLANTED, ids=[each[0] for each in PLANTED])
def test_a_planted_case_is_the_only_finding(tmp_path, kind, subject, plant):
    [finding] = found(tmp_path, *healthy(), plant(Script("planted")))
    assert (finding["kind"], finding["subject"]) == (kind, subject)
    assert "planted" in [each["session"] for each in finding["sessions"]]
    assert finding["seconds"] > 0


def test_one_denial_shows_that_the_human_does_not_always_approve(tmp_path):
    script = (
        Script("s").mcp("bridgelog", times=9, **HELD).mcp("bridgelog", connection="web", outcome="denied")
    )
    assert found(tmp_path, script) == []


def test_the_most_at_stake_comes_first_and_a_member_sees_only_their_own(tmp_path):
    record(Home(tmp_path), Script("theirs").shell("helm", "x", ok=False, times=4, seconds=60), person=2)
    ranked = found(tmp_path, Script("mine").shell("make", "x", ok=False, times=5))
    assert [each["subject"] for each in ranked] == ["helm", "make"]
    assert [each["subject"] for each in found(tmp_path, person=1)] == ["make"]


def test_a_long_loop_keeps_its_notice_so_that_it_stays_dismissed(tmp_path):
    script, ids = Script("stuck"), set()
    for times in (160, 5):
        record(home := Home(tmp_path), script.shell("make", "x", ok=False, times=times))
        with reading(home) as database:
            ids |= {each["id"] for each in going_on(database, script.at) if each["kind"] == "loop"}
    assert len(ids) == 1


def test_only_trouble_that_is_going_on_is_live(tmp_path):
    def looping(name, **options):
        return Script(name, **options).shell("make", "x", ok=False, times=5)

    record(
        home := Home(tmp_path),
        looping("looping"),
        looping("imported", source="transcript"),
        looping("old", at=START - 3600),
        looping("mended").call("Edit", edits=True),
        looping("ended").event("session_end"),
        Script("spending", price=0.2).call("Read", "same", times=12),
        *(
            Script(name, START - 400, source).repeat(301, lambda s: s.event("request", cost_usd=0.1))
            for name, source in (("runaway", "log"), ("not-joined-yet", "span"))
        ),
    )
    with reading(home) as database:
        live = {each["session"]: each["kind"] for each in going_on(database, START + 60)}
    assert live == {"looping": "loop", "spending": "no_progress", "runaway": "no_progress"}
