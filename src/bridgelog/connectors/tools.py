"""How a tool and its arguments are declared."""

import json
from dataclasses import dataclass

from pydantic import BaseModel, ConfigDict, Field

from bridgelog.home.protocol import DEFAULT_WAIT_SECONDS as DEFAULT_WAIT_SECONDS

LONGEST_SECONDS = 7 * 24 * 3600


class Arguments(BaseModel):
    """A tool's input schema. Descriptions reach the model with each session, so keep them short."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class TargetArguments(Arguments):
    connection: str
    timeout: float | None = Field(None, gt=0, le=LONGEST_SECONDS, description="Seconds until stopped")
    wait: float = Field(
        DEFAULT_WAIT_SECONDS, ge=0, le=LONGEST_SECONDS, description="Seconds until you must poll"
    )

    def as_shown(self) -> str:
        """For the journal, when no job could be made of them."""
        given = self.model_dump(exclude=set(TargetArguments.model_fields), exclude_defaults=True)
        return json.dumps(given, ensure_ascii=False)


@dataclass(frozen=True, slots=True)
class Tool:
    name: str
    description: str
    arguments: type[Arguments]
    read_only: bool = False
    # How the journal introduces a call's command, and what it calls its input.
    prompt: str = "$"
    input_label: str = "stdin"
    # What the activity log calls one of its calls.
    subject: str = "Call"
