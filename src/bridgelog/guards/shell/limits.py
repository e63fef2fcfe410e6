"""How much is looked at. A command past any of these is a write."""

MAX_CHARACTERS = 256_000
MAX_NESTING = 40
# One for each command and each word, every time that a loop or a function makes it worth another look.
MAX_STEPS = 50_000
# The items of a brace expansion, and the combinations of loop variables in one command.
MAX_ALTERNATIVES = 1024


class LimitError(Exception):
    """Its text completes "The command has…"."""
