"""`doctor`: checks each link from an agent CLI's settings to the targets."""

from dataclasses import asdict

import typer

from bridgelog.cli.checks.result import CheckResult
from bridgelog.cli.output import JsonFlag, harmless, print_json, say
from bridgelog.host.home import Home

commands = typer.Typer()

_COLOURS = {"ok": "green", "note": "yellow", "fail": "red"}
_NAME_WIDTH = 18


@commands.command()
def doctor(as_json: JsonFlag = False) -> None:
    """Check each link from the agents' settings to the targets, and say how to mend it."""
    from bridgelog.cli.checks.run import examine

    findings = []
    for finding in examine(Home.current()):
        findings.append(finding)
        if not as_json:
            _show(finding)
    failures = sum(finding.status == "fail" for finding in findings)
    if as_json:
        print_json({"ok": not failures, "checks": [asdict(finding) for finding in findings]})
    else:
        say(f"{failures} of {len(findings)} checks failed." if failures else "No check failed.")
    raise typer.Exit(1 if failures else 0)


def _show(finding: CheckResult) -> None:
    status = typer.style(f"{finding.status:4}", fg=_COLOURS[finding.status])
    text = harmless(f"{finding.detail}\n→ {finding.fix}" if finding.fix else finding.detail)
    margin = " " * (_NAME_WIDTH + 8)
    typer.echo(f"{status}  {harmless(finding.check):{_NAME_WIDTH}}  " + text.replace("\n", f"\n{margin}"))
