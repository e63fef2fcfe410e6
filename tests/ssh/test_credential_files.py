"""A credential file that a command reaches by wildcard or recursion, on a real server."""

import re
import subprocess

import pytest

from bridgelog.guards.shell.classifier import ShellClassifier
from bridgelog.guards.shell.credentials import candidate_pattern, is_credential_path
from tests.api.phone.test_channel import paired
from tests.ssh.helpers import save

SECRET = "9f2c7be41d0a4c55"
FILES = {
    "app/master.key": SECRET,
    "app/app.conf": "timeout = 30",
    "app/.env": f"LOG_LEVEL=debug\nSTRIPE={SECRET}\nDB_PASSWORD=a{SECRET}\nREAD_TIMEOUT=5",
    "app/main.py": "connect(DB_PASSWORD)",
    "logs/a.log": "started",
    "logs/cert.pem": "public",
    "linked/a.log": "started",
    "deep/it's here/db_password.txt": SECRET,
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory, site, sshd):
    save(site, "reading", sshd, mode="read-only")
    save(site, "holding", sshd, mode="ask", **{"rules.allow": ["touch *"]})
    folder = tmp_path_factory.mktemp("files")
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text + "\n")
    (folder / "linked/b.log").symlink_to("../app/master.key")
    return folder


@pytest.mark.parametrize(
    ("command", "file"),
    [
        ("grep -r . app", "app/master.key"),
        ("head app/*", "app/master.key"),
        ("cd app && cat *", "app/master.key"),
        ("find app -type f -exec cat {} +", "app/master.key"),
        ("find deep -type f -print0 | xargs -0 cat", "db_password.txt"),
        ('for f in app/*; do cat "$f"; done', "app/master.key"),
        ('for f in app/*; do cat < "$f"; done', "app/master.key"),
        ("diff -rN app logs", "app/master.key"),
        ("diff app logs -N", "app/master.key"),
        ("git diff --no-index logs app", "app/master.key"),
        ("find . -path '*/app/*' -type f -exec cat {} +", "app/master.key"),
        ("find app -name '*.log' -o -type f -exec cat {} +", "app/master.key"),
        ("tail linked/*.log", "app/master.key"),
        ("grep -R 9f linked", "app/master.key"),
        ("rg . deep", "db_password.txt"),
        ("grep -rv x deep", "db_password.txt"),
        ("grep -r STRIPE", "app/.env"),
        ("grep -r -A2 LOG_LEVEL app", "app/.env"),
        ("grep -rc '^STRIPE=9' app", "app/.env"),
        ("grep -rc '^STRIPE=0' app", "app/.env"),
        ("grep STRIPE app/.env", "app/.env"),
        ("grep . app/.env", "app/.env"),
        ("grep -v x app/.env", "app/.env"),
        ("grep -A5 LOG_LEVEL app/.env", "app/.env"),
        ("grep -o LOG_LEVEL app/.env", "app/.env"),
        ("grep -c '^DB_PASSWORD=a' app/.env", "app/.env"),
    ],
)
def test_reaching_one_is_rejected_by_name(run, folder, command, file):
    reply = run(command, "reading", cwd=str(folder))
    assert reply["status"] == "rejected"
    assert file in reply["reason"]
    assert SECRET not in str(reply)


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("cat logs/*.log -", "started\ninput"),
        ("cat logs/* -", "started\npublic\ninput"),
        ("grep -rh timeout .", "timeout = 30\n"),
        ("grep -rhi timeout app | sort", "READ_TIMEOUT=5\ntimeout = 30\n"),
        ("grep -rl DB_PASSWORD app | sort", "app/.env\napp/main.py\n"),
        ("grep -rh . app --include=*.conf", "timeout = 30\n"),
        ("grep -rh = app --exclude=.env", "timeout = 30\n"),
        ("grep -rh . linked", "started\n"),
        ("find . -name '*.conf' -exec cat {} +", "timeout = 30\n"),
        ("find app -type f ! -name '*.key' ! -name .env ! -name '*.py' -exec cat {} +", "timeout = 30\n"),
        ("grep LOG_LEVEL app/.env", "LOG_LEVEL=debug\n"),
        ("grep -E '^(LOG_LEVEL|PORT)=' app/.env", "LOG_LEVEL=debug\n"),
    ],
)
def test_a_command_that_shows_no_secret_runs(run, folder, command, output):
    reply = run(command, "reading", cwd=str(folder), stdin="input")
    assert (reply["status"], reply["stdout"], reply["stderr"]) == ("ok", output, "")


def test_the_advice_in_a_rejection_works(run, folder):
    reason = run("grep -r . app", "reading", cwd=str(folder))["reason"]
    options = re.search("`(--exclude.*?)`", reason)[1]
    assert run(f"grep -r . app {options}", "reading", cwd=str(folder))["status"] == "ok"


