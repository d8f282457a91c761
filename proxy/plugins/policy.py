"""Places a pod by the PlacementPolicy that it names."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np

from berth.api.constraints import HARD
from berth.api.names import POLICY, POLICY_SNAPSHOT, WORKLOAD
from berth.api.policy import Policy, Spread
from berth.api.wishes import Wishes, workload_of
from berth.framework.plugin import Cycle
from berth.framework.verdicts import Preference, Refusal, Veto
from berth.kube.matching import equalities
from berth.kube.objects import Pod
from proxy.plugins.policy_choice import domain
from proxy.plugins.virtual_node_spread import excess
from proxy.plugins.wished import WishPlugin, vetoes


class _PolicyPlugin(WishPlugin):
    annotation, wish = POLICY, "policy"

    def _policy(self, pod: Pod, wishes: Wishes) -> Policy:
        return self.snapshot.policy(pod.metadata.namespace, wishes.policy)

    def _peers(self, pod: Pod, *, with_offered: bool) -> Mapping[str, int]:
        alike = equalities({WORKLOAD: workload_of(pod.metadata)})
        return self.snapshot.count_pods(pod.metadata.namespace, alike, with_offered=with_offered)


class PolicySelection(_PolicyPlugin):
    name = "PolicySelection"

    def filter(self, pod: Pod, state: Wishes) -> Iterator[Veto | Refusal]:
        policy = self._policy(pod, state)
        if policy.problem:
            yield Refusal(f"PlacementPolicy {state.policy}: {policy.problem}")
        reasons = (policy.objection(target.key) for target in self.snapshot.targets)
        yield from vetoes([reason and f"policy {state.policy}: {reason}" for reason in reasons])

    def reserve(self, cycle: Cycle) -> None:
        if isinstance(wishes := cycle.template.states.get(self.name), Wishes):
            cycle.annotations[POLICY_SNAPSHOT] = self._policy(cycle.template.pod, wishes).snapshot


class PolicySpread(_PolicyPlugin):
    name = "PolicySpread"

    def filter(self, pod: Pod, state: Wishes) -> Iterator[Veto | Preference]:
        policy, soft = self._policy(pod, state), []
        for spread in policy.spec.topology_spread_constraints:
            over = self._excess(pod, state, policy, spread)
            if spread.when_unsatisfiable == HARD:
                by = spread.topology_key or "target"
                reason = f"the spread by {by} would pass maxSkew {spread.max_skew}"
                yield Veto(reason, np.array([0 < n < math.inf for n in over], bool), True)
            else:
                soft.append(over)
        if soft:
            yield Preference(list(map(sum, zip(*soft, strict=True))), shifting=True)

    def _excess(self, pod: Pod, wishes: Wishes, policy: Policy, spread: Spread) -> list[float]:
        # An offer may come to nothing, so a limit cannot rely on one.
        peers = self._peers(pod, with_offered=spread.when_unsatisfiable != HARD)
        domains = [
            domain(spread, t) if policy.selects(t.key) else None for t in self.snapshot.targets
        ]
        pods: Counter[str | None] = Counter()
        live = set()
        for target, name in zip(self.snapshot.targets, domains, strict=True):
            if name is not None:
                pods[name] += peers.get(target.key, 0)
                if not target.out_of_service and wishes.admit(target.name, target.labels):
                    live.add(name)
        # Or a lost region would stop all others, and its pods could not fail over.
        least = min((pods[name] for name in live), default=0)
        return excess(domains, pods, least + spread.max_skew - 1)


class PolicyWeights(_PolicyPlugin):
    name = "PolicyWeights"

    def filter(self, pod: Pod, state: Wishes) -> Iterator[Preference]:
        if weights := self._policy(pod, state).spec.weight_by_name:
            peers = self._peers(pod, with_offered=True)
            # Sainte-Laguë's divisors, which keep the shares close at every number of pods.
            ranks = [
                (peers.get(t.key, 0) + 0.5) / weight
                if (weight := weights.get(t.name))
                else math.inf
                for t in self.snapshot.targets
            ]
            yield Preference(ranks, shifting=True)


class PolicyAffinity(_PolicyPlugin):
    name = "PolicyAffinity"

    def filter(self, pod: Pod, state: Wishes) -> Iterator[Preference]:
        policy = self._policy(pod, state)
        if policy.spec.affinity.cluster_affinity.preferred:
            judged = (policy.judgements.get(target.key) for target in self.snapshot.targets)
            yield Preference([-round(j.score or 0, 9) if j else 0 for j in judged])
