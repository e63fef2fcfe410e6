"""The JSON object that an agent gets back."""

import logging
import sqlite3
from typing import Any

from pydantic_core import to_json

from bridgelog.core.calls import Call, CallFailure, Cause, Status
from bridgelog.core.errors import BridgelogError
from bridgelog.host import crashes
from bridgelog.masking.masker import Masker
from bridgelog.store.database import is_damage

Reply = dict[str, Any]

# Claude Code and Gemini CLI cut longer results, or move them to a file.
REPLY_CHARACTERS = 27_900
_REASON_CHARACTERS = 1_500
_DAMAGED = (
    "Nothing ran, because a database of Bridgelog's is damaged. Tell the user to run `bridgelog repair`."
)

logger = logging.getLogger(__name__)


def basic_reply(call: Call) -> Reply:
    reply = {"id": call.id, "status": call.status.value}
    if call.reason:
        reply["reason"] = call.reason
    if call.rule and call.status in (Status.REJECTED, Status.AWAITING_APPROVAL):
        reply["rule"] = call.rule
    return reply


def as_text(reply: Reply) -> str:
    return to_json(reply).decode()


def is_error(reply: Reply) -> bool:
    return reply["status"] not in (Status.OK, Status.RUNNING, Status.AWAITING_APPROVAL)


def fail(call: Call, error: Exception, masker: Masker) -> None:
    """Ends the call with the error's cause."""
    if isinstance(error, BridgelogError):
        error = CallFailure(Cause.LOCAL_FAULT, f"Tell the user: {error}")
    if isinstance(error, sqlite3.Error) and is_damage(error) and call.writes is None:
        error = CallFailure(Cause.LOCAL_FAULT, _DAMAGED)
    failure = error if isinstance(error, CallFailure) else _crash(call, error)
    call.cause, call.status = failure.cause, failure.cause.status
    # A file name that is not UTF-8 cannot be sent as JSON.
    reason = masker.mask(failure.reason).encode(errors="replace").decode()
    call.reason = reason if len(reason) <= _REASON_CHARACTERS else reason[:_REASON_CHARACTERS] + "..."


def _crash(call: Call, error: Exception) -> CallFailure:
    logger.error("Call %s crashed with %s\n%s", call.id, type(error).__name__, crashes.describe(error))
    if call.connection and call.writes is None:
        return CallFailure(
            Cause.GUARD_FAILED,
            "Nothing ran, because Bridgelog's guard failed on this call. Try a simpler form, and tell the user.",
        )
    return CallFailure(
        Cause.CRASH,
        f"Bridgelog had an internal error ({type(error).__name__}). Check whether the call took effect before "
        "you repeat it, and tell the user: daemon.log in Bridgelog's home has the details.",
    )
