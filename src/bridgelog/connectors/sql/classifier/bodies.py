"""Reads the body of a stored function, since a server takes its author's word that it only reads."""

from bridgelog.connectors.sql.classifier.queries import CHANGES, Function, unknown_call
from bridgelog.connectors.sql.classifier.tokens import Dialect, Phrase, scan

# A read-only transaction stops most writes. It does not stop all of these, and EXECUTE may run anything.
_EFFECTS = {
    *CHANGES,
    *("ALTER", "CALL", "COPY", "DROP", "DUMPFILE", "EXECUTE", "GLOBAL", "GRANT", "KILL", "LOCK", "NOTIFY"),
    *("OUTFILE", "PERSIST", "PERSIST_ONLY", "SHARE", "TRUNCATE", "<executable>", "<escaped_name>"),
}
_ALSO_FUNCTIONS = ("INSERT", "REPLACE", "TRUNCATE")
# Words of the procedural languages.
_SYNTAX = {"RETURN", "IF", "ELSIF", "ELSEIF", "WHILE", "UNTIL", "QUERY", "TABLE", "DEFAULT", "ATOMIC"}


def called_by(body: str, dialect: Dialect) -> frozenset[Function] | None:
    """The functions that it calls and that are not known to only read. None if it may do more than read."""
    phrase = Phrase([token for token in scan(body, dialect) if token.kind != "comment"], dialect)
    if not phrase.is_whole:
        return None
    for at, word in enumerate(phrase.keys):
        if (
            word in _EFFECTS
            and phrase[at - 1] != "."
            and not (word in _ALSO_FUNCTIONS and phrase[at + 1] == "(")
        ):
            return None
    finding = unknown_call(phrase, _SYNTAX)
    return finding.functions or None if finding else frozenset()
