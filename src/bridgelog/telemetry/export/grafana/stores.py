"""The configurations of Loki, Tempo and Prometheus."""

from typing import Any

from bridgelog.telemetry.attribute_policy import POLICY, Use
from bridgelog.telemetry.export.grafana.stack import (
    JOB,
    LOKI_PORT,
    LOOPBACK,
    OTLP_PORT,
    PROMETHEUS_PORT,
    RETENTION_DAYS,
    TEMPO_PORT,
    TOKEN_IN_CONTAINER,
    Stack,
)

_RETENTION = f"{RETENTION_DAYS * 24}h"


def loki() -> dict[str, Any]:
    labels = [name for name, rule in POLICY.items() if rule.use is Use.LABEL]
    indexed = {
        "ignore_defaults": True,
        "attributes_config": [{"action": "index_label", "attributes": labels}],
    }
    schema = {"from": "2020-01-01", "store": "tsdb", "object_store": "filesystem", "schema": "v13"}
    return {
        "auth_enabled": False,
        "analytics": {"reporting_enabled": False},
        "server": {"http_listen_port": LOKI_PORT, "log_level": "warn"},
        "common": {
            "instance_addr": LOOPBACK,
            "path_prefix": "/loki",
            "storage": {"filesystem": {"chunks_directory": "/loki/chunks", "rules_directory": "/loki/rules"}},
            "replication_factor": 1,
            "ring": {"kvstore": {"store": "inmemory"}},
        },
        "schema_config": {"configs": [schema | {"index": {"prefix": "index_", "period": "24h"}}]},
        "compactor": {"retention_enabled": True, "delete_request_store": "filesystem"},
        # By default a line over three hours old cannot be found until its chunk has been flushed.
        "querier": {"query_ingesters_within": "0s"},
        "ingester": {"query_store_max_look_back_period": _RETENTION},
        "limits_config": {
            "otlp_config": {"resource_attributes": indexed},
            "retention_period": _RETENTION,
            "max_query_length": "0s",
            "split_queries_by_interval": "24h",
            # These two let in history, and a second import that is older than the first.
            "reject_old_samples": False,
            "shard_streams": {"time_sharding_enabled": True},
        },
    }


def tempo() -> dict[str, Any]:
    return {
        "usage_report": {"reporting_enabled": False},
        "server": {"http_listen_port": TEMPO_PORT, "log_level": "warn"},
        "distributor": {"receivers": {"otlp": {"protocols": {"http": {"endpoint": f"0.0.0.0:{OTLP_PORT}"}}}}},
        "compactor": {"compaction": {"block_retention": _RETENTION}},
        "query_frontend": {"search": {"max_duration": _RETENTION}},
        "storage": {
            "trace": {
                "backend": "local",
                "wal": {"path": "/var/tempo/wal"},
                "local": {"path": "/var/tempo/blocks"},
            }
        },
    }


def prometheus() -> dict[str, Any]:
    return {"storage": {"tsdb": {"out_of_order_time_window": "30m"}}}


def scraper(stack: Stack) -> dict[str, Any]:
    job = {
        "job_name": JOB,
        "scrape_interval": "30s",
        "authorization": {"credentials_file": TOKEN_IN_CONTAINER},
        "static_configs": [{"targets": [stack.daemon], "labels": {"instance": stack.machine}}],
    }
    store = f"http://{'prometheus' if stack.desktop else LOOPBACK}:{PROMETHEUS_PORT}"
    return {"scrape_configs": [job], "remote_write": [{"url": f"{store}/api/v1/write"}]}
