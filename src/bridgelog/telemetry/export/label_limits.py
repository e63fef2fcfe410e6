"""Limits the cardinality of metric labels. The first values seen keep their names, so no count changes series."""

from collections.abc import Collection, Mapping

import msgspec

OTHER = "other"

_MOST_VALUES = 200


class LabelLimits(msgspec.Struct):
    values: dict[str, set[str]] = {}
    series: set[str] = set()

    def fit(self, labels: Mapping[str, str], most_series: int, always: Collection[str]) -> dict[str, str]:
        """Returns the labels to use. Past `most_series`, all but those in `always` are replaced by `overflow`."""
        fitted = {name: self._value(name, value) for name, value in sorted(labels.items())}
        key = msgspec.json.encode(fitted).decode()
        if key in self.series or len(self.series) < most_series:
            self.series.add(key)
            return fitted
        return {name: value for name, value in fitted.items() if name in always} | {"overflow": "true"}

    def _value(self, label: str, value: str) -> str:
        known = self.values.setdefault(label, set())
        if len(known) < _MOST_VALUES:
            known.add(value)
        return value if value in known else OTHER
