"""The transcripts to read when a turn, a subagent or a session ends."""

import os
from pathlib import Path

import msgspec

from bridgelog.agents.followed import followed
from bridgelog.agents.readers import READERS
from bridgelog.host.home import Home
from bridgelog.host.protocol import TURN_ENDS
from bridgelog.telemetry.ingest.json_repair import well_formed
from bridgelog.telemetry.ingest.reader import Row
from bridgelog.telemetry.ingest.transcripts.upload import upload


def finished_transcripts(home: Home, cli: str, payload: Row) -> list[Path]:
    """A payload could name any file, so only those in the CLI's followed folders count."""
    if payload.get("hook_event_name") not in TURN_ENDS or not (entry := followed(home).get(cli)):
        return []
    named = [path for reader in READERS if reader.name == cli for path in reader.transcripts_of(payload)]
    paths = [path.resolve() for path in named if os.path.isfile(path)]
    return [path for path in paths if any(map(path.is_relative_to, entry.folders))]


def carry_finished(cli: str, payload: bytes) -> None:
    home = Home.current()
    if paths := finished_transcripts(home, cli, msgspec.json.decode(well_formed(payload))):
        upload(home, paths)
