"""Which targets fill first."""

from berth.api.names import PREFER
from berth.api.wishes import Wishes
from berth.framework.verdicts import Preference
from berth.kube.objects import Pod
from proxy.plugins.wished import WishPlugin


class TargetPreference(WishPlugin):
    name = "TargetPreference"
    annotation, wish = PREFER, "prefer"

    def filter(self, pod: Pod, state: Wishes) -> list[Preference]:
        places = {name: place for place, name in enumerate(state.prefer)}
        return [Preference([places.get(t.name, len(places)) for t in self.snapshot.targets])]
