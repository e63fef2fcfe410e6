"""Grafana's panels, and their places on its grid."""

from collections.abc import Iterable, Iterator, Mapping
from string import ascii_uppercase
from typing import Any, NamedTuple

Panel = dict[str, Any]

METRICS = {"type": "prometheus", "uid": "${metrics}"}
LOGS = {"type": "loki", "uid": "${logs}"}

_GRID_WIDTH = 24


class Column(NamedTuple):
    title: str
    query: str
    unit: str = "short"


def stat(figure: Column, color: str, description: str) -> Panel:
    return _panel("stat", figure.title, 4, 3, METRICS, [{"expr": figure.query, "instant": True}]) | {
        "description": description,
        "fieldConfig": {"defaults": {"unit": figure.unit, "noValue": "–", "color": _fixed(color)}},
        "options": {"graphMode": "none", "colorMode": "value", "reduceOptions": {"calcs": ["lastNotNull"]}},
    }


def bars(figure: Column, color: str, description: str, layers: Mapping[str, str] | None = None) -> Panel:
    """`layers` gives the colour of each value of the label `type`."""
    target = {"expr": figure.query, "range": True, "legendFormat": "{{type}}" if layers else figure.title}
    style = {"drawStyle": "bars", "barAlignment": -1, "fillOpacity": 80, "stacking": {"mode": "normal"}}
    return _panel("timeseries", figure.title, 8, 6, METRICS, [target]) | {
        "description": description,
        "interval": "1m",
        "maxDataPoints": 60,
        "fieldConfig": {
            "defaults": {"unit": figure.unit, "min": 0, "color": _fixed(color), "custom": style},
            "overrides": [_override(name, "color", _fixed(each)) for name, each in (layers or {}).items()],
        },
        "options": {"legend": {"showLegend": bool(layers)}, "tooltip": {"mode": "multi"}},
    }


def table(title: str, label: str, columns: list[Column], sort_by: str) -> Panel:
    targets = [{"expr": column.query, "instant": True, "format": "table"} for column in columns]
    names = {
        f"Value #{letter}": column.title for letter, column in zip(ascii_uppercase, columns, strict=False)
    }
    organized = {"excludeByName": {"Time": True}, "renameByName": {label: "Name", **names}}
    return _panel("table", title, 12, 8, METRICS, targets) | {
        "transformations": [{"id": "merge", "options": {}}, {"id": "organize", "options": organized}],
        "fieldConfig": {
            "defaults": {"noValue": "–", "custom": {"minWidth": 80}},
            "overrides": [_override(column.title, "unit", column.unit) for column in columns],
        },
        "options": {"sortBy": [{"displayName": sort_by, "desc": True}]},
    }


def logs(title: str, query: str) -> Panel:
    return _panel("logs", title, _GRID_WIDTH, 10, LOGS, [{"expr": query, "maxLines": 200}]) | {
        "description": "Open a line for its fields, and for its trace if a span saw it.",
        "options": {"showTime": True, "enableLogDetails": True, "sortOrder": "Descending"},
    }


def laid_out(panels: Iterable[Panel]) -> Iterator[Panel]:
    """Positions the panels from left to right, wrapping at the end of a row."""
    x = y = bottom = 0
    for number, panel in enumerate(panels, 1):
        size = panel["gridPos"]
        if x + size["w"] > _GRID_WIDTH:
            x, y = 0, bottom
        yield {"id": number, **panel, "gridPos": {"x": x, "y": y, **size}}
        x, bottom = x + size["w"], max(bottom, y + size["h"])


def _panel(
    kind: str, title: str, width: int, height: int, source: Mapping[str, str], targets: list[dict[str, Any]]
) -> Panel:
    return {
        "type": kind,
        "title": title,
        "gridPos": {"w": width, "h": height},
        "datasource": source,
        "targets": [
            {"refId": letter, "datasource": source, **target}
            for letter, target in zip(ascii_uppercase, targets, strict=False)
        ],
    }


def _fixed(color: str) -> dict[str, str]:
    return {"mode": "fixed", "fixedColor": color}


def _override(field: str, setting: str, value: object) -> dict[str, Any]:
    return {"matcher": {"id": "byName", "options": field}, "properties": [{"id": setting, "value": value}]}
