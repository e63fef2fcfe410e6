"""The Compose file."""

from typing import Any

from bridgelog.telemetry.export.grafana.stack import (
    ADMIN_PASSWORD,
    CLOUD_ENDPOINT,
    CLOUD_TOKEN,
    CLOUD_USER,
    GRAFANA_PORT,
    LOKI_PORT,
    LOOPBACK,
    OTLP_PORT,
    PROMETHEUS_PORT,
    RETENTION_DAYS,
    TEMPO_PORT,
    TOKEN_SECRET,
    Stack,
)

_ALLOY = "grafana/alloy:v1.18.1"
_LOKI = "grafana/loki:3.4.6"
_TEMPO = "grafana/tempo:2.9.0"
_PROMETHEUS = "prom/prometheus:v3.5.0"
_GRAFANA = "grafana/grafana:13.0.2"

DASHBOARDS_IN_CONTAINER = "/etc/grafana/dashboards"

_Service = dict[str, Any]


def compose(stack: Stack) -> dict[str, Any]:
    if stack.cloud:
        services, volumes = {"alloy": _cloud_alloy(stack)}, {}
    else:
        stores = {"loki": _loki(), "tempo": _tempo(), "prometheus": _prometheus(), "grafana": _grafana(stack)}
        alloy = _alloy() | {"ports": [_published(OTLP_PORT)]}
        services = {"alloy": alloy, **stores, "scraper": _scraper(stack)}
        volumes = {"volumes": dict.fromkeys(stores)}
    logging = {"driver": "json-file", "options": {"max-size": "10m"}}
    return {
        "services": {
            name: service | {"restart": "unless-stopped", "logging": logging}
            for name, service in services.items()
        },
        **volumes,
        # The token stays in Bridgelog's home. Compose would take a lone $ for a variable.
        "secrets": {TOKEN_SECRET: {"file": str(stack.token_file).replace("$", "$$")}},
    }


def _published(port: int, outside: int | None = None) -> str:
    return f"{LOOPBACK}:{outside or port}:{port}"


def _mounted(name: str, folder: str) -> str:
    # `z` lets a container read it under SELinux.
    return f"./{name}:{folder}/{name}:ro,z"


def _scraping(stack: Stack) -> _Service:
    network = {} if stack.desktop else {"network_mode": "host"}
    return {"user": stack.user, "secrets": [TOKEN_SECRET], "cap_drop": ["ALL"], "tmpfs": ["/tmp"], **network}


def _alloy() -> _Service:
    return {
        "image": _ALLOY,
        "command": ["run", "--disable-reporting", "--storage.path=/tmp/alloy", "/etc/alloy/config.alloy"],
        "volumes": [_mounted("config.alloy", "/etc/alloy")],
    }


def _cloud_alloy(stack: Stack) -> _Service:
    environment = {name: f"${{{name}}}" for name in (CLOUD_ENDPOINT, CLOUD_USER, CLOUD_TOKEN)}
    ports = {"ports": [_published(OTLP_PORT)]} if stack.desktop else {}
    return _alloy() | {"environment": environment} | ports | _scraping(stack)


def _loki() -> _Service:
    return {
        "image": _LOKI,
        "command": ["-config.file=/etc/loki/loki.yaml"],
        "ports": [_published(LOKI_PORT)],
        "volumes": [_mounted("loki.yaml", "/etc/loki"), "loki:/loki"],
    }


def _tempo() -> _Service:
    return {
        "image": _TEMPO,
        "command": ["-config.file=/etc/tempo.yaml"],
        "ports": [_published(TEMPO_PORT)],
        "volumes": [_mounted("tempo.yaml", "/etc"), "tempo:/var/tempo"],
    }


def _prometheus() -> _Service:
    return {
        "image": _PROMETHEUS,
        "command": [
            "--config.file=/etc/prometheus/prometheus.yaml",
            "--storage.tsdb.path=/prometheus",
            f"--storage.tsdb.retention.time={RETENTION_DAYS}d",
            "--web.enable-otlp-receiver",
            "--web.enable-remote-write-receiver",
        ],
        "ports": [_published(PROMETHEUS_PORT)],
        "volumes": [_mounted("prometheus.yaml", "/etc/prometheus"), "prometheus:/prometheus"],
    }


def _scraper(stack: Stack) -> _Service:
    """The scraper is a separate container, so that only it leaves Compose's network and only it has the token."""
    return {
        "image": _PROMETHEUS,
        "command": [
            "--agent",
            "--config.file=/etc/prometheus/scraper.yaml",
            "--storage.agent.path=/tmp/wal",
            f"--web.listen-address={LOOPBACK}:0",
        ],
        "volumes": [_mounted("scraper.yaml", "/etc/prometheus")],
        **_scraping(stack),
    }


def _grafana(stack: Stack) -> _Service:
    return {
        "image": _GRAFANA,
        "environment": {
            "GF_SECURITY_ADMIN_PASSWORD": f"${{{ADMIN_PASSWORD}:?is missing from .env}}",
            # So the MCP server needs no credential, and could not write even without its flag.
            "GF_AUTH_ANONYMOUS_ENABLED": "true",
            "GF_AUTH_ANONYMOUS_ORG_ROLE": "Viewer",
            "GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH": f"{DASHBOARDS_IN_CONTAINER}/dashboard.json",
            "GF_SERVER_ROOT_URL": stack.grafana_url,
            "GF_ANALYTICS_REPORTING_ENABLED": "false",
            "GF_ANALYTICS_CHECK_FOR_UPDATES": "false",
        },
        "ports": [_published(GRAFANA_PORT, stack.grafana_port)],
        "volumes": [
            _mounted("datasources.yaml", "/etc/grafana/provisioning/datasources"),
            _mounted("dashboards.yaml", "/etc/grafana/provisioning/dashboards"),
            _mounted("dashboard.json", DASHBOARDS_IN_CONTAINER),
            "grafana:/var/lib/grafana",
        ],
    }
