"""The protocol between the relay and the daemon.

On the agent socket, the client sends one JSON line that says what it is. MCP's own lines follow.
A daemon that runs as its own OS user first answers `{"refused": null}`, or with its reason. The relay then opens a
second link, of the kind `files`, on which it answers the daemon's `file_operations`.
"""

MESSAGE_BYTES = 16 * 1024 * 1024
# The only version of MCP that has JSON-RPC batches.
BATCHING_VERSION = "2025-03-26"
MOST_IN_BATCH = 100

# Keys of a call's `_meta`: the relay's name for it, and why the relay has emptied its arguments.
CALL_ID_KEY = "bridgelog/callId"
REFUSAL_KEY = "bridgelog/refusal"
# When the relay will answer the call by itself, on the monotonic clock.
DEADLINE_KEY = "bridgelog/deadline"
# The session that the agent CLI named in the relay's environment.
FIRST_SESSION_KEY = "bridgelog/firstSession"
# Earlier calls that the relay answered by itself, for the audit log: each is [id, tool, argument names, status].
ANSWERED_KEY = "bridgelog/answered"
MOST_ANSWERED = 1000

# Among its MCP lines, the daemon sends notes on the progress of calls that have a deadline. Each is [call id, state],
# where the state is one of these two, or the id of the earlier call that this one repeats.
NOTE_KEY = "bridgelog/note"
WAITING = "waiting"
STARTED = "started"
DEFAULT_WAIT_SECONDS = 45
