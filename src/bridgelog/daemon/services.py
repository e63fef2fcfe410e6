"""The long-lived services of one daemon, wired together."""

import asyncio
from collections.abc import Callable

from bridgelog.agents.readers import READERS
from bridgelog.api.phone.devices import Devices
from bridgelog.connectors.catalog import Catalog
from bridgelog.core.calls import Call, Cause, Person
from bridgelog.daemon.exporting import Exporting
from bridgelog.daemon.notifications import DesktopNotifier, RemoteNotifier
from bridgelog.gateway.admission import Admission
from bridgelog.gateway.approvals import Approvals
from bridgelog.gateway.call_events import CallEvents
from bridgelog.gateway.hooks import Hooks
from bridgelog.gateway.operations import Operations
from bridgelog.gateway.pipeline import Pipeline
from bridgelog.gateway.recorder import Recorder
from bridgelog.gateway.recovery import Recoveries
from bridgelog.gateway.request import Request
from bridgelog.gateway.rights import Authority
from bridgelog.gateway.shell_watch.detector import ShellWatch
from bridgelog.gateway.shell_watch.entries import ShellEntries
from bridgelog.gateway.tools.builtin import own_tools
from bridgelog.gateway.tools.records import record_tools
from bridgelog.gateway.tools.telemetry import TelemetryTools
from bridgelog.guards.grants import Grants
from bridgelog.guards.pauses import Pauses
from bridgelog.host.home import Home
from bridgelog.identity.directory import Directory
from bridgelog.identity.sessions import Sessions
from bridgelog.masking.masker import Masker
from bridgelog.records.audit import activity
from bridgelog.records.journal import Journal
from bridgelog.records.writer import Records
from bridgelog.telemetry.hashing import Hasher
from bridgelog.telemetry.ingest.catch_up import CatchUp
from bridgelog.telemetry.ingest.client import LedgerClient


class Services:
    def __init__(self, home: Home, port: int) -> None:
        self.home = home
        self.port = port
        self.url = f"http://127.0.0.1:{port}"
        self.catalog = Catalog(home)
        # With a broken file there is no last good configuration to keep, so the start fails here.
        self.listen = self.catalog.config().listen
        # Where people and HTTP agents reach the daemon, if that is not `url`.
        self.public_url = self.listen.url
        self.journal = Journal()
        self.directory = Directory(home, self.journal.state_changed)
        self.authority = Authority(self.catalog, self.directory)
        self.sessions = Sessions(self.directory.agents, self.journal.state_changed)
        self.pauses = Pauses(self.directory.database, self.directory.saver, self.journal.state_changed)
        self.grants = Grants(self.journal.state_changed)
        self.phones = Devices(self.directory)
        # By the part that has one. See `problems`.
        self.troubles: dict[str, str | None] = {}
        self._desktop = DesktopNotifier(self.catalog)
        self._remote = RemoteNotifier(self.catalog, self.phones, self._report_on_notice)
        self.holds = Approvals(self.journal, self.grants, self._announce)
        self.records = Records(home, self.catalog.config, self.catalog.vault)
        self.ledger = LedgerClient(home)
        self.exporting = Exporting(home, self.ledger, self.journal.state_changed)
        self.records.log.listeners += self.exporting.audited, self.ledger.expect_calls
        self.catching_up = CatchUp(home, self.ledger)
        hasher = Hasher.of(home)
        observations = CallEvents([reader(hasher) for reader in READERS], self.ledger.hold)
        self.recorder = Recorder(self.catalog, self.records, self.directory.people.owner, observations)
        admission = Admission(
            self.catalog, self.authority, self.recorder, self.holds, self.pauses, self.grants
        )
        recoveries = Recoveries(self.catalog, self.journal, self.records, self._masker)
        operations = Operations(self.records, recoveries)
        tools = [*own_tools(self.catalog, operations), *record_tools(home)]
        tools += TelemetryTools(home, self.ledger, self._masker).tools
        self.pipeline = Pipeline(
            self.catalog, self.authority, admission, operations, self.journal, self.recorder, tools
        )
        shell_watch = ShellWatch(
            self.catalog,
            self.authority,
            self.directory.agents,
            self.sessions,
            self.pipeline.current_masker,
            hasher,
            ShellEntries(self.journal),
        )
        self.hooks = Hooks(self.ledger, shell_watch)
        self.on_change: list[Callable[[], None]] = [self.exporting.reload]
        self.stop_requested = asyncio.Event()
        recoveries.resume()

    def changed(self) -> None:
        """Acts on a change of `config.toml`, the vault or the directory, whichever process made it."""
        for operation in self.pipeline.operations.in_progress():
            if self.authority.is_revoked(operation.call.session):
                operation.stop(Cause.CUT_OFF)
        for react in self.on_change:
            react()
        self.records.note_settings(self.directory.people.owner)
        self.journal.state_changed()

    def problems(self) -> list[str]:
        """What the human should mend, though the daemon runs on."""
        problems = [trouble for trouble in self.troubles.values() if trouble]
        if mistake := self.catalog.store.problem:
            problems.append(str(mistake))
        if fault := self.records.log.problem:
            problems.append(f"Writes are rejected, because the audit log cannot be written: {fault}")
        if fault := self.directory.saver.problem:
            problems.append(
                f"Recent pauses, revocations and sign-ins are in force, but not saved yet ({fault}). "
                "They would be lost if the daemon stopped now."
            )
        return problems

    def note(self, person: Person, text: str, connection: str | None = None) -> None:
        self.records.note(activity.by_human(person, text, connection))

    def note_on_call(self, person: Person, text: str, call: Call) -> None:
        self.records.note(activity.about_call(person, text, call))

    def _masker(self) -> Masker:
        return self.pipeline.current_masker()

    def _announce(self, request: Request) -> None:
        self._desktop.announce(request)
        self._remote.announce()

    def _report_on_notice(self, trouble: str | None) -> None:
        self.troubles["notice"] = trouble
        self.journal.state_changed()

    def close(self) -> None:
        self.records.close()
        self.directory.saver.close()
        self.directory.database.close()
