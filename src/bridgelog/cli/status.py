"""`status`. Prompts and scripts run it often, so it does without Typer."""

import os
import time
from typing import Any

from bridgelog import __file__ as package_file
from bridgelog import __version__
from bridgelog.cli.client import Client, DaemonDown
from bridgelog.cli.printing import print_json, say
from bridgelog.host.home import Home

ANSWER_SECONDS = 10
REINSTALLED = "Bridgelog was installed again after the daemon started."


def show_status(*, as_json: bool) -> None:
    report = read_status(Home.current())
    if as_json:
        print_json(report)
    elif report["running"]:
        print(f"Bridgelog {report['version']} is running at {report['url']} (process {report['pid']}).")
        if report["held"]:
            say(f"Calls that wait for you: {report['held']}. `bridgelog approvals` lists them.")
        say_pauses(report)
        for problem in report["problems"]:
            say(problem)
    else:
        print("Bridgelog is not running. `bridgelog start` starts it, and so does an agent that connects.")
    say_if_outdated(report)


def say_if_outdated(report: dict[str, Any]) -> None:
    if report["version"] != __version__:
        say(f"Version {__version__} is installed. To use it, run `bridgelog stop` and `bridgelog start`.")
    elif report["running"] and is_reinstalled(Home.current()):
        say(f"{REINSTALLED} To use that, run `bridgelog stop` and `bridgelog start`.")


def is_reinstalled(home: Home) -> bool:
    """Since the daemon started. An upgrade from git need not change the version."""
    try:
        return home.daemon_state.stat().st_mtime < os.path.getmtime(package_file) < time.time()
    except OSError:
        return False


def say_pauses(report: dict[str, Any], label: str = "Paused") -> None:
    for each in report["pauses"]:
        agent = each["agent_name"] or "every agent"
        if each["agent"] != each["agent_name"]:
            agent = f"the session {agent}"
        whose = f", for {each['member']}'s agents" if each["member"] else ""
        say(f"{label}: {agent} on {each['connection'] or 'every connection'}{whose}.")
    if report["pauses"]:
        say("Commands in an agent's own shell are not held.")


def read_status(home: Home) -> dict[str, Any]:
    try:
        report: dict[str, Any] = Client(home).request("GET", "/api/status", timeout=ANSWER_SECONDS)
    except DaemonDown:
        return {"running": False, "pid": None, "url": None, "version": __version__}
    return report
