"""What following costs, and a whole application."""

import os
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from ruamel.yaml import YAML

from berth.api import names
from tests.support.builders import resource, workload
from tests.support.following import config_map, copies, reader, secret, service
from tests.support.sandbox import eventually

_COUNTED = re.compile(
    r'^apiserver_request_total\{.*resource="(configmaps|secrets|serviceaccounts|services)",'
    r'scope="\w+",subresource="",verb="(POST|PUT|PATCH|DELETE)".* (\d+)$',
    re.MULTILINE,
)


def writes(cluster):
    counts = Counter()
    for plural, verb, number in _COUNTED.findall(cluster.request("GET", "/metrics").text):
        counts[plural, verb] += int(number)
    return counts


def test_further_pods_write_no_copy(sandbox):
    source, target = sandbox.source, sandbox.targets[0]
    for manifest in (config_map(a="b"), secret(), service()):
        source.create(manifest)
    # Copies of earlier tests may be deleted meanwhile.
    made = lambda since: {k: n for k, n in (writes(target) - since).items() if k[1] != "DELETE"}  # noqa: E731
    start = writes(target)
    source.create(workload("apps/v1", "Deployment", "web", reader(), replicas=1))
    sandbox.delegate(None)
    first = {(plural, "POST"): 1 for plural in ("configmaps", "secrets", "services")}
    eventually(lambda: made(start) == first)
    for replicas in (0, 10):
        source.patch(
            f"/apis/apps/v1/namespaces/{source.namespace}/deployments/web",
            {"spec": {"replicas": replicas}},
        )
        eventually(lambda n=replicas: len(target.pods()) == n)
    assert made(start) == first


@pytest.mark.slow
def test_unused_secrets_cost_the_proxy_no_memory(sandbox):
    def megabytes():
        sandbox.await_links()
        return sandbox.folder.process("proxy").memory_info().rss / 1e6

    def restarted():
        sandbox.folder.kill("proxy")
        sandbox.start("proxy")
        return megabytes()

    before = restarted()
    unused = (secret(f"unused-{number}", "x" * 4096) for number in range(10_000))
    with ThreadPoolExecutor(8) as pool:
        assert sum(1 for _ in pool.map(sandbox.source.create, unused)) == 10_000
    growth = megabytes() - before, restarted() - before
    print(f"from {before:.1f} MB: {growth[0]:+.1f} as they come, {growth[1]:+.1f} after a restart")
    assert max(growth) < 20


@pytest.mark.slow
@pytest.mark.skipif("BERTH_MANIFESTS" not in os.environ, reason="BERTH_MANIFESTS names no file")
def test_an_application_runs_with_only_the_election_added(sandbox):
    source = sandbox.source
    with open(os.environ["BERTH_MANIFESTS"]) as file:  # noqa: PTH123
        items = [item for item in YAML(typ="safe").load_all(file) if item]
    for item in items:
        if template := item.get("spec", {}).get("template"):
            template["metadata"].setdefault("annotations", {})[names.ELECT] = ""
    source.kubectl("label", "namespace", source.namespace, f"{names.ENABLED}=true")
    application = resource("v1", "List", "", items=items)
    source.kubectl("apply", "-f-", stdin=application)
    source.kubectl("wait", "--for=condition=Available", "deployments", "--all", "--timeout=80s")
    followed = {name for target in sandbox.targets for name in copies(target)}
    assert followed == {
        f"{item['kind']}/{item['metadata']['name']}"
        for item in items
        if item["kind"] != "Deployment"
    }
    print(f"{len(sandbox.delegates())} delegates, {len(followed)} objects followed")
    source.kubectl("delete", "-f-", stdin=application)
    eventually(lambda: not any(copies(t) or t.pods() for t in sandbox.targets), 60)
