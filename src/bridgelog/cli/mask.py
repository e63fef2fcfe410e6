"""`mask`: the masker as a filter."""

import codecs
import signal
import sys
from typing import TYPE_CHECKING

import typer

from bridgelog.host.home import Home

if TYPE_CHECKING:
    from bridgelog.masking.masker import Masker

commands = typer.Typer()

_READ_BYTES = 256 * 1024


@commands.command()
def mask() -> None:
    """Copy stdin to stdout with secrets masked, as it arrives."""
    # Ends quietly, as filters do, when the reader leaves or the user interrupts.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    stream = masker_of(Home.current()).stream()
    decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
    with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as source:
        while data := source.read(_READ_BYTES):
            _write(stream.feed(decoder.decode(data)))
    _write(stream.finish(decoder.decode(b"", final=True)))


def masker_of(home: Home) -> "Masker":
    from bridgelog.masking.masker import Masker

    if not home.vault.exists():
        return Masker()
    # Imported here, since it takes longer than all the rest of the start.
    from bridgelog.vault.vault import Vault

    return Masker(Vault(home).values())


def _write(text: str) -> None:
    sys.stdout.buffer.write(text.encode("utf-8", "surrogateescape"))
    sys.stdout.buffer.flush()
