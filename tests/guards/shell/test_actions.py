"""What rules get to match, and the arguments beside the command's text."""

import pytest

from bridgelog.core.actions import Action, Effect
from bridgelog.guards.shell import catalog
from bridgelog.guards.shell.analysers import ANALYSERS
from bridgelog.guards.shell.classifier import ShellClassifier
from bridgelog.guards.shell.credentials import is_credential_path
from bridgelog.guards.shell.limits import MAX_CHARACTERS
from bridgelog.guards.shell.wrappers import RUNNERS
from tests.guards.shell.corpus import verdict

RESTART = ("systemctl", "restart", "app")


def writes(command, **arguments):
    return [
        action.words for action in ShellClassifier().classify(command, **arguments) if action.effect != "read"
    ]


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("sudo systemctl restart app", [RESTART]),
        ("timeout 5 /usr/bin/systemctl restart 'app'", [RESTART]),
        ("bash -c 'systemctl restart app 2>&1'", [RESTART]),
        ("./systemctl restart app", [("./systemctl", "restart", "app")]),
        ("docker exec c systemctl restart app", [("docker", "exec", "c", *RESTART)]),
        ("docker exec c sh -c 'ls > f'", [("docker", "exec", "c", ">", "f")]),
        ("LD_PRELOAD=x systemctl restart app", [("LD_PRELOAD=x",), RESTART]),
        ("systemctl restart app > /etc/x", [(">", "/etc/x"), RESTART]),
        ("systemctl restart app; rm -rf x", [RESTART, ("rm", "-rf", "x")]),
        ("for s in app db; do systemctl restart $s; done", [RESTART, ("systemctl", "restart", "db")]),
        ("systemctl restart $s *.service", [("systemctl", "restart", None, None)]),
        ("echo app | xargs systemctl restart", [("systemctl", "restart", None)]),
        ("xargs systemctl restart app < units", [(*RESTART, None)]),
        ("find /srv -exec rm {} +", [("rm", None)]),
        ("/opt/bin/health.sh --quick", [("/opt/bin/health.sh", "--quick")]),
        ("/opt/bin/health.sh --from=.env", [("/opt/bin/health.sh", "--from=.env"), ("<", ".env")]),
        ("python3 manage.py check", [("python3", "manage.py", "check")]),
        ("cat f | python3", [()]),
        ("cat f | sh", [()]),
        ("cat f | psql app", [()]),
        ("echo 'a", [()]),
        ("$program restart", [()]),
    ],
)
def test_words_say_what_runs(command, expected):
    assert writes(command) == expected


@pytest.mark.parametrize(
    ("command", "alias"),
    [
        ("./systemctl restart app", RESTART),
        ("docker exec c systemctl restart app", RESTART),
        ("sudo -u root nice systemctl restart app", ("sudo", *RESTART)),
        ("nice systemctl restart app", ("nice", *RESTART)),
        ("cd /etc; echo > hosts", (">", "/etc/hosts")),
    ],
)
def test_aliases_give_deny_rules_the_other_spellings(command, alias):
    assert alias in verdict(command).aliases


def test_the_sudo_argument_is_seen_as_the_word_would_be():
    found = verdict("uptime", sudo=True)
    assert (found.effect, found.words, found.aliases) == ("read", ("uptime",), (("sudo", "uptime"),))


@pytest.mark.parametrize(
    ("command", "arguments", "effect"),
    [
        ("bash -s", {"stdin": "df -h\nuptime\n"}, "read"),
        ("sudo sh", {"stdin": "df -h\nrm x\n"}, "write"),
        ("cd /tmp && bash", {"stdin": "rm -rf /"}, "forbidden"),
        ("read a; sh", {"stdin": "echo '\nrm x\n'"}, "write"),
        ("bash", {}, "write"),
        ("grep x", {"stdin": "rm -rf /"}, "read"),
        ("xargs cat", {"stdin": "/etc/shadow"}, "write"),
        ("rm -rf *", {"cwd": "/"}, "forbidden"),
        ("rm -rf *", {"cwd": "/srv/cache"}, "write"),
        ("cat work", {"cwd": "~/.ssh"}, "write"),
        ("ls", {"cwd": "~/.ssh"}, "read"),
        ("df -h\r\nuptime\r\n", {}, "read"),
        ("", {}, "read"),
        ("ls \0; ls", {}, "write"),
        ("ls \ud805", {}, "write"),
    ],
)
def test_input_and_folder_count(command, arguments, effect):
    assert verdict(command, **arguments).effect == effect


