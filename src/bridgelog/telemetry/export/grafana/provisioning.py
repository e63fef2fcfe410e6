"""What Grafana loads at its start, and the entry that gives an agent Grafana's MCP server."""

from typing import Any

from bridgelog.telemetry.export.grafana.compose import DASHBOARDS_IN_CONTAINER
from bridgelog.telemetry.export.grafana.stack import LOKI_PORT, PROMETHEUS_PORT, TEMPO_PORT, Stack

_MCP_PACKAGE = "mcp-grafana@1.1.0"
# `proxied` brings Tempo's tools, where Tempo serves them.
_MCP_TOOLS = "search,datasource,dashboard,prometheus,loki,navigation,proxied"


def datasources(stack: Stack) -> dict[str, Any]:
    # Grafana takes a lone $ in this file for an environment variable.
    to_trace = {
        "name": "Trace",
        "matcherType": "label",
        "matcherRegex": "trace_id",
        "datasourceUid": "tempo",
        "url": "$${__value.raw}",
        "urlDisplayLabel": "Open the trace",
    }
    to_logs = {
        "datasourceUid": stack.loki_uid,
        "spanStartTimeShift": "-1h",
        "spanEndTimeShift": "1h",
        "customQuery": True,
        "query": '{service_name=~".+"} | trace_id=~"0*$${__span.traceId}"',
    }
    sources = [
        _source("Prometheus", PROMETHEUS_PORT, timeInterval="30s") | {"isDefault": True},
        _source("Loki", LOKI_PORT, derivedFields=[to_trace]),
        _source("Tempo", TEMPO_PORT, tracesToLogsV2=to_logs),
    ]
    return {"apiVersion": 1, "datasources": sources}


def _source(name: str, port: int, **settings: object) -> dict[str, Any]:
    kind = name.lower()
    url = f"http://{kind}:{port}"
    return {"name": name, "uid": kind, "type": kind, "access": "proxy", "url": url, "jsonData": settings}


def dashboards() -> dict[str, Any]:
    provider = {"name": "Bridgelog", "type": "file", "options": {"path": DASHBOARDS_IN_CONTAINER}}
    return {"apiVersion": 1, "providers": [provider]}


def mcp_command() -> list[str]:
    return ["uvx", _MCP_PACKAGE, "--disable-write", "--enabled-tools", _MCP_TOOLS]


def mcp_environment(stack: Stack) -> dict[str, str]:
    if stack.cloud:
        return {name: f"${{{name}}}" for name in ("GRAFANA_URL", "GRAFANA_SERVICE_ACCOUNT_TOKEN")}
    return {"GRAFANA_URL": stack.grafana_url}


def mcp_entry(stack: Stack) -> dict[str, Any]:
    command, *args = mcp_command()
    return {"command": command, "args": args, "env": mcp_environment(stack)}
