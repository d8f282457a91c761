"""What the plugins that serve one annotation share."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np

from berth.api.wishes import Wishes, read_wishes
from berth.framework.listers import TargetLister
from berth.framework.plugin import Plugin
from berth.framework.verdicts import SKIP, Refusal, Skip, Veto
from berth.kube.objects import Pod


class WishPlugin(Plugin[TargetLister]):
    """Skips pods without its annotation. A pod that has it is held if the plugin is disabled."""

    annotation: ClassVar[str]
    # The field of Wishes that the annotation is read into.
    wish: ClassVar[str]

    def pre_filter(self, pod: Pod) -> Wishes | Refusal | Skip:
        if self.annotation not in map(str.lower, pod.metadata.annotations):
            return SKIP
        return read_wishes(pod.metadata.annotations)


def vetoes(reasons: Sequence[str]) -> Iterator[Veto]:
    """From a reason per row, which is empty where the row passes."""
    for reason in filter(None, dict.fromkeys(reasons)):
        yield Veto(reason, np.array([given == reason for given in reasons], bool))
