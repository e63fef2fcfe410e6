"""An LRU cache for functions of a text, which skips long texts so that its memory is bounded."""

import functools
from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar, cast

More = ParamSpec("More")
T = TypeVar("T")


def cache_short_texts(
    *, texts: int, longest: int
) -> Callable[[Callable[Concatenate[str, More], T]], Callable[Concatenate[str, More], T]]:
    """Caches up to `texts` results, for texts of up to `longest` characters. A result must be immutable."""

    def decorate(work: Callable[Concatenate[str, More], T]) -> Callable[Concatenate[str, More], T]:
        cached = cast(Callable[Concatenate[str, More], T], functools.lru_cache(texts)(work))

        def wrapper(text: str, /, *more: More.args, **named: More.kwargs) -> T:
            return (cached if len(text) <= longest else work)(text, *more, **named)

        return functools.update_wrapper(wrapper, work)

    return decorate
