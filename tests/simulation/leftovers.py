"""What must come true once the faults have stopped. Yields each (kind, detail) that has not."""

from berth.api import names
from berth.kube.objects import find_condition
from tests.simulation.clusters import HOME
from tests.simulation.gangs import could_go, gang_of
from tests.simulation.kubelets import cpus


def leftovers(world):
    pods = {pod.metadata.uid: pod for pod in world.source.pods.views()}
    delegates = {}
    for cluster in world.targets.values():
        for delegate in cluster.pods.views():
            if uid := delegate.metadata.labels.get(names.SOURCE_UID):
                yield from _of_delegate(delegate, pods.get(uid), uid in delegates)
                delegates[uid] = (cluster.name, delegate)
    for uid, pod in pods.items():
        yield from _of_pod(world, pod, *delegates.get(uid, ("", None)))
    for name, seat in world.candidates.items():
        yield from _of_candidate(world.targets[name], seat.leader.core, pods)
    proxy = world.proxy.leader.core
    if set(proxy.pods.roster.pods) != set(pods) or proxy.offering.in_flight:
        yield "leaked memory", "the proxy tracks a pod that is gone, or counts one as in flight"
    if not pods and (proxy.pods.gangs.by_name or proxy.pods.gangs._around.searches):
        yield "leaked memory", "the proxy remembers a gang"


def _of_delegate(delegate, pod, is_second):
    meta = delegate.metadata
    if not pod or is_second or (pod.status.finished and not delegate.status.finished):
        yield "orphan", meta.name
    elif meta.deletion_timestamp or (meta.finalizers and delegate.spec.node_name):
        yield "stuck finalizer", meta.name


def _of_pod(world, pod, target, delegate):
    meta = pod.metadata
    placed = delegate and delegate.spec.node_name
    awaits_node = delegate and not placed
    if meta.deletion_timestamp or (meta.finalizers and not awaits_node):
        yield "stuck finalizer", meta.name
    elif pod.spec.node_name.startswith(f"{HOME}-"):
        if delegate:
            yield "orphan", f"{meta.name} is on a real node, and has a delegate in {target}"
    elif pod.status.finished:
        return
    elif placed:
        ours = (meta.annotations.get(names.PLACED_ON), *_summary(pod))
        theirs = (f"{target}/{delegate.spec.node_name}", *_summary(delegate))
        if ours != theirs or not pod.spec.node_name:
            yield "not mirrored", f"{meta.name} shows {ours}, and its delegate {theirs}"
    elif pod.status.phase != "Pending":
        yield "not mirrored", f"{meta.name} is {pod.status.phase} with no delegate"
    else:
        for name, cluster in world.targets.items():
            allowed = meta.annotations.get(names.TARGETS, name) == name
            if name == HOME and (pod.spec.node_name or names.HANDOVER in meta.annotations):
                continue
            sizes = could_go(world, pod, name) if gang_of(pod) else [cpus(pod)]
            earmarked = world.candidates[name].leader.core._gangs.waitlist._earmarks
            if allowed and sizes and not earmarked and cluster.has_room_for(sizes):
                yield "not placed", f"{meta.name} fits in {name}"
        if not find_condition(pod.status.conditions, "PodScheduled").get("message"):
            yield "no reason", meta.name


def _summary(pod):
    return pod.status.phase, find_condition(pod.status.conditions, "Ready").get("status")


def _of_candidate(cluster, core, pods):
    snapshot = core.snapshot
    for node, free in cluster.free().items():
        if (believed := snapshot.free("cpu")[snapshot.row_of(node)] / 1000) != free:
            yield "leaked reservation", f"{node} has {free} CPUs free, not {believed}"
    if any(core._reservations._open.values()):
        yield "leaked reservation", f"{cluster.name} has an open offer"
    if core._gangs._tries or (not pods and core._gangs.waitlist._gangs):
        yield "leaked reservation", f"{cluster.name} remembers a gang"
    if core.ledger.direct.holds or core.ledger.direct.bound.keys() - pods.keys():
        yield "leaked reservation", f"{cluster.name} remembers a direct bind"
    live = [pod for pod in cluster.pods.views() if not pod.status.finished]
    if len(core.holdings.held) != sum(names.SOURCE_UID in pod.metadata.labels for pod in live):
        yield "leaked reservation", f"{cluster.name} miscounts what the source holds"
    unbound = sum(not pod.spec.node_name for pod in cluster.pods.views() if cluster.scheduler)
    if sum(map(len, core.ledger._handovers._pending.values())) != unbound:
        yield "leaked reservation", f"{cluster.name} miscounts its handed-over pods"
    for known in core.ledger._delegates.values():
        for uid, _ in known:
            if uid not in pods:
                yield "leaked memory", f"{cluster.name} remembers the delegate of {uid}"
