"""What a request cost where its CLI does not say: by the user's prices, or else by genai-prices' list."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from bridgelog.telemetry.ledger.event import Event
from bridgelog.telemetry.ledger.observations import MOST_USD

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, TieredPrices

# Dollars for a million tokens: fresh, read from the cache, written to it, written for an hour, and of output.
Rates = tuple[float, ...]

# What gateways, releases and context sizes add to a name without making it another model.
_DECORATION = re.compile(
    r"^.*/|^(\w+\.)?anthropic\.|(\[\w+\]|-v\d+(:\d+)?|[-@]\d{8}|-\d{4}-\d\d-\d\d|-latest|-(preview|exp)(-\d\d-\d+)?)+$"
)


def plain_name(model: str) -> str:
    return _DECORATION.sub("", model.lower())


def cost_of(event: Event, overrides: Mapping[str, Rates]) -> float | None:
    model, fresh, output = event.model, event.input_tokens, event.output_tokens
    if model is None or (fresh is None and output is None):
        return None
    fresh, output, read = fresh or 0, output or 0, event.cache_read_tokens or 0
    for_an_hour = event.cache_write_1h_tokens or 0
    written = max((event.cache_write_tokens or 0) - for_an_hour, 0)
    rates = overrides and (overrides.get(model.lower()) or overrides.get(plain_name(model)))
    if not rates:
        # A tier goes by the size of one request, which a metric does not tell.
        size = fresh + read + written + for_an_hour if event.kind == "request" else 0
        for above, tier in _list_prices(model, int(event.at // 3600)):
            if size > above:
                rates = tier
    if not rates:
        return None
    millionths = (
        fresh * rates[0] + read * rates[1] + written * rates[2] + for_an_hour * rates[3] + output * rates[4]
    )
    cost = round(millionths * 1e3) / 1e9
    return cost if cost <= MOST_USD else None


@lru_cache(16_384)
def _list_prices(model: str, hour: int) -> list[tuple[int, Rates]]:
    """Returns the rates in force then, each with the size above which it applies, the lowest tier first."""
    listed = _listed_model(model)
    if listed is None:
        return []
    prices = vars(listed.get_prices(datetime.fromtimestamp(hour * 3600, UTC)))
    fresh, output = prices.get("input_mtok"), prices.get("output_mtok")
    if fresh is None or output is None:
        return []
    written = prices.get("cache_write_mtok", fresh)
    each = (
        fresh,
        prices.get("cache_read_mtok", fresh),
        written,
        prices.get("cache_write_1h_mtok", written),
        output,
    )
    starts = {-1, *(tier.start for price in each for tier in _tiered(price).tiers)}
    return [(start, tuple(_rate(price, start) for price in each)) for start in sorted(starts)]


def _rate(price: Any, above: int) -> float:
    tiered = _tiered(price)
    reached = [tier.price for tier in tiered.tiers if tier.start <= above]
    return float(reached[-1] if reached else tiered.base)


def _tiered(price: Any) -> "TieredPrices":
    from genai_prices.types import TieredPrices

    return price if isinstance(price, TieredPrices) else TieredPrices(base=price, tiers=[])


@lru_cache(1024)
def _listed_model(model: str) -> "ModelInfo | None":
    plain = plain_name(model)
    found = _find(model) or _find(plain)
    # The list matches many models by prefix, which would give `acme-4-9` the price of `acme-4`.
    if found and found.id != plain and _find(plain[:-1]) is found and _find(f"{plain}x") is found:
        return None
    return found


def _find(model: str) -> "ModelInfo | None":
    # Loading the list takes most of a second, and a CLI that reports its costs never needs it.
    from genai_prices.data_snapshot import get_snapshot

    try:
        return get_snapshot().find_provider_model(model, None, None, None)[1]
    except LookupError:
        return None
