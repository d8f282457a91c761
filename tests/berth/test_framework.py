"""The extension points, through a plugin that has them all."""

from types import SimpleNamespace

import numpy as np
import pytest

from berth.framework.assembly import Registry, plan_profiles
from berth.framework.permits import WaitingRoom
from berth.framework.plugin import Cycle, Handle, Plugin
from berth.framework.rules import TargetRule
from berth.framework.verdicts import SKIP, Hold, Refusal, Veto
from berth.settings.config import CONFIG_VERSION, Configuration
from berthctl.simulation.clock import VirtualClock
from tests.support.builders import pod

ALL = np.ones(3, bool)


class First(Plugin):
    name = "First"

    def filter(self, pod, state):
        return [Veto("first", np.array([True, False, False]))]

    def score(self, cycle, state):
        return np.array([100.0, 40, 10])

    def bind(self, cycle):
        return "bound by First"


class Second(Plugin):
    name = "Second"
    verdict = None

    def pre_filter(self, pod):
        return {"skip": SKIP, "refuse": Refusal("never")}.get(pod.metadata.name, "state")

    def filter(self, pod, state):
        return [Veto(f"second with {state}", np.array([True, pod.metadata.name == "full", False]))]

    def post_filter(self, pod, refusal, trial):
        return Refusal(refusal.reason + "!")

    def score(self, cycle, state):
        return np.array([0.0, 0, 20])

    def reserve(self, cycle):
        cycle.notes["reserved"] = True

    def unreserve(self, cycle):
        cycle.notes["reserved"] = False

    def permit(self, cycle):
        return self.verdict


def build(clock=None, everywhere=None, own=None, **plugins):
    document = {"apiVersion": CONFIG_VERSION, "kind": "KubeSchedulerConfiguration"}
    profile = {"plugins": plugins, "percentageOfNodesToScore": own}
    configuration = Configuration.model_validate(
        document | {"percentageOfNodesToScore": everywhere, "profiles": [profile]}
    )
    (plan,) = plan_profiles(configuration, Registry("test", [First, Second]))
    return plan.build(Handle(None, None, None, WaitingRoom(clock or VirtualClock())))


def test_only_the_first_plugin_against_a_row_is_heard():
    profile = build()
    filtered = profile.filter(profile.prepare(pod("full")), ALL)
    assert filtered.feasible.tolist() == [False, False, True]
    causes = [(v.reason, v.rows.tolist().index(True), v.rows.sum()) for v in filtered.causes(ALL)]
    assert causes == [("first", 0, 1), ("second with state", 1, 1)]


def test_pre_filter_may_skip_or_refuse_and_post_filter_may_reword():
    profile = build()
    assert len(profile.filter(profile.prepare(pod("skip")), ALL).vetoes) == 1
    template = profile.prepare(pod("refuse"))
    assert profile.post_filter(template, template.refusal) == Refusal("never!")


@pytest.mark.parametrize(
    ("plugins", "row", "absolute"),
    [
        ({}, 1, 20),
        ({"score": {"enabled": [{"name": "second", "weight": 3}]}}, 2, 17.5),
        ({"score": {"disabled": [{"name": "First"}]}}, 2, 20),
    ],
)
def test_weights_decide_among_feasible_rows(plugins, row, absolute):
    profile = build(**plugins)
    cycle = Cycle("uid", profile.prepare(pod()))
    ranking = profile.rank(cycle, np.array([False, True, True]))
    assert (ranking.totals.argmax(), profile.comparable_score(cycle, ranking, row)) == (
        row,
        absolute,
    )


@pytest.mark.parametrize("ending", ["allow", "reject", "time out", "unreserve"])
def test_held_pod_gets_at_most_one_outcome(ending):
    clock, outcomes = VirtualClock(), []
    profile = build(clock)
    profile.plugins["permit"][0].verdict = Hold(5)
    cycle = Cycle("uid", profile.prepare(pod()))
    profile.approve(cycle, outcomes.append)
    clock.advance(4)
    assert not outcomes
    {
        "allow": lambda: profile.handle.waiting.allow(cycle, "Second"),
        "reject": lambda: profile.handle.waiting.reject(cycle, "no"),
        "time out": lambda: None,
        "unreserve": lambda: profile.unreserve(cycle),
    }[ending]()
    clock.advance(60)
    assert [outcome and outcome.reason for outcome in outcomes] == {
        "allow": [None],
        "reject": ["no"],
        "time out": ["Second did not permit the pod within 5s"],
        "unreserve": [],
    }[ending]
    assert cycle.notes["reserved"] == (ending != "unreserve")


@pytest.mark.parametrize(
    ("everywhere", "own", "nodes", "enough"),
    [
        (None, None, 5000, 5000),
        (20, None, 5000, 1000),
        (20, 40, 5000, 2000),
        (20, 0, 5000, 500),
        (0, None, 10_000, 500),
        (1, None, 5000, 100),
    ],
)
def test_percentage_of_nodes_to_score(everywhere, own, nodes, enough):
    assert build(everywhere=everywhere, own=own).sample_size(nodes) == enough


def attempt(profile):
    """The first refusal on the way to a bind."""
    template = profile.prepare(pod())
    cycle, outcomes = Cycle("uid", template), []
    profile.approve(cycle, outcomes.append)
    steps = (profile.filter(template, ALL), profile.rank(cycle, ALL), *outcomes)
    return next(step for step in steps if isinstance(step, Refusal))


@pytest.mark.parametrize("point", ["pre_filter", "filter", "score", "reserve", "permit"])
def test_plugin_that_raises_refuses_with_its_name(monkeypatch, point):
    monkeypatch.setattr(Second, point, lambda *arguments: 1 / 0)
    title = point.title().replace("_", "")
    assert attempt(build()).reason.startswith(f"plugin Second failed at {title}: ZeroDivisionError")


NONSENSE = {
    "mask of another length": ("filter", [Veto("no", np.array([True]))]),
    "not a veto": ("filter", ["no"]),
    "text as a score": ("score", "high"),
    "NaN": ("score", np.full(3, np.nan)),
    "bool as a verdict": ("permit", False),
}


@pytest.mark.parametrize("name", NONSENSE)
def test_nonsense_from_a_plugin_refuses_too(monkeypatch, name):
    point, result = NONSENSE[name]
    monkeypatch.setattr(Second, point, lambda *arguments: result)
    assert attempt(build()).reason.startswith("plugin Second failed")


@pytest.mark.parametrize("answer", [False, 420, "", -1])
def test_simple_rule_may_not_give_an_ambiguous_answer(answer):
    rule = TargetRule(None, Handle(SimpleNamespace(targets=["one"]), None, None, None))
    rule.filter_target = lambda pod, target: answer
    rule.score_target = lambda pod, target: None if answer is False else answer
    with pytest.raises(TypeError, match="a reason or None"):
        rule.filter(pod(), None)
    with pytest.raises(ValueError, match="from 0 to 100"):
        rule.score(Cycle("uid", SimpleNamespace(pod=pod())), None)
