"""The class of an error, which is all that the ledger keeps of it."""

# The first class with a phrase in the text is taken.
_PHRASES = {
    "interrupted": ("interrupted by user", "aborted by user", "was cancelled", "was canceled"),
    "timeout": ("timed out", "etimedout", "deadline exceeded", "timeouterror", "timeout exceeded"),
    "rate_limit": ("rate limit", "rate_limit", "too many requests", "resource_exhausted", "overloaded"),
    "permission": ("permission denied", "eacces", "not permitted", "access denied", "unauthorized", "forbidden"),
    "network": ("connection refused", "econnrefused", "connection reset", "could not resolve", "unreachable"),
    "no_match": ("string to replace not found", "failed to find expected lines", "0 occurrences found"),
    "not_found": ("no such file", "not found", "does not exist", "enoent", "not_found", "no module named"),
    "invalid_input": ("inputvalidationerror", "invalid", "syntax error", "usage:", "has not been read yet"),
    "conflict": ("merge conflict", "already exists", "modified since read"),
}  # fmt: skip
_EXIT_CODES = {124: "timeout", 126: "permission", 127: "not_found", 130: "interrupted", 137: "killed"}
# A cause is named at the start or the end. The middle of a long output mentions anything.
_EDGE_CHARACTERS = 500


def error_class(text: str | None, exit_code: int | None = None) -> str:
    """Returns the class of an error, which is all that the ledger keeps of it."""
    if exit_code in _EXIT_CODES:
        return _EXIT_CODES[exit_code]
    edges = (
        f"{text[:_EDGE_CHARACTERS]}\n{text[_EDGE_CHARACTERS:][-_EDGE_CHARACTERS:]}".lower() if text else ""
    )
    for name, phrases in _PHRASES.items():
        if any(phrase in edges for phrase in phrases):
            return name
    return "nonzero_exit" if exit_code else "other"
