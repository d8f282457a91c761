"""Prefers nodes that have the pod's images already."""

import numpy as np

from berth.framework.listers import NodeLister
from berth.framework.plugin import Cycle, Plugin
from berth.framework.verdicts import Scores
from berth.kube.objects import Pod

# Less than the first saves no time worth having; the second is per container.
_LEAST, _MOST = 23 * 2**20, 1000 * 2**20


class ImageLocality(Plugin[NodeLister]):
    name = "ImageLocality"

    def pre_filter(self, pod: Pod) -> tuple[str, ...]:
        images = (container.image for container in pod.spec.init_containers + pod.spec.containers)
        return tuple(i if ":" in i.rpartition("/")[2] else f"{i}:latest" for i in images)

    def score(self, cycle: Cycle, state: tuple[str, ...]) -> Scores | float:
        if not any(map(self.snapshot.rows_by_image, state)):
            return 0.0
        return self.snapshot.memo((self.name, state), lambda: self._scores(state))

    def _scores(self, images: tuple[str, ...]) -> Scores:
        nodes = self.snapshot
        held = np.zeros(len(nodes.present))
        for image in images:
            if sizes := nodes.rows_by_image(image):
                # A rare image counts for less, so that its few nodes do not get every pod.
                share = len(sizes) / int(nodes.present.sum())
                held[list(sizes)] += int(next(iter(sizes.values())) * share)
        most = _MOST * len(images)
        scores: Scores = np.floor(100 * (held.clip(_LEAST, most) - _LEAST) / (most - _LEAST))
        return scores
