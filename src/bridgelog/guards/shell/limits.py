"""Limits on the work of classifying one command. A command that exceeds any of them is a write."""

MAX_CHARACTERS = 256_000
MAX_NESTING = 40
# A step is one command or word, counted again each time that a loop or a function repeats it.
MAX_STEPS = 50_000
# The items of a brace expansion, and the combinations of loop variables in one command.
MAX_ALTERNATIVES = 1024


class LimitError(Exception):
    """A limit was exceeded. The message completes the sentence "The command has…"."""
