"""A wrapper that keeps a secret out of logs and tracebacks."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Secret:
    """A string whose `repr` hides it. Search for `.reveal(` to find each place where a secret is used."""

    _value: str = field(repr=False)

    def reveal(self) -> str:
        return self._value
