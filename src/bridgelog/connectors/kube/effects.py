"""Describes changes to objects for a card and the change record: a summary, and YAML without noise or secrets."""

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import yaml

from bridgelog.connectors.changes import ChangeEffect, TextChange
from bridgelog.connectors.kube.objects import LAST_APPLIED, Object, ObjectChange, content, field
from bridgelog.connectors.kube.secrets import MASK, Redactor
from bridgelog.core.wording import counted

_OBJECTS_IN_DIFF = 200
_OBJECTS_NAMED = 3
_UNFOLDED = 2**30


class _Dumper(yaml.CSafeDumper):
    """Prints a text of several lines as a block, so that a diff shows the line that changes."""


_Dumper.add_representer(
    str,
    lambda dumper, text: dumper.represent_scalar(
        "tag:yaml.org,2002:str", text, "|" if "\n" in text else None
    ),
)


def describe(
    changes: Sequence[ObjectChange], *, exact: bool = True, migrating: Sequence[ObjectChange] = ()
) -> ChangeEffect:
    """The effect of changes that all differ. For those `migrating`, it also compares the applied manifests."""
    changes = sorted(changes, key=_gravity)
    diff = [_texts(str(change.identity), change) for change in changes[:_OBJECTS_IN_DIFF]]
    for change in migrating[:_OBJECTS_IN_DIFF]:
        # Anyone may have written the annotation.
        with suppress(ValueError, TypeError, KeyError, AttributeError):
            old, new = (
                json.loads(field(each, "metadata", "annotations", LAST_APPLIED))
                | {"kind": change.item["kind"]}
                for each in (change.before, change.after)
            )
            diff.append(_texts(f"the manifest of {change.identity}", ObjectChange(old, new)))
    details = {}
    if len(changes) > _OBJECTS_IN_DIFF:
        details["Not in the diff"] = f"{len(changes) - _OBJECTS_IN_DIFF:,} more objects"
    if any(not each.before and each.identity.kind == "Service" for each in changes):
        details["Addresses"] = "The server chooses a cluster IP and node ports that the call does not give."
    summary = _summary(changes)
    if changes and all(each.before == each.after for each in diff):
        summary += ", only in fields that the diff hides"
    return ChangeEffect(summary, exact=exact, diff=diff, details=details)


def _replicas(change: ObjectChange) -> tuple[int, int] | None:
    old, new = (field(each, "spec", "replicas") for each in (change.before, change.after))
    return (old, new) if isinstance(old, int) and isinstance(new, int) and old != new else None


def _gravity(change: ObjectChange) -> int:
    if not change.after:
        return 0
    if replicas := _replicas(change):
        return 2 if replicas[1] else 1
    return 3 if change.before else 4


def _verb(change: ObjectChange) -> str:
    return "creates" if not change.before else "changes" if change.after else "deletes"


def _summary(changes: Sequence[ObjectChange]) -> str:
    def named(change: ObjectChange) -> str:
        replicas = _replicas(change)
        scaled = f" (replicas from {replicas[0]} to {replicas[1]})" if replicas else ""
        return f"{_verb(change)} {change.identity}{scaled}"

    if len(changes) <= _OBJECTS_NAMED:
        text = ", ".join(map(named, changes)) or "changes no object"
    else:
        counts = Counter(map(_verb, changes)).items()
        totals = ", ".join(f"{verb} {counted(count, 'object')}" for verb, count in counts)
        text = f"{totals}. Among them, it {named(changes[0])}"
    return text[0].upper() + text[1:]


def _texts(name: str, change: ObjectChange) -> TextChange:
    old, new = (_shown(each) for each in (change.before, change.after))
    for part in ("data", "stringData") if change.item["kind"] == "Secret" else ():
        was, now = (field(each, part) or {} for each in (change.before, change.after))
        for key in was.keys() & now.keys():
            if was[key] != now[key]:
                new[part][key] = f"{MASK} (changed)"
    return TextChange(name, _yaml(old), _yaml(new))


def _shown(item: Object | None) -> Object:
    copy = content(item)
    if annotations := field(copy, "metadata", "annotations"):
        annotations.pop(LAST_APPLIED, None)
        if not annotations:
            del copy["metadata"]["annotations"]
    Redactor().objects(copy)
    return copy


def _yaml(item: dict[str, Any]) -> str | None:
    return yaml.dump(item, Dumper=_Dumper, allow_unicode=True, width=_UNFOLDED) if item else None