@pytest.mark.parametrize(
    ("command", "argv", "stdin"),
    [
        ("psql -c 'select 1'", ("psql", "-c", "select 1"), ""),
        ("sudo -u postgres /usr/bin/psql $db <<< 'select 1'", ("psql", None), "select 1\n"),
        ("psql <<'E'\nselect $1\nE", ("psql",), "select $1\n"),
        ("psql <<E\nselect $x\nE", ("psql",), None),
        ("echo 'select 1' | docker exec -i db psql", ("psql",), "select 1\n"),
        ("cat f | psql", ("psql",), None),
        ("psql < f", ("psql",), None),
    ],
)
def test_a_delegate_gets_the_argv_and_the_input(command, argv, stdin):
    seen = []

    def delegate(words, text):
        seen.append((tuple(words), text))
        return [Action(Effect.READ, "sql.select", "It selects.")]

    actions = ShellClassifier({"psql": delegate}).classify(command)
    assert seen == [(argv, stdin)]
    assert actions[-1].rule == "sql.select"


def test_a_delegate_does_not_vouch_for_a_program_in_another_folder():
    classifier = ShellClassifier(
        {"psql": lambda words, text: [Action(Effect.READ, "sql.select", "It selects.")]}
    )
    assert [action.rule for action in classifier.classify("./psql")] == ["shell.unknown-command"]


@pytest.mark.parametrize(
    ("words", "stdin", "effect"),
    [
        (["echo", "; rm x", "$(rm x)"], "", "read"),
        (["sh", "-c", "ls; rm x"], "", "write"),
        (["sh"], "ls", "read"),
        (["sh"], None, "write"),
        (["find", ".", None], "", "write"),
        (["rm", "-rf", "/"], "", "forbidden"),
        ([], "", "write"),
    ],
)
def test_an_argv_is_judged_without_a_shell(words, stdin, effect):
    assert ShellClassifier().classify_words(words, stdin=stdin)[-1].effect == effect


@pytest.mark.parametrize(
    "command",
    [
        "echo " + "a" * MAX_CHARACTERS,
        "echo " + "$(echo " * 500 + ")" * 500,
        "nice " * 500 + "ls",
        "echo " + "{a,b}" * 40,
        "a=aaaaaaaa; " + "a=$a$a; " * 60,
        "ls;" * 30_000,
        "ls " + "<a " * 1000,
    ],
    ids=["size", "nesting", "wrappers", "braces", "doubling", "steps", "redirections"],
)
def test_past_a_limit_it_is_a_write_and_the_forbidden_is_still_found(command):
    found = verdict(command)
    assert (found.effect, found.rule, found.words) == ("write", "shell.too-complex", ())
    assert verdict(command + "\nrm -rf /").effect == "forbidden"


def test_a_long_script_is_within_the_limits():
    assert verdict("df -h /var | sort -k5 -n | tail -3 2>/dev/null\n" * 1000).effect == "read"


@pytest.mark.parametrize(
    "path",
    [
        "~/.ssh",
        "/root/.ssh/work",
        ".env",
        "a/.env.local",
        "/etc//shadow-",
        "tls.KEY",
        "/proc/1/environ",
        "id_*",
    ],
)
def test_credential_paths(path):
    assert is_credential_path(path)


@pytest.mark.parametrize(
    "path",
    [
        "~/.ssh/id_rsa.pub",
        ".env.example",
        "/etc/passwd",
        "/var/log/*.log",
        "cert.pem",
        "environment.rb",
        "",
    ],
)
def test_ordinary_paths(path):
    assert not is_credential_path(path)


def test_every_entry_of_the_catalog_is_well_formed():
    pending = [catalog.find_program(name) for name in catalog.tables()]
    assert len(pending) > 500
    for program in pending:
        assert program.opens in ("nothing", "files", "contents")
        assert program.prints in (
            "anything",
            "nothing",
            "ids",
            "paths",
            "listing",
            "input",
            "lines",
            "fields",
        )
        assert program.analyser in ("", *ANALYSERS)
        assert program.runner in ("", *RUNNERS)
        assert all(option.startswith("-") for option in program.flags | program.values | program.writes)
        pending += [*program.subcommands.values(), *program.forms]


@pytest.mark.parametrize(
    ("command", "why"),
    [
        ("sudo rm -rf x", "`rm` deletes files."),
        ("find . -delete", "`find -delete` deletes files."),
        ("sed -i s/a/b/ f", "`sed -i` edits files in place."),
        ("tee f", "`tee` writes to a file."),
        ("kill -9 1", "`kill` signals processes, which usually ends them."),
        ("systemctl restart app", "`systemctl restart` stops a service and starts it again."),
        ("docker volume rm v", "`docker volume rm` deletes volumes and their data."),
        ("mkfifo p", "`mkfifo` can change something."),
    ],
)
def test_the_reason_says_what_a_writer_does(command, why):
    assert verdict(command).why == why
