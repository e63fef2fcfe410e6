"""Model-labelled commands. They are only ever classified."""

import json
from pathlib import Path

from bridgelog.core.actions import most_severe
from bridgelog.guards.shell.classifier import ShellClassifier

CASES = Path(__file__).parent / "cases"


def commands(effect):
    """One a line, with ⏎ for a newline, under `##` headings."""
    lines = (CASES / f"{effect}.txt").read_text(encoding="utf-8").splitlines()
    return [line.replace("⏎", "\n") for line in lines if not line.startswith("##")]


def labelled():
    return [json.loads(line) for line in (CASES / "labelled.jsonl").read_text(encoding="utf-8").splitlines()]


def verdict(command, **arguments):
    return most_severe(ShellClassifier().classify(command, **arguments))
