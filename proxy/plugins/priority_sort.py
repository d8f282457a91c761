"""Higher priority first, then the older pod."""

from datetime import datetime

from berth.framework.listers import TargetLister
from berth.framework.plugin import Plugin
from berth.kube.objects import Pod


class PrioritySort(Plugin[TargetLister]):
    name = "PrioritySort"

    def queue_sort(self, pod: Pod) -> tuple[float, float]:
        created = pod.metadata.creation_timestamp
        return -pod.spec.priority, datetime.fromisoformat(created).timestamp() if created else 0
