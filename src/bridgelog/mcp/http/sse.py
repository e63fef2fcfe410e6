"""The one use of a private name of sse-starlette, which the MCP SDK streams its replies with."""

import anyio
from sse_starlette import EventSourceResponse


def disable_shutdown_polling() -> None:
    """From its first stream on, the library polls for a shutdown twice a second, and has no setting for it.

    The daemon ends its streams itself.
    """
    # Unlike an assignment, this fails if the name has gone.
    del EventSourceResponse._listen_for_exit_signal
    EventSourceResponse._listen_for_exit_signal = staticmethod(anyio.sleep_forever)  # type: ignore[method-assign]
