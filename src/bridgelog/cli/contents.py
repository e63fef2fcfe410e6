"""The table of commands: what `bridgelog --help` says, and which module to load for each."""

from collections import namedtuple

# `module` is in this package. Its `commands` either has a command of that name, or is the group of that name.
Entry = namedtuple("Entry", ["name", "module", "summary"])

SECTIONS = {
    "Get started": [
        Entry("demo", "demo", "Watch two scripted agents work, in a throw-away home."),
        Entry("setup", "setup", "Register Bridgelog with an agent CLI."),
        Entry("open", "daemon", "Open the web app."),
        Entry("doctor", "doctor", "Check each link from agent to target, and say how to mend it."),
    ],
    "Connections": [
        Entry("add", "connections", "Test a connection and save it."),
        Entry("list", "connections", "List the connections."),
        Entry("edit", "connections", "Change a connection."),
        Entry("remove", "connections", "Remove a connection and its secrets."),
        Entry("check", "connections", "Log in to a connection, and say what answered."),
        Entry("ssh", "shell", "Open your own shell on a server, with the saved credential."),
    ],
    "Watch and steer": [
        Entry("watch", "journal", "Show agents' calls live, with their output."),
        Entry("journal", "journal", "Show the recent calls, with their output."),
        Entry("approvals", "controls", "List the calls that wait for you, and the grants and pauses."),
        Entry("approve", "controls", "Let a held call run."),
        Entry("deny", "controls", "Reject a held call."),
        Entry("ungrant", "controls", "End a grant early."),
        Entry("cancel", "controls", "Stop a call that is running or held."),
        Entry("pause", "controls", "Hold all new calls to targets."),
        Entry("resume", "controls", "Lift a pause."),
        Entry("phone", "phone", "Pair a phone, to follow calls and answer approvals from it."),
    ],
    "Guards and access": [
        Entry("explain", "explain", "Say what the guard would do with a command, and why."),
        Entry("mask", "mask", "Copy stdin to stdout with secrets masked."),
        Entry("agents", "agents", "List, add and revoke agents."),
        Entry("people", "people", "Share this daemon with a team."),
    ],
    "Records": [
        Entry("history", "history", "Show the commands that agents ran or tried."),
        Entry("activity", "history", "Show what agents and people did, in plain lines."),
        Entry("audit", "audit", "Show, export or verify the audit log."),
        Entry("stats", "stats", "Show sessions, tokens, cost, tool calls and failures."),
        Entry("insights", "insights", "Find what wastes time and money, and what to change."),
        Entry("mark", "insights", "Record a change to a prompt, a skill or a setting."),
        Entry("compare", "insights", "Judge whether a marked change worked."),
        Entry("import", "importing", "Read the agent CLIs' transcripts into the ledger."),
        Entry("export", "export", "Send telemetry and the audit log to an OTLP receiver."),
        Entry("grafana", "grafana", "Write the files of a Grafana stack, with a dashboard."),
    ],
    "The daemon": [
        Entry("status", "daemon", "Say whether the daemon runs, and where."),
        Entry("start", "daemon", "Start the daemon in the background."),
        Entry("stop", "daemon", "Stop the daemon."),
        Entry("serve", "daemon", "Run the daemon in the foreground."),
        Entry("repair", "repair", "Rebuild a damaged database from its readable rows."),
        Entry("service", "service", "Start the daemon at login, or run it as its own OS user."),
    ],
    "For agent CLIs": [
        Entry("mcp", "daemon", "Serve MCP on stdin and stdout."),
        Entry("hook", "env", "Take one hook event."),
        Entry("env", "env", "Print the variables that send OpenTelemetry to Bridgelog."),
    ],
}

ENTRIES = {entry.name: entry for entries in SECTIONS.values() for entry in entries}

_OPENING = """\
Usage: bridgelog [OPTIONS] COMMAND [ARGS]...

  Lets coding agents work on your servers without a credential, while you watch."""

_CLOSING = """\
Options:
  --version             Print the version.
  --install-completion  Set up tab completion for the current shell.
  --show-completion     Print the script that does so.
  --help                Show this. After a command, show that command's help."""


def overview() -> str:
    width = max(map(len, ENTRIES))
    sections = (
        "\n".join([f"{heading}:", *(f"  {entry.name:{width}}  {entry.summary}" for entry in entries)])
        for heading, entries in SECTIONS.items()
    )
    return "\n\n".join([_OPENING, *sections, _CLOSING])
