"""Runs a command line, and turns errors into a message and an exit code."""

import io
import sys

from bridgelog.cli.printing import discard_output, say
from bridgelog.core.errors import BridgelogError, UsageError


def run() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name or a target's output may have characters that this locale lacks.
        sys.stdout.reconfigure(errors="replace")
    try:
        _dispatch_and_flush(sys.argv[1:])
    except BrokenPipeError:
        discard_output(1, 2)
        sys.exit(1)
    except BridgelogError as error:
        say(f"bridgelog: {error}")
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except KeyboardInterrupt:
        import signal

        # A second Ctrl-C would print a traceback from whatever is being tidied up.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        sys.exit(130)
    except UnicodeEncodeError:
        # Python spells such bytes of an argument as lone surrogates, which no file or database takes.
        if not any("\udc80" <= character <= "\udcff" for character in "".join(sys.argv[1:])):
            raise
        say("bridgelog: An argument is not UTF-8. Check the encoding of your terminal or script.")
        sys.exit(2)
    except Exception as error:
        # Loaded here, since most commands never need it.
        import sqlite3

        # Such as a full disk, which any write can meet.
        if not isinstance(error, OSError | sqlite3.OperationalError):
            raise
        say(f"bridgelog: {error}")
        sys.exit(1)


def _dispatch_and_flush(arguments: list[str]) -> None:
    try:
        _dispatch(arguments)
        sys.exit(0)
    except SystemExit:
        print(end="", flush=True)
        raise


def _dispatch(arguments: list[str]) -> None:
    """Typer takes longer to load than these commands take to answer, or an import to find nothing new."""
    match arguments:
        case ["--help" | "-h" | "help"]:
            from bridgelog.cli.contents import overview

            print(overview())
        case ["status"] | ["status", "--json"]:
            from bridgelog.cli.admission import admit
            from bridgelog.cli.status import show_status

            admit("status")
            show_status(as_json="--json" in arguments)
        case ["import", *words] if all(word == "--json" or not word.startswith("-") for word in words):
            from pathlib import Path

            from bridgelog.cli.admission import admit
            from bridgelog.cli.importing import run_import

            admit("import")
            run_import([Path(word) for word in words if word != "--json"], as_json="--json" in words)
        case _:
            from bridgelog.cli.app import app

            app(prog_name="bridgelog")
