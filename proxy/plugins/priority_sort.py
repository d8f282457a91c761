"""Higher priority first, then the older pod."""

from berth.framework.listers import TargetLister
from berth.framework.plugin import Plugin
from berth.kube.objects import Pod


class PrioritySort(Plugin[TargetLister]):
    name = "PrioritySort"

    def queue_sort(self, pod: Pod) -> tuple[int, str]:
        return -pod.spec.priority, pod.metadata.creation_timestamp or ""
