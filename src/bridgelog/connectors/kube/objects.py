"""Kubernetes objects as JSON: what identifies one, and which of its fields count when two are compared."""

from dataclasses import dataclass
from typing import Any

Object = dict[str, Any]

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"
CONTROLLER_ANNOTATIONS = (
    "deployment.kubernetes.io/revision",
    "deprecated.daemonset.template.generation",
    "autoscaling.alpha.kubernetes.io/conditions",
    "autoscaling.alpha.kubernetes.io/current-metrics",
)
CONTROLLER_FINALIZERS = ("service.kubernetes.io/load-balancer-cleanup",)
_SERVER_METADATA = ("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink")


@dataclass(frozen=True, slots=True)
class Identity:
    # Such as `Deployment.apps`, or `Secret` in the core group.
    kind: str
    namespace: str
    name: str

    @classmethod
    def of(cls, item: Object) -> "Identity":
        group, metadata = item["apiVersion"].rpartition("/")[0], item["metadata"]
        kind = f"{item['kind']}.{group}".rstrip(".")
        return cls(kind, metadata.get("namespace", ""), metadata.get("name", ""))

    @property
    def reference(self) -> str:
        return f"{self.kind.partition('.')[0].lower()}/{self.name}"

    @property
    def namespace_flags(self) -> list[str]:
        return ["-n", self.namespace] if self.namespace else []

    def __str__(self) -> str:
        return f"{self.reference} in {self.namespace}" if self.namespace else self.reference


@dataclass(frozen=True, slots=True)
class ObjectChange:
    """A created object has no `before`, and a deleted one no `after`."""

    before: Object | None
    after: Object | None

    @property
    def item(self) -> Object:
        item = self.before or self.after
        assert item
        return item

    @property
    def identity(self) -> Identity:
        return Identity.of(self.item)

    @property
    def differs(self) -> bool:
        return content(self.before) != content(self.after)


def content(item: Object | None) -> Object:
    """A copy without what the server and the controllers maintain. It is empty for an object that does not exist."""
    if item is None:
        return {}
    copy: Object = _without_nulls({key: value for key, value in item.items() if key != "status"})
    metadata = copy["metadata"]
    for key in _SERVER_METADATA:
        metadata.pop(key, None)
    for key in CONTROLLER_ANNOTATIONS:
        metadata.get("annotations", {}).pop(key, None)
    metadata["finalizers"] = [
        each for each in metadata.get("finalizers", ()) if each not in CONTROLLER_FINALIZERS
    ]
    copy["metadata"] = {key: value for key, value in metadata.items() if value}
    if copy["kind"] == "ClusterRole" and "aggregationRule" in copy:
        copy.pop("rules", None)
    return copy


def field(item: Object | None, *path: str) -> Any:
    """The value at a path of keys, or None."""
    node: Any = item
    for key in path:
        node = node.get(key) if isinstance(node, dict) else None
    return node


def stub(item: Object) -> Object:
    """The least manifest that names the object to `kubectl -f`."""
    metadata = {key: value for key, value in item["metadata"].items() if key in ("name", "namespace")}
    return {"apiVersion": item["apiVersion"], "kind": item["kind"], "metadata": metadata}


def _without_nulls(node: Any) -> Any:
    # Some of kubectl's commands print a null where the server leaves the field out.
    if isinstance(node, dict):
        return {key: _without_nulls(value) for key, value in node.items() if value is not None}
    return [_without_nulls(each) for each in node] if isinstance(node, list) else node
