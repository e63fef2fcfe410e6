"""`env` and `hook`: print the OpenTelemetry variables, and take a hook event from an agent CLI."""

from typing import Annotated

import typer

from bridgelog.agents.registry import manifests
from bridgelog.cli.output import JsonFlag, print_json
from bridgelog.core.errors import UsageError
from bridgelog.host.home import Home

commands = typer.Typer()

_CLIS = [cli.name for cli in manifests() if cli.hook_reader]


@commands.command()
def env(as_json: JsonFlag = True) -> None:
    """Print, as JSON, the variables with which an OpenTelemetry exporter sends to Bridgelog."""
    from bridgelog.agents.setup.exporter import exporter_for

    print_json(exporter_for(Home.current()).variables)


@commands.command()
def hook(
    name: Annotated[str, typer.Argument(metavar="|".join(_CLIS), help="The agent CLI.")],
    event: Annotated[str, typer.Argument(metavar="[JSON]", help="The event. By default, stdin has it.")] = "",
    steer: Annotated[bool, typer.Option("--steer", help="Wait briefly for an answer, and print it.")] = False,
) -> None:
    """Take one hook event from an agent CLI. It always exits 0, and never starts the daemon."""
    # A valid call never gets here: `__main__` runs it before anything is imported.
    raise UsageError(f"`hook` knows {', '.join(_CLIS)}, and not {name!r}.")
