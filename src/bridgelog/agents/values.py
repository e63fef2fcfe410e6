"""Values whose types differ between a CLI's sources and versions. One of the wrong type is unknown."""

from typing import Any

_LARGEST = 1e12


def text(value: object) -> str | None:
    return value if isinstance(value, str) and value else None


def amount(value: Any) -> float | None:
    if value is None:
        return None
    try:
        number = float(value)
    except (TypeError, ValueError):
        return None
    return number if 0 <= number < _LARGEST else None


def count(value: Any) -> int | None:
    if type(value) is int and 0 <= value < _LARGEST:
        return value
    return None if value is None or (number := amount(value)) is None else int(number)


def succeeded(value: object) -> bool:
    return value not in (False, "false", "False")
