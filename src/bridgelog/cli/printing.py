"""Lines for the terminal. Apart from `output`, so that `status` can print without loading Typer."""

import json
import os
import re
import sys

# Control characters but tab and newline, and the marks that reorder text.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def harmless(text: str) -> str:
    """Spells out the characters that a terminal would act on."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def say(message: str) -> None:
    print(harmless(message), file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2 if sys.stdout.isatty() else None), flush=True)


def discard_output(*descriptors: int) -> None:
    """For a reader such as `head` that has had enough. Python flushes once more at exit, and would complain."""
    for descriptor in descriptors:
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
