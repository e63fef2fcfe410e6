"""Whether the exports are getting through."""

from collections.abc import Iterator
from typing import Any

from bridgelog.cli.checks.finding import Finding
from bridgelog.errors import BridgelogError
from bridgelog.export.reports import advice_on_refused, reports
from bridgelog.home.layout import Home

_LATE_SECONDS = 300


def check_exports(home: Home) -> Iterator[Finding]:
    try:
        yield from map(_finding, reports(home))
    except BridgelogError as error:
        yield Finding("export", "fail", str(error))


def _finding(export: dict[str, Any]) -> Finding:
    check, streams = f"export {export['name']}", export["streams"]
    detail = f"{export['url']}: {export['sent']:,} sent, {export['refused']:,} refused, {export['pending']:,} waiting."
    if export["lag_seconds"]:
        detail += f" The lag is {export['lag_seconds']:,.0f} s."
    if problem := next((each["problem"] for each in streams if each["problem"]), None):
        fix = "Mend the receiver, or add the export again with the right URL and credentials. What waits is kept."
        return Finding(check, "fail", f"{detail} {problem}", fix)
    if refusal := next((each["refusal"] for each in streams if each["refused"]), None):
        return Finding(check, "note", f"{detail} {refusal}", advice_on_refused(export))
    if export["lag_seconds"] > _LATE_SECONDS:
        return Finding(check, "note", detail, "Run `bridgelog start`, or `bridgelog export flush`.")
    return Finding(check, "ok", detail)
