"""The settings that the files of one stack share."""

from dataclasses import dataclass
from pathlib import Path

from bridgelog.core.errors import UsageError

LOOPBACK = "127.0.0.1"
DOCKER_HOST = "host.docker.internal"
OTLP_PORT, LOKI_PORT, TEMPO_PORT, PROMETHEUS_PORT, GRAFANA_PORT = 4318, 3100, 3200, 9090, 3000
TOKEN_SECRET = "metrics_token"
TOKEN_IN_CONTAINER = f"/run/secrets/{TOKEN_SECRET}"
CLOUD_ENDPOINT = "GRAFANA_CLOUD_OTLP_ENDPOINT"
CLOUD_USER = "GRAFANA_CLOUD_INSTANCE_ID"
CLOUD_TOKEN = "GRAFANA_CLOUD_TOKEN"
ADMIN_PASSWORD = "GRAFANA_ADMIN_PASSWORD"
JOB = "bridgelog"
RETENTION_DAYS = 90


@dataclass(frozen=True, slots=True)
class Stack:
    cloud: bool
    # Docker Desktop forwards DOCKER_HOST to the machine's loopback. Docker Engine does not, but there a
    # container can share the machine's network.
    desktop: bool
    daemon_port: int
    grafana_port: int
    machine: str
    token_file: Path
    # The token file's owner, as UID:GID. No other user can read it.
    user: str

    def __post_init__(self) -> None:
        taken = {OTLP_PORT: "Alloy", LOKI_PORT: "Loki", TEMPO_PORT: "Tempo", PROMETHEUS_PORT: "Prometheus"}
        if not self.cloud and (holder := (taken | {self.daemon_port: "the daemon"}).get(self.grafana_port)):
            raise UsageError(f"Port {self.grafana_port} is {holder}'s. Choose another --port for Grafana.")

    @property
    def daemon(self) -> str:
        """The daemon's address, for the one container that scrapes it."""
        return f"{DOCKER_HOST if self.desktop else LOOPBACK}:{self.daemon_port}"

    @property
    def grafana_url(self) -> str:
        return f"http://{LOOPBACK}:{self.grafana_port}"

    @property
    def prometheus_uid(self) -> str:
        return "grafanacloud-prom" if self.cloud else "prometheus"

    @property
    def loki_uid(self) -> str:
        return "grafanacloud-logs" if self.cloud else "loki"
