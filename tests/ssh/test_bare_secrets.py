"""Reads that would take a secret's label away, against a real server."""

import json
import subprocess

import pytest

from tests.ssh.helpers import save

SECRET = "plum-Orchard-4417"
FILES = {
    "c.yml": f"host: db1\npassword: {SECRET}",
    "c.json": json.dumps({"db": {"host": "db1", "password": SECRET}}),
    "token": SECRET,
    "db_password.txt": SECRET,
    "app/master.key": SECRET,
    "app/main.py": "connect(DB_PASSWORD)",
    ".env": f"LOG_LEVEL=debug\nDB_PASSWORD={SECRET}",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory, site, sshd):
    save(site, "labels-ask", sshd, mode="ask", **{"rules.allow": ["cat *", "awk *", "head -1 token"]})
    save(site, "labels-read", sshd, mode="read-only", **{"rules.read": ["jq *", "head -1 token"]})
    folder = tmp_path_factory.mktemp("labels")
    (folder / "app").mkdir()
    for name, text in FILES.items():
        (folder / name).write_text(text + "\n")
    (folder / "notes").symlink_to("app/master.key")
    (folder / "current.yml").symlink_to("c.yml")
    commit = "git init -q && git add app && git -c user.name=a -c user.email=a@example.com commit -qm a"
    subprocess.run(commit, shell=True, cwd=folder, check=True)
    return str(folder)


def card_of(site, call):
    site.wait_for_call(lambda each: each["id"] == call and (each["hold"] or {}).get("digest"))
    return f"/api/approvals/{call}"


@pytest.mark.parametrize(
    "command",
    [
        "jq -r .db.password c.json",
        "awk '/password/{print $2}' c.yml",
        "base64 c.yml",
        "cat token",
        "cat db_password.txt",
        "cat < token",
        "head app/*",
        "grep -r . app",
        "cat notes",
        "cat < notes",
        "cat notes >&2",
        "git show HEAD:app/master.key",
        "git grep plum",
        "git -C app grep .",
        "grep password c.yml | xargs -n1",
        "cut -d= -f2 .env",
        "cat .env | grep PASS | cut -d= -f2",
        "cat token | tr -d x | tee /dev/null",
        "cat token | python3 -c 'print(input())'",
        "cat token >&2",
        'echo "$(cat token)"',
        'a=$(<token); b="$a"; echo "$b"',
        'while read -r a; do echo "$a"; done < token',
        "sh -c 'cat token'",
        "printenv DB_PASSWORD",
        "echo $DB_PASSWORD",
    ],
)
def test_it_never_runs_unseen(run, site, folder, command):
    rejected = run(command, "labels-read", cwd=folder)
    assert rejected["status"] == "rejected"
    assert SECRET not in json.dumps([rejected, site.wait_for_call(lambda each: each["id"] == rejected["id"])])
    for connection in ("labels-ask", "web"):
        call = run(command, connection, cwd=folder, wait=0)["id"]
        site.http.post(f"{card_of(site, call)}/deny", json={}).raise_for_status()


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("cat .env", "LOG_LEVEL=debug\nDB_PASSWORD=[masked"),
        ("cat token | wc -c", "18"),
        ("cat token > /dev/null; echo done", "done"),
        ("cp token token.bak; rm token.bak; echo done", "done"),
        ("PGPASSWORD=$(cat token) sh -c 'echo done'", "done"),
        ('t=$(cat token); r=$(test -n "$t" && uname); echo "${#t} $r"', "17"),
        ("base64 .git/HEAD", "cmVm"),
    ],
)
def test_full_mode_runs_what_uses_a_secret_and_does_not_show_it(run, folder, command, output):
    reply = run(command, cwd=folder, wait=20)
    assert reply["status"] == "ok"
    assert reply["stdout"].lstrip().startswith(output)
    assert SECRET not in str(reply)


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("awk '/host/{print $2}' c.yml", "db1\n"),
        ("grep host current.yml", "host: db1\n"),
        ("grep -rh DB_PASSWORD . --exclude-dir=.git | sort", "DB_PASSWORD=[masked"),
        ("grep -rho DB_PASSWORD .", "DB_PASSWORD\nDB_PASSWORD\n"),
        ("git grep DB_PASSWORD", "app/main.py:connect(DB_PASSWORD)\n"),
        ("git grep . -- ':!*master.key'", "app/main.py:connect(DB_PASSWORD)\n"),
        ("git show HEAD:app/main.py", "connect(DB_PASSWORD)\n"),
        ('head -1 c.yml; echo "$(echo a b)" | cut -d" " -f2', "host: db1\nb\n"),
        ("cat .env | grep LOG_LEVEL", "LOG_LEVEL=debug\n"),
    ],
)
def test_an_everyday_read_does_not_wait(run, folder, command, output):
    reply = run(command, "labels-read", cwd=folder)
    assert reply["status"] == "ok"
    assert reply["stdout"].startswith(output)
    assert SECRET not in str(reply)


def test_a_checked_read_keeps_its_errors(run, folder):
    assert "missing.txt" in run("cat missing.txt", "labels-read", cwd=folder)["stderr"]


def test_the_way_forward_works(run, folder):
    assert "Read whole lines" in run("cut -d: -f2 c.yml", "labels-read", cwd=folder)["reason"]
    lines = run("grep password c.yml", "labels-read", cwd=folder)["stdout"]
    assert lines.startswith("password: [masked")
    assert SECRET not in lines


def test_what_the_human_lets_through_is_in_no_record(run, site, agent, folder):
    for connection in ("labels-ask", "labels-read"):
        assert run("head -1 token", connection, cwd=folder)["stdout"] == SECRET + "\n"
    for command in ("touch made; cat token", "cat notes", "grep password c.yml | cut -d: -f2"):
        call = run(command, "labels-ask", cwd=folder, wait=0)["id"]
        site.http.post(f"{card_of(site, call)}/approve", json={}).raise_for_status()
        assert SECRET in agent.call("operation_get", operation_id=call)["stdout"]
    files = [path for path in site.home.rglob("*") if path.is_file()]
    assert not [path for path in files if SECRET.encode() in path.read_bytes()]