@pytest.mark.parametrize("command", ["cat app/*", "touch made; cat app/*"])
def test_nothing_runs_until_the_human_approves(run, site, agent, folder, command):
    call = run(command, "holding", cwd=str(folder), wait=0)["id"]
    site.wait_for_call(lambda each: each["id"] == call and (each["hold"] or {}).get("digest"))
    assert "app/master.key" in site.http.get(f"/api/approvals/{call}").text
    assert not (folder / "made").exists()
    site.http.post(f"/api/approvals/{call}/approve", json={}).raise_for_status()
    reply = agent.call("operation_get", operation_id=call)
    assert (reply["status"], reply["stdout"].count("timeout = 30")) == ("ok", 1)


@pytest.mark.parametrize("command", ["mkdir other; cat app/*", "cat app/* > copy"])
def test_a_write_names_them_on_its_first_card_and_needs_no_second(run, site, agent, folder, command):
    call = run(command, "holding", cwd=str(folder), wait=0)["id"]
    assert "app/master.key" in str(site.http.get(f"/api/approvals/{call}").json()["reasons"])
    site.http.post(f"/api/approvals/{call}/approve", json={}).raise_for_status()
    assert agent.call("operation_get", operation_id=call)["status"] == "ok"


def test_one_that_appears_while_the_card_waits_gets_a_new_card(run, site, agent, folder, tmp_path):
    call = run("mkdir made; cat ./*", "holding", cwd=str(tmp_path), wait=0)["id"]
    first = site.http.get(f"/api/approvals/{call}").json()["digest"]
    (tmp_path / "master.key").write_text(SECRET)
    site.http.post(f"/api/approvals/{call}/approve", json={}).raise_for_status()
    site.wait_for_call(
        lambda each: each["id"] == call and (each["hold"] or {}).get("digest") not in (None, first)
    )
    assert "master.key" in site.http.get(f"/api/approvals/{call}").text
    assert agent.call("operation_cancel", operation_id=call)["status"] != "ok"
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("command", ["cp master.key a.conf", "mv master.key a.conf", "cat m* > a.conf"])
def test_the_undo_of_a_copy_of_one_shows_it_only_on_the_card(run, site, agent, folder, tmp_path, command):
    def approve(call):
        card = site.http.get(f"/api/approvals/{call}").text
        on_phone = paired(site.http).ask("GET", f"approvals/{call}")[1]
        site.http.post(f"/api/approvals/{call}/approve", json={}).raise_for_status()
        reply = agent.call("operation_get", operation_id=call)
        assert reply["status"] == "ok"
        assert "walnut" not in str([on_phone, reply, site.http.get(f"/api/changes/{call}").text])
        return card

    (tmp_path / "master.key").write_text("walnut meadow\n")
    (tmp_path / "a.conf").write_text("timeout = 30\n")
    approve(change := run(command, "holding", cwd=str(tmp_path), wait=0)["id"])
    assert "walnut" in approve(agent.call("change_undo", change_id=change, wait=0)["id"])
    assert (tmp_path / "a.conf").read_text() == "timeout = 30\n"


def test_sudo_is_checked_as_root(run, site, password_sshd):
    password_sshd.add_to(site, "elevating", user="trusted")
    site.run("edit", "elevating", "--mode", "read-only")
    (folder := password_sshd.home / "closed").mkdir(mode=0o700)
    (folder / "a.conf").write_text("timeout = 30\n")
    (folder / "master.key").write_text(SECRET)
    for prefix, sudo in (("", True), ("sudo ", False)):
        assert "closed/master.key" in run(f"{prefix}grep -r . closed", "elevating", sudo=sudo)["reason"]
        assert run(f"{prefix}grep -rh timeout closed", "elevating", sudo=sudo)["stdout"] == "timeout = 30\n"


@pytest.mark.parametrize(
    ("command", "effect"),
    [("grep -r . /app", "write"), ("grep LOG_LEVEL .env", "write"), ("grep -r timeout /app", "read")],
)
def test_in_a_container_only_a_narrow_search_is_a_read(command, effect):
    shell = ShellClassifier()
    assert shell.classify(f"docker exec web {command}")[-1].effect == effect
    assert shell.classify_words(command.split(), stdin="")[-1].effect == effect


def test_the_servers_filter_lets_every_kind_of_credential_through():
    names = "token API_KEY pin db.password db_password.txt.bak .env.local a.key~ .aws/a config/database.yml id_rsa"
    paths = "".join(f"/srv/{name}\n" for name in names.split())
    assert all(map(is_credential_path, paths.split()))
    text = paths + "/var/log/auth.log\n/srv/token.py\n"
    assert subprocess.check_output(["grep", "-iE", candidate_pattern()], input=text, text=True) == paths
