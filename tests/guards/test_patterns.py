import pytest

from bridgelog.cli.approval_card import visible
from bridgelog.config.model import Config, Connection
from bridgelog.core.actions import Action, Effect
from bridgelog.guards.guard import judge
from bridgelog.guards.patterns import catches, suggest_pattern
from bridgelog.guards.shell.classifier import ShellClassifier

OFFERS = {
    "rm /srv/app/old.log": "rm /srv/app/*",
    "rm /home/me/.cache/old": "rm /home/me/.cache/*",
    "rm /srv/app/.lock": "rm /srv/app/.lock",
    "rm -rf /var/lib/app": "rm -rf /var/lib/app",
    "chown -R me /var/lib/app": "chown -R me /var/lib/app",
    "deploy /opt/app/staging": "deploy /opt/app/staging",
    "git push origin a/b/c/d": "git push origin a/b/c/d",
    "cat /srv/app/id_rsa": "cat /srv/app/id_rsa",
    "curl -X POST http://web/reload": "curl -X POST http://web/reload",
}


@pytest.mark.parametrize(("command", "pattern"), OFFERS.items())
def test_the_pattern_offered(command, pattern):
    assert [suggest_pattern(action) for action in ShellClassifier().classify(command)] == [pattern]


@pytest.mark.parametrize(
    ("pattern", "command"),
    [("rm -rf /srv", "rm --recursive --force /srv"), ("git push --force", "git push -f")],
)
def test_a_deny_rule_catches_either_spelling_of_a_common_flag(pattern, command):
    assert catches(pattern, *ShellClassifier().classify(command))


@pytest.mark.parametrize(
    ("rule", "command", "decision"),
    [
        ("cat /hr/pay", "cat < /hr/pay", "reject"),
        ("cat /hr/pay", "cd /hr && <./pay sudo timeout 5 cat -n", "reject"),
        ("cat /hr/pay", "{ date; cat; } < /hr/pay", "reject"),
        ("cat /hr/pay", "sh -c cat < /hr/pay", "reject"),
        ("cat /hr/pay", "exec < /hr/pay; cat", "reject"),
        ("cat /hr/pay", "exec 3< /hr/pay; cat <&3", "reject"),
        ("cat /hr/pay", 'echo "$(</hr/pay)"', "reject"),
        ("cat /hr/pay", 'cat < "$file"', "ask"),
        ("cat /hr/pay", "cat < /hr/rota", "allow"),
        ("cat /hr/pay", "wc -l < /hr/pay | cat", "allow"),
        ("sudo cat /hr/pay", "cd /hr; sudo cat < pay", "reject"),
        ("* /hr/pay", "while read -r -u 3 line; do :; done 3< /hr/pay", "reject"),
        ("</hr/pay", "wc -l < /hr/pay", "reject"),
        ("rm /hr/*", "xargs rm /tmp/a < /hr/list", "ask"),
        ("./load.sh < *.sql", "./load.sh --all <a.sql", "reject"),
        ("./load.sh < *.sql", "./load.sh a.sql", "allow"),
        (">> /etc/hosts", "echo a >> /etc/hosts", "reject"),
        (">/etc/*", "cat /etc/hosts > /tmp/a", "allow"),
        ("echo * > /etc/hosts 2>&1", "cd /etc; sudo echo a >hosts 2>&1", "reject"),
        ("echo > /etc/hosts", "echo /etc/hosts > /tmp/a", "allow"),
        ("rm *.log", "rm a 2> errors.log", "allow"),
        ("cat /hr/*", "cat /hr/*.csv", "reject"),
        ("cat /hr/*", "cd /hr; cat *", "reject"),
        ("cat /hr/pay", "cat //hr/pay", "reject"),
        ("cat /hr/pay", "find /hr -name pay -exec cat {} +", "reject"),
        ("cat /hr/pay", "find /hr -type f | xargs cat", "ask"),
        ("reboot", "$(which ls) /hr", "ask"),
        ("cat ~/pay", "cat $HOME/pay", "reject"),
        ("> ~/.bashrc", "echo a >> .bashrc", "reject"),
        ("/srv/app/deploy.sh", "cd /srv/app && ./deploy.sh", "reject"),
        ("cat /hr/*", "cd /hr; cat < /tmp/a", "allow"),
        ("cat /hr/pay", "cat /hr/p*", "ask"),
        ("cat /hr/pay", "cat < /hr/p?y", "ask"),
        ("cat /hr/pay", "cat /hr/*.txt /var/log/* *", "allow"),
    ],
)
def test_a_deny_rule_sees_a_file_however_it_is_named(rule, command, decision):
    connection = Connection(target="ssh://web", mode="full", rules={"deny": [rule]})
    assert judge(ShellClassifier().classify(command), connection, Config()).decision == decision


def test_a_grant_for_one_input_file_is_not_for_another():
    first, second = (ShellClassifier().classify(f"./load.sh < {name}")[-1] for name in "ab")
    assert first.words == second.words
    assert first.circumstances != second.circumstances


def test_replacing_one_local_file_offers_no_grant_to_replace_others():
    assert (
        suggest_pattern(Action(Effect.WRITE, "transfer.replaces-local-file", "", ("download", "/var/log/a")))
        is None
    )


@pytest.mark.parametrize(
    ("path", "decision"),
    [
        ("/srv/hr/pay.csv", "reject"),
        ("/srv/hr", "ask"),
        ("/", "ask"),
        ("/srv/hr/a", "allow"),
        ("/srv/h", "allow"),
    ],
)
def test_a_denied_file_does_not_leave_inside_its_folder(path, decision):
    connection = Connection(target="ssh://web", mode="full", rules={"deny": ["download /srv/hr/pay.csv"]})
    action = Action(Effect.READ, "transfer.download", "", ("download", path))
    assert judge([action], connection, Config()).decision == decision


def test_a_card_shows_the_space_that_ends_a_continued_line():
    assert visible("echo a \\ ") == "echo a \\⟨U+0020⟩"
