"""Decides whether putting an object back undoes a change to it. A kind that is not listed here has no undo."""

from collections.abc import Iterator

from bridgelog.connectors.kube.dry_run import DryRunPlan, has_generated_name
from bridgelog.connectors.kube.objects import ObjectChange, content, field

_MOST_OBJECTS = 200
_WORKLOADS = ("Deployment.apps", "StatefulSet.apps", "DaemonSet.apps", "ReplicaSet.apps")
_RESTORABLE = (
    *_WORKLOADS,
    *("ConfigMap", "Secret", "Service", "ServiceAccount", "ResourceQuota", "LimitRange", "CronJob.batch"),
    *("Ingress.networking.k8s.io", "NetworkPolicy.networking.k8s.io"),
    *("HorizontalPodAutoscaler.autoscaling", "PodDisruptionBudget.policy"),
    *(
        f"{kind}.rbac.authorization.k8s.io"
        for kind in ("Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding")
    ),
)
# Only their labels and annotations are restored.
_METADATA_ONLY = {
    "Pod": "is a pod, and its processes and local data cannot be brought back",
    "Job.batch": "is a Job: it would run again, and what it has done cannot be taken back",
    "Node": "is a node, and pods that leave it do not come back",
}
_NEVER = {
    "Namespace": "is a namespace, and what is in it is not captured",
    "PersistentVolume": "is a volume, and its data is not captured",
    "PersistentVolumeClaim": "claims a volume, and its data is not captured",
    "CustomResourceDefinition.apiextensions.k8s.io": "is a CRD, and its custom resources are not captured",
}


def why_no_undo(plan: DryRunPlan) -> str:
    """A sentence, or nothing if the plan can be undone."""
    changes = plan.differing
    if plan.call.has("prune"):
        return "What `--prune` deletes is not captured."
    if not changes:
        return "It changes no object."
    for change in changes:
        if why := next(_obstacles(change), ""):
            return f"{change.identity} {why}."
    return f"It changes more than {_MOST_OBJECTS} objects." if len(changes) > _MOST_OBJECTS else ""


def not_restored(plan: DryRunPlan) -> str:
    """What an undo of the plan would not bring back."""
    notes = {}
    for change in plan.differing:
        old, new = (field(each, "spec") or {} for each in (change.before, change.after))
        if change.identity.kind in (*_WORKLOADS, "CronJob.batch") and old != new:
            notes["An undo restores the objects, not the pods that they ran or what those did."] = True
        if not change.after:
            notes["What Kubernetes deletes along with an object is not captured."] = True
        if not change.before and new.get("volumeClaimTemplates"):
            notes["The StatefulSet's volume claims would remain."] = True
    return " ".join(notes)


def _obstacles(change: ObjectChange) -> Iterator[str]:
    kind, old, new = change.identity.kind, content(change.before), content(change.after)
    owners = field(change.item, "metadata", "ownerReferences") or []
    changes_spec = field(old, "spec") != field(new, "spec")
    if kind in _NEVER:
        yield _NEVER[kind]
    if any(each.get("controller") for each in owners) or (owners and not new):
        yield f"belongs to a {owners[0]['kind']}, whose controller decides what becomes of it"
    if kind in _METADATA_ONLY and changes_spec:
        yield _METADATA_ONLY[kind]
    if kind not in (*_RESTORABLE, *_METADATA_ONLY):
        yield "is of a kind whose controller may do things that putting it back would not undo"
    if has_generated_name(change):
        yield "gets a random name, which is not known beforehand"
    if field(old, "metadata", "deletionTimestamp"):
        yield "is being deleted"
    if field(old, "metadata", "finalizers") != field(new, "metadata", "finalizers"):
        yield "has finalizers, and what their controllers clean up is not captured"
    if old and new and field(old, "metadata", "ownerReferences") != field(new, "metadata", "ownerReferences"):
        yield "gets other owners, which may delete it"
    if old and new.get("immutable") and not old.get("immutable"):
        yield "becomes immutable"
    if field(change.item, "type") == "kubernetes.io/service-account-token" or (
        kind == "ServiceAccount" and not new
    ):
        yield "has tokens that cannot be taken back or made valid again"
    if kind == "Service":
        if field(old, "spec", "type") == "LoadBalancer" != field(new, "spec", "type"):
            yield "has a load balancer, whose address would be lost"
        if not new and not field(old, "spec", "selector") and field(old, "spec", "type") != "ExternalName":
            yield "has no selector, and its endpoints are deleted with it"
    if kind == "StatefulSet.apps" and changes_spec:
        policies = (field(each, "spec", "persistentVolumeClaimRetentionPolicy") or {} for each in (old, new))
        if any("Delete" in policy.values() for policy in policies):
            yield "deletes its volume claims along with its pods"
