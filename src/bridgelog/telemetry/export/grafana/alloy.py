"""Alloy's configuration, which applies the policy's table once more to whatever reaches its port."""

import json
import textwrap
from string import Template

from bridgelog.telemetry.export.grafana import stack as names
from bridgelog.telemetry.export.grafana.stack import LOKI_PORT, LOOPBACK, OTLP_PORT, PROMETHEUS_PORT, Stack
from bridgelog.telemetry.ledger.attribute_policy import POLICY, Use

_PIPELINE = Template("""\
otelcol.receiver.otlp "agents" {
	http {
		endpoint = "$listen"
	}

	output {
		logs    = [otelcol.processor.transform.policy.input]
		traces  = [otelcol.processor.transform.policy.input]
		metrics = [otelcol.processor.filter.aggregated.input]
	}
}

// Bridgelog adds up the series of all sessions. A CLI's own would be merged by accident when they
// lose their session's id, so they are dropped.
otelcol.processor.filter "aggregated" {
	metric_conditions {
		context    = "metric"
		conditions = [`scope.name != "bridgelog"`]
	}

	output {
		metrics = [otelcol.processor.transform.policy.input]
	}
}

// Bridgelog's policy: an attribute that is not listed is dropped.
otelcol.processor.transform "policy" {
	error_mode = "propagate"

	log_statements {
		context    = "resource"
		statements = [$keep_labels]
	}

	// Enriched events and the audit log have fields of their own.
	log_statements {
		context    = "log"
		conditions = [`scope.name != "bridgelog" or log.attributes["event"] == nil`]
		statements = [
			$keep_on_logs,
			`set(log.body, "") where scope.name != "bridgelog"`,
		]
	}

	trace_statements {
		context    = "resource"
		statements = [$keep_labels]
	}

	trace_statements {
		context    = "span"
		statements = [
			$keep_on_spans,
			`set(span.status.message, "")`,
		]
	}

	trace_statements {
		context    = "spanevent"
		statements = [
			$keep_on_span_events,
			`set(spanevent.name, "event")`,
		]
	}

	metric_statements {
		context    = "resource"
		statements = [$keep_labels]
	}

	metric_statements {
		context    = "datapoint"
		statements = [
			$keep_on_points,
		]
	}

	output {
		logs    = [otelcol.exporter.otlphttp.$logs.input]
		traces  = [otelcol.exporter.otlphttp.$traces.input]
		metrics = [otelcol.exporter.otlphttp.$metrics.input]
	}
}

// Nothing is queued or retried here. A store's answer goes back to Bridgelog, which keeps a batch on
// disk until it is delivered.
""")

_EXPORTER = Template("""\
otelcol.exporter.otlphttp "$name" {
	client {
		$client
	}

	sending_queue {
		enabled = false
	}

	retry_on_failure {
		enabled = false
	}
}
""")

_CLOUD = Template("""\
otelcol.auth.basic "cloud" {
	client_auth {
		username = sys.env("$user")
		password = sys.env("$token")
	}
}

prometheus.scrape "bridgelog" {
	targets           = [{"__address__" = "$daemon", "instance" = $machine}]
	job_name          = "$job"
	bearer_token_file = "$token_file"
	forward_to        = [otelcol.receiver.prometheus.bridgelog.receiver]
}

otelcol.receiver.prometheus "bridgelog" {
	output {
		metrics = [otelcol.exporter.otlphttp.cloud.input]
	}
}
""")

_STORES = {
    "loki": f"http://loki:{LOKI_PORT}/otlp",
    "tempo": f"http://tempo:{OTLP_PORT}",
    "prometheus": f"http://prometheus:{PROMETHEUS_PORT}/api/v1/otlp",
}


def alloy(stack: Stack) -> str:
    logs, traces, metrics = ("cloud",) * 3 if stack.cloud else _STORES
    # Behind a published port, a container must listen on its own interface.
    shares_network = stack.cloud and not stack.desktop
    pipeline = _PIPELINE.substitute(
        listen=f"{LOOPBACK if shares_network else '0.0.0.0'}:{OTLP_PORT}",
        keep_labels=_keep("resource", Use.LABEL),
        keep_on_logs=_keep("log", Use.METRIC_LABEL, Use.METADATA),
        keep_on_spans=_keep("span", Use.METRIC_LABEL, Use.METADATA),
        keep_on_span_events=_keep("spanevent", Use.METRIC_LABEL, Use.METADATA),
        keep_on_points=_keep("datapoint", Use.METRIC_LABEL),
        logs=logs,
        traces=traces,
        metrics=metrics,
    )
    return pipeline + "\n".join(_to_cloud(stack) if stack.cloud else _to_stores())


def _keep(context: str, *uses: Use) -> str:
    listed = json.dumps([name for name, rule in POLICY.items() if rule.use in uses])
    lines = textwrap.wrap(listed, 90, break_long_words=False, break_on_hyphens=False)
    return f"`keep_keys({context}.attributes, " + "\n\t\t\t\t".join(lines) + ")`"


def _to_stores() -> list[str]:
    return [_EXPORTER.substitute(name=name, client=f'endpoint = "{url}"') for name, url in _STORES.items()]


def _to_cloud(stack: Stack) -> list[str]:
    client = f'endpoint = sys.env("{names.CLOUD_ENDPOINT}")\n\t\tauth     = otelcol.auth.basic.cloud.handler'
    scraping = _CLOUD.substitute(
        user=names.CLOUD_USER,
        token=names.CLOUD_TOKEN,
        daemon=stack.daemon,
        machine=json.dumps(stack.machine, ensure_ascii=False),
        job=names.JOB,
        token_file=names.TOKEN_IN_CONTAINER,
    )
    return [_EXPORTER.substitute(name="cloud", client=client), scraping]
