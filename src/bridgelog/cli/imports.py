"""The command `import`. Its plain uses go from `entry` to `importing`, without Typer."""

from pathlib import Path
from typing import Annotated

import typer

from bridgelog.cli.output import JsonFlag

commands = typer.Typer()


@commands.command("import")
def import_transcripts(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[PATH]...",
            readable=False,
            help="Files or folders. By default, the agent CLIs' own folders.",
        ),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Read the transcripts of Claude Code, Codex and Gemini CLI. Run again, it reads only what is new."""
    from bridgelog.cli.importing import run_import

    run_import(paths or [], as_json=as_json)
