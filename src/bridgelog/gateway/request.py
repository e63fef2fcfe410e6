"""A call to a target with everything that was fixed when it arrived."""

from dataclasses import dataclass

from bridgelog.connectors.contract import Job, Target, TargetArguments, Tool
from bridgelog.core.calls import Call
from bridgelog.gateway.rights import Rights
from bridgelog.masking.masker import Masker
from bridgelog.records.journal import Entry


@dataclass(frozen=True, slots=True, eq=False)
class Request:
    entry: Entry
    # Unmasked. Only the job and the approval card may read them.
    arguments: TargetArguments
    target: Target
    job: Job
    masker: Masker
    tool: Tool
    # As read on arrival. None if preparing the job meant waiting, since they may have changed meanwhile.
    rights: Rights | None

    @property
    def call(self) -> Call:
        return self.entry.call

    @property
    def setting(self) -> object:
        return self.target.route, self.job.facts.input
