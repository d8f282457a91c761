"""Which targets a pod may be offered to."""

from collections.abc import Iterable, Iterator

import numpy as np

from berth.api.names import TARGET_SELECTOR, TARGETS
from berth.api.wishes import Wishes, policy_of, read_wishes
from berth.framework.listers import TargetInfo, TargetLister
from berth.framework.plugin import Plugin
from berth.framework.verdicts import SKIP, Refusal, Skip, Veto
from berth.kube.matching import tolerates
from berth.kube.objects import Pod, Toleration
from proxy.plugins.wished import WishPlugin, vetoes


class TargetNames(Plugin[TargetLister]):
    name = "TargetNames"

    def pre_filter(self, pod: Pod) -> frozenset[str] | Refusal | Skip:
        wishes = read_wishes(pod.metadata.annotations)
        return wishes if isinstance(wishes, Refusal) else wishes.targets or SKIP

    def filter(self, pod: Pod, state: frozenset[str]) -> list[Veto]:
        unnamed = np.array([target.name not in state for target in self.snapshot.targets], bool)
        return [Veto(f"not in {TARGETS}", unnamed)]


class TargetSelector(WishPlugin):
    name = "TargetSelector"
    annotation, wish = TARGET_SELECTOR, "selector"

    def filter(self, pod: Pod, state: Wishes) -> Iterator[Veto]:
        unmet = (state.unmet_term(target.labels) for target in self.snapshot.targets)
        return vetoes([term and f"its labels fail {term} of {TARGET_SELECTOR}" for term in unmet])


def untolerated(target: TargetInfo, tolerations: Iterable[Toleration]) -> str:
    taints = (taint for taint in target.taints if not tolerates(tolerations, taint))
    return next(
        (f"it has the taint {t.key}, which needs a policy's toleration" for t in taints), ""
    )


class TargetTaints(Plugin[TargetLister]):
    name = "TargetTaints"

    def filter(self, pod: Pod, state: None) -> Iterable[Veto]:
        if not any(target.taints for target in self.snapshot.targets):
            return ()
        policy = self.snapshot.policy(pod.metadata.namespace, policy_of(pod.metadata))
        return vetoes([untolerated(t, policy.spec.tolerated) for t in self.snapshot.targets])


class TargetCordon(Plugin[TargetLister]):
    name = "TargetCordon"

    def filter(self, pod: Pod, state: None) -> list[Veto]:
        cordoned = [target.cordoned for target in self.snapshot.targets]
        return [Veto("its virtual node is cordoned", np.array(cordoned))] if any(cordoned) else []
