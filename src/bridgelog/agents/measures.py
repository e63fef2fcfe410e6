"""Usage metrics of the CLIs whose count of input tokens includes the cache."""

from collections.abc import Iterator

from msgspec.structs import replace

from bridgelog.telemetry.hashing import Hasher
from bridgelog.telemetry.ingest.otlp.records import Point
from bridgelog.telemetry.observations import Measure, Quantity


def measures_of(
    point: Point, hasher: Hasher, agent_tool: str, session: str | None, quantity: Quantity
) -> Iterator[Measure]:
    measure = Measure(
        agent_tool,
        session,
        point.attributes.get("model"),
        quantity,
        hasher([point.resource, point.attributes]),
        point.start_ns / 1e9,
        point.at_ns / 1e9,
        point.value,
        point.cumulative,
    )
    yield measure
    if quantity.startswith("cache"):
        yield replace(measure, quantity="input_tokens", series=f"{measure.series}-", subtracts=True)
