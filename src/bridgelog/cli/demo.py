"""`demo`: a tour that needs no server, account or model."""

from typing import Annotated

import typer

from bridgelog.cli.client import Client
from bridgelog.cli.output import say

commands = typer.Typer()


@commands.command()
def demo(
    open_browser: Annotated[
        bool, typer.Option("--open/--no-open", help="Open the web app in a browser.")
    ] = True,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The web app's port. 0 picks a free one.")] = 0,
    fast: Annotated[bool, typer.Option("--fast", help="Play with no pauses.")] = False,
    exit_when_done: Annotated[
        bool, typer.Option("--exit-when-done", help="End with the story, and do not wait for Ctrl-C.")
    ] = False,
) -> None:
    """Watch two scripted agents look into a full disk, in a throw-away home."""
    say("Starting the demo in a temporary folder ...")
    from bridgelog.demo import run

    options = run.Options(
        port=port, open_browser=open_browser, fast=fast, exit_when_done=exit_when_done, client_for=Client
    )
    run.run(options, show_link=lambda link: print(link, flush=True), narrate=say)
