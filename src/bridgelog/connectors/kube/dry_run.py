"""Finds out what a write would do to each object, with reads and server-side dry runs."""

import json
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from bridgelog.connectors.kube.api import AS_JSON, Api, RequestFailed, manifest_of
from bridgelog.connectors.kube.classifier import is_unknown
from bridgelog.connectors.kube.invocation import Flag, KubectlInvocation, parse
from bridgelog.connectors.kube.objects import (
    LAST_APPLIED,
    RESTARTED_AT,
    Identity,
    Object,
    ObjectChange,
    content,
    field,
)

_VERBS = ("apply", "create", "replace", "patch", "scale", "set", "label", "annotate", "delete")
_COMMANDS = ("rollout restart", "expose", "autoscale")
_OUTPUT_FLAGS = ("output", "template", "allow-missing-template-keys", "show-managed-fields")
_SELECTING_FLAGS = ("selector", "field-selector", "all-namespaces")
_FILE_FLAGS = ("filename", "kustomize", "recursive")
_GET_FLAGS = (*_FILE_FLAGS, "ignore-not-found", *_SELECTING_FLAGS)
_WORKLOADS = ("Deployment.apps", "StatefulSet.apps", "ReplicaSet.apps", "ReplicationController")
_WHY_NO_DRY_RUN = {
    "raw": "`--raw` has no dry run.",
    "subresource": "A dry run on a subresource does not show the whole object.",
    "list": "`--list` keeps a dry run from printing the objects.",
    "force": "`--force` may delete objects and create them again, which a dry run does not show.",
}
_RESTART_TIME = "(the time of the restart)"


@dataclass(frozen=True)
class DryRunPlan:
    """What a call would do. It has every object that the call selects, including those that it leaves as they are."""

    call: KubectlInvocation
    changes: Sequence[ObjectChange]
    # False if some objects are only as their manifests give them, because the call also creates their namespace.
    is_checked: bool = True

    @cached_property
    def differing(self) -> list[ObjectChange]:
        return [change for change in self.changes if change.differs or self.migrates(change)]

    def migrates(self, change: ObjectChange) -> bool:
        """Whether a server-side apply takes over from a client-side one, and so removes more than its dry run."""
        managers = field(change.before, "metadata", "managedFields") or ()
        return self.call.has("server-side") and any(
            each["operation"] == "Update"
            and field(each, "fieldsV1", "f:metadata", "f:annotations", f"f:{LAST_APPLIED}") is not None
            for each in managers
        )

    def difference_from(self, shown: "DryRunPlan") -> str:
        """Says how the objects differ from those that a card showed, if they do."""
        then, now = shown.pins(), self.pins()
        for identity in [*then, *now]:
            if identity not in then:
                return f"The call came to reach {identity}"
            if then[identity] != now.get(identity):
                return f"{identity} changed"
        return ""

    def pins(self) -> dict[Identity, object]:
        """What must still hold of each object when the call runs."""
        # A result can hold random values, so it is pinned only where it is copied from another object.
        copies = self.call.command == "set env" and self.call.has("from")
        return {
            change.identity: (
                field(change.before, "metadata", "uid"),
                content(change.before),
                copies and content(change.after),
            )
            for change in self.changes
            if not has_generated_name(change)
        }


def has_generated_name(change: ObjectChange) -> bool:
    return not change.before and bool(field(change.after, "metadata", "generateName"))


def changes_objects(call: KubectlInvocation) -> bool:
    """Whether it is one of the commands that have a diff."""
    is_known = not is_unknown(call) and call.command != "apply set-last-applied"
    return is_known and (call.verb in _VERBS or call.command in _COMMANDS)


def why_no_dry_run(call: KubectlInvocation) -> str:
    if not all(flag.known for flag in call.flags):
        return "It has a flag that Bridgelog does not know, so a dry run might not be one."
    for name, why in _WHY_NO_DRY_RUN.items():
        if call.values(name) and (name != "force" or (call.has(name) and call.verb != "delete")):
            return why
    return ""


def deletes_by_selector(call: KubectlInvocation) -> bool:
    return call.verb == "delete" and any(map(call.has, ("all", *_SELECTING_FLAGS)))


def deleting_only(
    call: KubectlInvocation, items: Sequence[Object], stdin: str
) -> tuple[KubectlInvocation, str]:
    """The same deletion, of these objects and no others, with its input."""
    if not items:
        # `-f` refuses an empty list. This prints the usual "No resources found".
        return _as_dry_run(call), stdin
    kept = [flag.word for flag in call.flags if flag.name not in ("all", "namespace", *_GET_FLAGS)]
    return parse(["delete", "--filename=-", "--ignore-not-found", *kept]), manifest_of(items)


