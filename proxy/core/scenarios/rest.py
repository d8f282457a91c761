"""Whether the proxy can do nothing more for a pod until something changes."""

from berth.kube.objects import find_condition
from proxy.core.lifecycle.tracking import Tracked
from proxy.core.scheduler import ProxyScheduler
from proxy.core.targets.fleet import Target

# A pod that keeps backing off counts as stuck after this many attempts.
PATIENT_TRIES = 3


def pod_rests(core: ProxyScheduler, tracked: Tracked, tries: int) -> bool:
    pod, applicant = tracked.pod, tracked.applicant
    if tracked.busy or pod.metadata.version <= tracked.outdated:
        return False
    if tracked.removed or pod.deleting or pod.finished or pod.view.spec.scheduling_gates:
        return True
    if tracked.claim:
        return _claim_rests(tracked, core.fleet.by_key.get(tracked.claim.target))
    if pod.placed:
        return True
    if not applicant.group:
        return bool(core.pods.supply.obstacle(pod.metadata))
    if applicant.round or applicant.pick or not applicant.message or applicant.group.retelling:
        return False
    if tracked.gang:
        return core.pods.gangs.of(tracked).at_rest
    return core.offering.is_parked(applicant) or tries >= PATIENT_TRIES


def _claim_rests(tracked: Tracked, target: Target | None) -> bool:
    if not (target and target.link):
        return True
    if not (delegate := tracked.delegate) or not delegate.exists or delegate.never_ran:
        return False
    if delegate.node:
        return tracked.pod.placed
    # The target's own scheduler has it, and has said no, with no preemption under way.
    refused = find_condition(delegate.status.conditions, "PodScheduled").get("status")
    return refused == "False" and not delegate.status.nominated_node_name
