"""Keeps what is worked out from a text alone, for texts that come again and again."""

import functools
from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar, cast

More = ParamSpec("More")
T = TypeVar("T")


def remembering(
    *, texts: int, longest: int
) -> Callable[[Callable[Concatenate[str, More], T]], Callable[Concatenate[str, More], T]]:
    """A longer text is worked out each time. The result is shared, so it must be immutable."""

    def decorate(work: Callable[Concatenate[str, More], T]) -> Callable[Concatenate[str, More], T]:
        cached = cast(Callable[Concatenate[str, More], T], functools.lru_cache(texts)(work))

        def recall(text: str, /, *more: More.args, **named: More.kwargs) -> T:
            return (cached if len(text) <= longest else work)(text, *more, **named)

        return functools.update_wrapper(recall, work)

    return decorate
