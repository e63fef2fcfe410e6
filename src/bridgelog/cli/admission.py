"""The checks that come before every command."""

from bridgelog.cli.guests import redirect_guests
from bridgelog.cli.humans_only import refuse_agents
from bridgelog.host.home import Home

# These write to the home themselves. The daemon makes the same check for the commands that go through it.
_CHANGING_THE_HOME = ("add", "agents", "edit", "export", "import", "mark", "people", "remove", "setup", "ssh")


def admit(command: str | None) -> None:
    refuse_agents(command)
    redirect_guests(command)
    if command in _CHANGING_THE_HOME:
        from bridgelog.daemon.versions import refuse_newer_home

        refuse_newer_home(Home.current())
