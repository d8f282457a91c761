import asyncio

from candidate.plugins import REGISTRY
from tests.differential.run import compare


def test_candidate_agrees_with_kube_scheduler():
    tally = asyncio.run(compare(400, first_seed=1))
    assert not tally.disagreements
    assert not tally.misses
    assert 100 < tally.placed < 380
    for point, counts in (("filter", tally.vetoed), ("score", tally.scored)):
        assert all(counts[plugin.name] for plugin in REGISTRY.defaults if hasattr(plugin, point))
