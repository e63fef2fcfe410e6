"""In the worker: from a delivery's bytes to what the ledger keeps of it. The content ends here."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from typing import Any

import orjson

from bridgelog.agents.readers import READERS
from bridgelog.agents.turn_ends import finished_transcripts
from bridgelog.host import location
from bridgelog.host.home import Home
from bridgelog.telemetry import native
from bridgelog.telemetry.hashing import Hasher
from bridgelog.telemetry.ingest.json_repair import well_formed
from bridgelog.telemetry.ingest.messages import Delivery, Export, Hook
from bridgelog.telemetry.ingest.otlp.decoding import Decoder, gunzip
from bridgelog.telemetry.ingest.otlp.records import Attributes, LogRecord, Record, Span
from bridgelog.telemetry.ingest.reader import MALFORMED, Reader
from bridgelog.telemetry.labels import label
from bridgelog.telemetry.native import Kept, NativeSource
from bridgelog.telemetry.observations import Fact

_MOST_SERVICES = 20


@dataclass(slots=True)
class Unpacked:
    person: int
    facts: list[Fact] = field(default_factory=list)
    kept: list[Kept] = field(default_factory=list)
    senders: dict[str, NativeSource] = field(default_factory=dict)
    # For the daemon, once all this is committed.
    answer: Any = None


class Unpacker:
    def __init__(self, home: Home, hasher: Hasher) -> None:
        self._home = home
        self._readers = {reader.name: reader(hasher) for reader in READERS}
        self._hasher = hasher

    def unpack(self, delivery: Delivery) -> Unpacked:
        if isinstance(delivery, Export):
            return self._export(delivery)
        if isinstance(delivery, Hook):
            return self._hook(delivery)
        return Unpacked(delivery.person, [*delivery.observations])

    def _hook(self, hook: Hook) -> Unpacked:
        unpacked = Unpacked(hook.person, answer=[])
        if (reader := self._readers.get(hook.cli)) is None:
            return unpacked
        sender = unpacked.senders[hook.cli] = NativeSource(
            hook.cli, "hooks", reader.agent_tool, 1, 0, hook.at
        )
        try:
            payload = orjson.loads(well_formed(hook.payload))
            unpacked.facts = list(reader.hook(payload, hook.at))
            if not location.shared_socket(str(self._home.path)):
                unpacked.answer = finished_transcripts(self._home, hook.cli, payload)
        except (*MALFORMED, RecursionError):
            sender.malformed = 1
        return unpacked

    def _export(self, export: Export) -> Unpacked:
        unpacked = Unpacked(export.person)
        decoder = Decoder(export.encoding, int(export.at * 1e9))
        resource: Attributes = {}
        for run in decoder.runs(export.signal, gunzip(export.body) if export.gzipped else export.body):
            reader, sender = self._sender(resource := run[0].resource, export, unpacked.senders)
            sender.records += len(run)
            by_author = [(reader, run)] if reader else groupby(run, partial(self._author, sender.service))
            for author, records in by_author:
                if author:
                    sender.malformed += self._read(author, list(records), unpacked)
        if decoder.malformed:
            self._sender(resource, export, unpacked.senders)[1].malformed += decoder.malformed
        unpacked.answer = sum(sender.malformed for sender in unpacked.senders.values())
        return unpacked

    def _sender(
        self, resource: Attributes, export: Export, senders: dict[str, NativeSource]
    ) -> tuple[Reader | None, NativeSource]:
        service = label(resource.get("service.name")) or "unknown_service"
        reader = next((reader for reader in self._readers.values() if reader.sends_as(service)), None)
        if reader is None and service not in senders and len(senders) >= _MOST_SERVICES:
            service = "other"
        new = NativeSource(service, export.signal, reader.agent_tool if reader else None, 0, 0, export.at)
        return reader, senders.setdefault(service, new)

    def _author(self, service: str, record: Record) -> Reader | None:
        """Of a record whose resource names no service."""
        if not service.startswith("unknown_service"):
            return None
        names = f"{record.event_name} {record.body}" if isinstance(record, LogRecord) else record.name
        return next((reader for reader in self._readers.values() if reader.namespace in names), None)

    def _read(self, reader: Reader, run: list[Record], unpacked: Unpacked) -> int:
        """Returns how many were malformed.

        Each step is done for the whole run before the next. That keeps its code in the processor's cache, and
        takes a quarter less time than taking each record through all steps.
        """
        try:
            facts = [fact for record in run for fact in _facts(reader, record)]
            named = [(record, name) for record in run if (name := reader.keeps(record))]
            unpacked.kept += native.keep(named, self._hasher, reader.agent_tool)
        except (*MALFORMED, RecursionError):
            return 1 if len(run) == 1 else sum(self._read(reader, [record], unpacked) for record in run)
        unpacked.facts += facts
        return 0


def _facts(reader: Reader, record: Record) -> Iterable[Fact]:
    if isinstance(record, LogRecord):
        return reader.log(record)
    return reader.span(record) if isinstance(record, Span) else reader.point(record)
