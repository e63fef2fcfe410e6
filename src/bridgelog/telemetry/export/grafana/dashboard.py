"""The web app's Overview, as a Grafana dashboard."""

from collections.abc import Iterator
from typing import Any

from bridgelog.telemetry.export import families
from bridgelog.telemetry.export.families import Family
from bridgelog.telemetry.export.grafana import panels
from bridgelog.telemetry.export.grafana.panels import LOGS, METRICS, Column, Panel
from bridgelog.telemetry.export.grafana.queries import (
    FILTERS,
    RANGE,
    STEP,
    count,
    duration,
    failed_share,
    feed,
)
from bridgelog.telemetry.export.grafana.stack import JOB, Stack
from bridgelog.telemetry.export.lines import EVENTS_SERVICE

_DOLLARS = "currencyUSD"
_TRENDS = (
    ("Sessions", families.SESSIONS, "blue"),
    ("Prompts", families.PROMPTS, "blue"),
    ("Tool calls", families.TOOL_CALLS, "green"),
    ("Failures", families.TOOL_FAILURES, "red"),
    ("Tokens", families.TOKENS, "purple"),
    ("Cost", families.COST, "orange"),
)
_TOKEN_COLORS = {
    "output": "purple",
    "input": "blue",
    "cache_write": "green",
    "cache_read": "super-light-blue",
}


def dashboard(stack: Stack) -> dict[str, Any]:
    return {
        "uid": "bridgelog-overview",
        "title": "Bridgelog overview",
        "description": "What agents did, what it cost and where it failed.",
        "tags": ["bridgelog"],
        "schemaVersion": 39,
        "time": {"from": "now-24h", "to": "now"},
        "graphTooltip": 1,
        "templating": {"list": list(_variables(stack))},
        "panels": list(panels.laid_out(_panels())),
    }


def _panels() -> Iterator[Panel]:
    for title, family, color in _TRENDS:
        yield panels.stat(_figure(title, family, RANGE), color, _described(family))
    for title, family, color in _TRENDS:
        layers = _TOKEN_COLORS if family is families.TOKENS else None
        figure = _figure(f"{title} over time", family, STEP, "type" if layers else "")
        yield panels.bars(figure, color, _described(family), layers)
    yield from _notes()
    yield _calls("Shell families", "bash_cli")
    yield _calls("Built-in tools", "tool", 'tool_type="builtin"')
    yield _calls("Agents", "agent_tool")
    yield _calls("MCP servers", "mcp_server")
    yield _calls("Skills", "skill", counted=("Uses", families.SKILLS))
    yield _calls("Subagents", "subagent_type", counted=("Runs", families.SUBAGENTS))
    yield _spend("Models", "model")
    yield _spend("Projects", "project")
    yield panels.logs("Latest events", feed())
    yield panels.logs("Latest failures", feed('event=~"PostToolUseFailure|ApiError"'))


def _figure(title: str, family: Family, window: str, by: str = "") -> Column:
    return Column(title, count(family, window, by), _DOLLARS if family is families.COST else "short")


def _described(family: Family) -> str:
    ignored = " and ".join(title for name, title in FILTERS.items() if name not in family.labels)
    return f"{family.help} Not filtered by {ignored}."


def _notes() -> Iterator[Panel]:
    for figure, description in (
        (Column("Failed", failed_share(), "percentunit"), "The share of the calls that ran."),
        (_figure("Denied", families.TOOL_DENIALS, RANGE), _described(families.TOOL_DENIALS)),
        (Column("p95 of calls", duration(0.95), "s"), "Estimated from a histogram."),
        (_figure("Model requests", families.REQUESTS, RANGE), _described(families.REQUESTS)),
        (_figure("Unpriced requests", families.UNPRICED, RANGE), "Cost leaves these out."),
        (
            Column("Daemons up", f'sum(up{{job="{JOB}", instance=~"$instance"}})'),
            "0 means that /metrics cannot be scraped, so the figures here stand still.",
        ),
    ):
        yield panels.stat(figure, "text", description)


def _calls(
    title: str, label: str, only: str = "", counted: tuple[str, Family] = ("Calls", families.TOOL_CALLS)
) -> Panel:
    only, (heading, family) = only or f'{label}!=""', counted
    columns = [
        Column(heading, f"{count(family, RANGE, label, only)} > 0"),
        Column("Failed", failed_share(label, only), "percentunit"),
        Column("Median", duration(0.5, label, only), "s"),
        Column("p95", duration(0.95, label, only), "s"),
    ]
    return panels.table(title, label, columns, heading)


def _spend(title: str, label: str) -> Panel:
    figures = {"Requests": families.REQUESTS, "Tokens": families.TOKENS, "List price": families.COST}
    columns = [_figure(heading, family, RANGE, label) for heading, family in figures.items()]
    return panels.table(
        title, label, [each._replace(query=f"{each.query} > 0") for each in columns], "List price"
    )


def _variables(stack: Stack) -> Iterator[dict[str, Any]]:
    for name, label, source, uid in (
        ("metrics", "Metrics", METRICS, stack.prometheus_uid),
        ("logs", "Logs", LOGS, stack.loki_uid),
    ):
        yield {
            "name": name,
            "label": label,
            "type": "datasource",
            "query": source["type"],
            "current": {"value": uid},
            # The local stack has only one of each.
            "hide": 0 if stack.cloud else 2,
        }
    for name, label in (FILTERS | {"instance": "Machine"}).items():
        yield {
            "name": name,
            "label": label,
            "type": "query",
            "datasource": METRICS,
            "query": f'label_values({{job="{JOB}"}}, {name})',
            # Whenever the time range changes.
            "refresh": 2,
            "sort": 1,
            "multi": True,
            "includeAll": True,
            # It matches a series without the label too.
            "allValue": ".*",
            "current": {"text": "All", "value": "$__all"},
        }
    current = {"text": EVENTS_SERVICE, "value": EVENTS_SERVICE}
    yield {
        "name": "service",
        "label": "Service",
        "type": "textbox",
        "query": EVENTS_SERVICE,
        "current": current,
    }
