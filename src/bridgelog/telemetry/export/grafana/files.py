"""A stack's files, by name."""

import json

import yaml

from bridgelog.telemetry.export.grafana import configs
from bridgelog.telemetry.export.grafana import configs as stores
from bridgelog.telemetry.export.grafana.alloy import alloy
from bridgelog.telemetry.export.grafana.compose import compose
from bridgelog.telemetry.export.grafana.dashboard import dashboard
from bridgelog.telemetry.export.grafana.stack import Stack

_ORIGIN = "Written by `bridgelog grafana init`, which keeps your changes unless given --force."


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def files(stack: Stack) -> dict[str, str]:
    """Returns each file's text by name. None contains a secret."""
    as_yaml = {"compose.yaml": compose(stack)}
    if not stack.cloud:
        as_yaml |= {
            "loki.yaml": stores.loki(),
            "tempo.yaml": stores.tempo(),
            "prometheus.yaml": stores.prometheus(),
            "scraper.yaml": stores.scraper(stack),
            "datasources.yaml": configs.datasources(stack),
            "dashboards.yaml": configs.dashboards(),
        }
    as_json = {
        "dashboard.json": dashboard(stack),
        "mcp.json": {"mcpServers": {"grafana": configs.mcp_entry(stack)}},
    }
    return {
        **{
            name: f"# {_ORIGIN}\n{yaml.dump(each, Dumper=_Dumper, sort_keys=False, width=200)}"
            for name, each in as_yaml.items()
        },
        "config.alloy": f"// {_ORIGIN}\n\n{alloy(stack)}",
        **{name: json.dumps(each, indent=2) + "\n" for name, each in as_json.items()},
    }
