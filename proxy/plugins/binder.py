"""Scores each target by its reservation, and binds the pod to the winner's virtual node."""

import numpy as np

from berth.framework.listers import TargetLister
from berth.framework.plugin import Cycle, Plugin
from berth.framework.verdicts import Scores
from berth.kube.calls import Request, resource_path
from berth.settings.config import Section
from berth.settings.durations import Duration


class ProxyArgs(Section):
    # For Admiralty, which prefixes labels.
    without_effect = frozenset({"labelKeysToSkipPrefixing"})

    filter_wait_duration_seconds: Duration | None = None
    # How long the other targets get after the first reservation.
    grace_duration_seconds: Duration = 0.1


class Proxy(Plugin[TargetLister]):
    name = "Proxy"
    args_model = ProxyArgs

    def score(self, cycle: Cycle, state: None) -> Scores:
        scores = np.zeros(len(self.snapshot.targets))
        for row, score in cycle.offered_scores.items():
            scores[row] = score
        return scores

    def bind(self, cycle: Cycle) -> Request:
        meta = cycle.manifest["metadata"]
        path = resource_path("pods", meta["namespace"], meta["name"], "binding")
        return Request("POST", path, cycle.manifest)
