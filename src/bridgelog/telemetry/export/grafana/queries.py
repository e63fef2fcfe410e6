"""The dashboard's PromQL and LogQL."""

from bridgelog.telemetry.export import families
from bridgelog.telemetry.export.families import Family

RANGE, STEP = "$__range", "$__interval"
# The Overview's filters, as labels and as the dashboard's variables.
FILTERS = {"agent_tool": "Agent", "tool_type": "Tool type", "project": "Project", "model": "Model"}

# How far back to look for a counter's earlier value, since a machine may have been off.
_LOOK_BACK = "14d"


def count(family: Family, window: str, by: str = "", only: str = "", suffix: str = "") -> str:
    """How much a counter rose, exactly.

    `increase()` would extrapolate, and miss each series' first count, which for a rare tool is the only one.
    These counters never fall, so a subtraction does, and a series with no past counts in full.
    """
    matchers = [
        f'{name}=~"${name}"' for name in ("instance", *FILTERS) if name in ("instance", *family.labels)
    ]
    series = f"{family.name}{suffix}{{{', '.join(filter(None, [*matchers, only]))}}}"
    now, before = (
        f"last_over_time({series}[{window}])",
        f"last_over_time({series}[{_LOOK_BACK}] offset {window})",
    )
    return f"sum{f' by ({by}) ' if by else ''}(clamp_min({now} - {before}, 0) or {now})"


def failed_share(by: str = "", only: str = "") -> str:
    """The share of calls that failed. Denied calls did not run, so they are not counted."""
    failed, calls, denied = (
        count(family, RANGE, by, only)
        for family in (families.TOOL_FAILURES, families.TOOL_CALLS, families.TOOL_DENIALS)
    )
    return f"{failed} / ({calls} - {denied} > 0)"


def duration(quantile: float, by: str = "", only: str = "") -> str:
    buckets = count(families.TOOL_DURATION, RANGE, f"le, {by}" if by else "le", only, "_bucket")
    # With no call in the range, the quantile is NaN.
    return f"histogram_quantile({quantile}, {buckets}) >= 0"


def events(*stages: str) -> str:
    filters = [f'{name}=~"${name}"' for name in FILTERS]
    return " | ".join(['{service_name="$service", service_instance_id=~"$instance"}', *filters, *stages])


def feed(*stages: str) -> str:
    fields = ("project", "tool", "bash_cli", "mcp_server", "skill", "subagent_type", "model", "error_class")
    known = "".join(f"{{{{with .{name}}}}}  {{{{.}}}}{{{{end}}}}" for name in fields)
    timed = '{{with .duration_ms}}  {{printf "%.0f" (float64 .)}} ms{{end}}'
    return events(*stages, 'line_format `{{printf "%-19s" .event}} {{.agent_tool}}' + known + timed + "`")
