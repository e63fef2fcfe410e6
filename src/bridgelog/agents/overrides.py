"""The environment variables that an agent CLI prefers to what `setup` wrote."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from bridgelog.agents.exporter import Exporter

ON = "1|true|yes|on"
_AUTHORIZATION = re.compile(r"\bauthorization\W*[=:]", re.IGNORECASE)


class Override(NamedTuple):
    """Its value may be a key, and is never shown."""

    variable: str
    effect: str

    def __str__(self) -> str:
        return f"{self.variable} in your environment {self.effect}."


def if_set(variable: str, pattern: str, effect: str) -> Iterator[Override]:
    if variable in os.environ and re.fullmatch(pattern, os.environ[variable], re.IGNORECASE):
        yield Override(variable, effect)


def of_the_sdk(exporter: Exporter | None, *header_variables: str) -> Iterator[Override]:
    """Those that OpenTelemetry's own libraries read. With no exporter, the CLI sends to another collector."""
    if exporter is None:
        return
    yield from if_set("OTEL_TRACES_SAMPLER", ".*(always_off|traceidratio)", "can drop its spans")
    for variable in header_variables:
        headers = os.environ.get(variable, "")
        if _AUTHORIZATION.search(headers) and exporter.token not in headers:
            yield Override(variable, "replaces Bridgelog's token, so the daemon refuses what it sends")