async def plan(api: Api, call: KubectlInvocation, stdin: str, cwd: Path) -> DryRunPlan:
    """Changes nothing. Raises `RequestFailed` if the dry run fails."""
    if call.verb == "delete":
        # A name that is missing fails the call, but the other objects are still deleted.
        lenient = replace(call, flags=(*call.flags, *_flags("delete", "--ignore-not-found")))
        await api.text(_as_dry_run(lenient, "--output=name").argv, stdin, cwd)
        found = await api.objects(_as_get(lenient), stdin, cwd)
        changes = [ObjectChange(each, None) for each in found]
    elif call.command == "rollout restart":
        # It has no dry run.
        found = await api.objects(_as_get(call), stdin, cwd)
        changes = [ObjectChange(each, _restarted(each)) for each in found]
    else:
        try:
            results = await api.objects(_as_dry_run(call, *AS_JSON).argv, stdin, cwd)
        except RequestFailed as failure:
            lacks_namespace = call.command in ("apply", "create") and 'namespaces "' in failure.reason
            if lacks_namespace and (unchecked := await _plan_with_new_namespace(api, call, stdin, cwd)):
                return unchecked
            raise
        if call.verb == "scale":
            # Its dry run prints each object as it was.
            results = [_scaled(each, call) for each in results]
        live = await api.read(results)
        changes = [ObjectChange(live.get(Identity.of(each)), each) for each in results]
    return DryRunPlan(call, _once_each(call, changes))


def is_as_predicted(actual: Object, change: ObjectChange) -> bool:
    """Whether an object is what the dry run said, apart from values that are chosen only in the real run."""

    def comparable(item: Object | None) -> Object:
        copy = content(item)
        (field(copy, "spec", "template", "metadata", "annotations") or {}).pop(RESTARTED_AT, None)
        if copy["kind"] == "Service":
            for node in (copy["spec"], *copy["spec"].get("ports", ())):
                for key in ("clusterIP", "clusterIPs", "nodePort", "healthCheckNodePort"):
                    node.pop(key, None)
        return copy

    return comparable(actual) == comparable(change.after)


async def _plan_with_new_namespace(
    api: Api, call: KubectlInvocation, stdin: str, cwd: Path
) -> DryRunPlan | None:
    """Dry-runs all but the objects in a namespace that the call first creates. Returns None if there are none."""
    kept = [flag for flag in call.flags if flag.is_global or flag.name in (*_FILE_FLAGS, "selector")]
    printing = _flags("create", "--dry-run=client", "--validate=false", "--output=json")
    items = await api.objects(replace(call, command="create", flags=(*kept, *printing)).argv, stdin, cwd)
    live = await api.read(items)
    created: set[str] = set()
    others: list[Object] = []
    inside: list[Object] = []
    for item in items:
        identity = Identity.of(item)
        if identity.kind == "Namespace" and identity not in live:
            created.add(identity.name)
        (inside if identity.namespace in created else others).append(item)
    if not inside:
        return None
    kept = [flag for flag in call.flags if flag.name not in _FILE_FLAGS]
    from_stdin = replace(call, flags=(*kept, *_flags(call.command, "--filename=-")))
    manifest = json.dumps({"apiVersion": "v1", "kind": "List", "items": others})
    results = await api.objects(_as_dry_run(from_stdin, *AS_JSON).argv, manifest) + inside
    changes = [ObjectChange(live.get(Identity.of(each)), each) for each in results]
    return DryRunPlan(call, _once_each(call, changes), is_checked=False)


def _once_each(call: KubectlInvocation, changes: Sequence[ObjectChange]) -> list[ObjectChange]:
    by_identity = {change.identity: change for change in changes}
    if len(by_identity) < len(changes) and call.verb != "delete":
        raise RequestFailed("The call names one object twice, and a dry run does not show the sum of both.")
    return list(by_identity.values())


def _as_dry_run(call: KubectlInvocation, *output: str) -> KubectlInvocation:
    # The agent's own `--dry-run=none` is dropped. `argv` puts flags before any `--`, each as one word.
    kept = [flag for flag in call.flags if flag.name not in ("dry-run", *_OUTPUT_FLAGS)]
    return replace(call, flags=(*kept, *_flags(call.command, "--dry-run=server", *output)))


def _as_get(call: KubectlInvocation) -> list[str]:
    kept = [flag for flag in call.flags if flag.is_global or flag.name in _GET_FLAGS]
    return replace(call, command="get", flags=(*kept, *_flags("get", *AS_JSON))).argv


def _flags(command: str, *words: str) -> tuple[Flag, ...]:
    return parse([*command.split(), *words]).flags


def _scaled(item: Object, call: KubectlInvocation) -> Object:
    if Identity.of(item).kind not in _WORKLOADS:
        raise RequestFailed("The dry run of `scale` does not show which field of that kind would change.")
    replicas = call.value("replicas")
    # kubectl reads a leading zero as octal.
    if not replicas.isdecimal() or str(int(replicas)) != replicas:
        raise RequestFailed("`--replicas` is not a plain decimal number.")
    return item | {"spec": item["spec"] | {"replicas": int(replicas)}}


def _restarted(item: Object) -> Object:
    if Identity.of(item).kind not in ("Deployment.apps", "StatefulSet.apps", "DaemonSet.apps"):
        raise RequestFailed(f"{Identity.of(item)} cannot be restarted.")
    copy = deepcopy(item)
    metadata = copy["spec"]["template"].setdefault("metadata", {})
    metadata.setdefault("annotations", {})[RESTARTED_AT] = _RESTART_TIME
    return copy
