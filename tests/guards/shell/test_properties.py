"""Seeded properties. Every command here is only classified."""

import random
from shlex import quote

from bridgelog.core.actions import Effect
from bridgelog.guards.shell.classifier import ShellClassifier
from tests.guards.shell.corpus import commands, verdict

READS, WRITES, FORBIDDEN = commands("read"), commands("write"), commands("forbidden")

# `S` is the script, `Q` the script in quotes, and `R` a read. Newlines end any comment or here-document.
SURROUNDINGS = [
    "{R}\n{S}",
    "{S}\n{R}",
    "uptime; {S}",
    "uptime && {S}",
    "false || {S}",
    "uptime & {S}",
    "ps | sort | head\n{S}",
    "( {S}\n) | head",
    "{{ {S}\n}} 2>/dev/null",
    "echo $( {S}\n)",
    'echo "${{unset:-$( {S}\n)}}"',
    "cat <( {S}\n)",
    "if true; then {S}\nfi",
    "while {S}\ndo :; done",
    "for each in 1 2; do {S}\ndone",
    "case a in a) {S}\n;; esac",
    "bash -c {Q}",
    "sudo -u app sh -c {Q}",
    "timeout 5 env LC_ALL=C nice bash -c {Q}",
    "su -c {Q}",
    "watch {Q}",
    "sh <<< {Q}",
    "docker exec web sh -c {Q}",
    "xargs sh -c {Q}",
    "find . -name a -exec sh -c {Q} \\;",
]
FRAGMENTS = [
    *"'\"`\\$(){}[]<>|&;#*?!=~ \n\t\r\0é",
    "$(",
    "${",
    "$((",
    "<<E",
    "\nE\n",
    "$'",
    "[[",
    "]]",
    " -",
    "--",
]
FRAGMENTS += [" if ", " do ", " done", " case ", " in ", " esac", "f()", "$x", '"$@"', "%s", "\ud801"]


def surrounded(script, rng):
    for _ in range(rng.randint(1, 3)):
        surrounding = rng.choice(SURROUNDINGS)
        # `find` would put its own file in place of the script's `{}`, and so make it another script.
        if not (surrounding.startswith("find") and "{}" in script):
            script = surrounding.format(S=script, Q=quote(script), R=rng.choice(READS))
    return script


def test_joining_or_wrapping_a_write_never_makes_a_read():
    rng = random.Random(3)
    # Its stray parenthesis would close a `$(` around it, and so mend the script.
    writes = [write for write in WRITES if write != "ls )"]
    scripts = [surrounded(write, rng) for write in (writes + FORBIDDEN) * 6]
    assert [script for script in scripts if verdict(script).effect == "read"] == []


def test_wrapping_keeps_the_forbidden_forbidden():
    rng = random.Random(4)
    scripts = [
        surrounded(script, rng) for script in ["rm -rf /", "mkfs.ext4 /dev/sda", "cd /etc; rm -r ."] * 150
    ]
    assert [script for script in scripts if verdict(script).effect != "forbidden"] == []


def test_wrapping_keeps_a_read_a_read():
    for surrounding in SURROUNDINGS:
        script = surrounding.format(S="df -h", Q="'df -h'", R="uptime")
        assert verdict(script).effect == "read", script


def test_no_input_crashes_it():
    rng, classifier = random.Random(5), ShellClassifier()
    for _ in range(8000):
        text = rng.choice(rng.choice([READS, WRITES, FORBIDDEN]))
        for _ in range(rng.randint(1, 4)):
            start = rng.randint(0, len(text))
            text = text[:start] + rng.choice(["", *FRAGMENTS]) + text[start + rng.choice([0, 0, 1, 5, 99]) :]
        actions = classifier.classify(
            text, stdin=rng.choice([None, text]), cwd=rng.choice([None, "/", "a/.."])
        )
        assert actions, text
        for action in actions:
            assert action.effect in Effect
            # Whatever is handed on must be text that can be stored and shown.
            words = [word for spelling in (action.words, *action.aliases) for word in spelling if word]
            assert "".join([action.why, *words]).encode(), text
