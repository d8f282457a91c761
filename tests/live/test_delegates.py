"""What a target makes of a source's pod."""

import time

from berth.api import names
from tests.support.builders import PREFERRED, container, pod_json, resource, workload
from tests.support.peers import webhook
from tests.support.sandbox import eventually

ONLY_FIRST = {names.TARGETS: "target-1"}


def test_source_admission_is_undone_and_the_rest_is_kept(sandbox):
    source, target = sandbox.source, sandbox.targets[0]
    name = "with.dots-" + "x" * 80
    own_name = {"name": "NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}
    selecting = {"topologyKey": "zone", "labelSelector": {}, "matchLabelKeys": ["app"]}
    manifest = pod_json(
        name,
        annotations=ONLY_FIRST | {"note": "kept"},
        labels={"app": "x"},
        meta={"finalizers": ["example.com/source-only"]},
        containers=[container(env=[own_name])],
        initContainers=[container("init")],
        runtimeClassName="vm",
        affinity={"podAffinity": {PREFERRED: [{"weight": 1, "podAffinityTerm": selecting}]}},
        topologySpreadConstraints=[
            selecting | {"maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"}
        ],
    )

    def runtime(cpu):
        overhead = {"podFixed": {"cpu": cpu}}
        return resource("node.k8s.io/v1", "RuntimeClass", "vm", handler="vm", overhead=overhead)

    with source.having(runtime("100m")), target.having(runtime("250m")):
        source.create(manifest)
        pod = sandbox.in_phase(name, "Running")
    source.patch(f"pods/{name}", {"metadata": {"finalizers": None}})
    _, delegate = sandbox.delegate(name)
    meta, spec = delegate["metadata"], delegate["spec"]
    assert meta["labels"] == {
        "app": "x",
        names.SOURCE: "source",
        names.SOURCE_UID: pod["metadata"]["uid"],
    }
    assert meta["annotations"]["note"] == "kept"
    assert names.TARGETS not in meta["annotations"]
    assert "example.com/source-only" not in meta.get("finalizers", [])
    assert spec["overhead"] == {"cpu": "250m"}
    assert spec["hostname"] == "with-dots-" + "x" * 53
    path = spec["containers"][0]["env"][0]["valueFrom"]["fieldRef"]["fieldPath"]
    assert meta["annotations"][path.split("'")[1]] == name
    (token,) = spec["volumes"]
    assert token["name"] != pod["spec"]["volumes"][0]["name"]
    for each in spec["containers"] + spec["initContainers"]:
        assert [mount["name"] for mount in each["volumeMounts"]] == [token["name"]]
    assert [t.get("tolerationSeconds") for t in pod["spec"]["tolerations"]] == [None, None]
    assert [t["tolerationSeconds"] for t in spec["tolerations"]] == [300, 300]


def test_fit_counts_what_admission_adds(sandbox):
    limits = [{"type": "Container", "defaultRequest": {"cpu": "5"}}]
    sandbox.targets[0].create(resource("v1", "LimitRange", "five", spec={"limits": limits}))
    for number in range(3):
        sandbox.source.create(pod_json(f"pod-{number}", annotations=ONLY_FIRST))
        assert sandbox.in_phase(f"pod-{number}", "Running")["status"]["qosClass"] == "BestEffort"
    sandbox.source.create(pod_json("fourth", annotations=ONLY_FIRST))
    assert "3 Insufficient cpu" in sandbox.reason("fourth")


def test_quota_refusal_at_commit_sends_pods_elsewhere(sandbox):
    first, second = sandbox.targets
    first.create(resource("v1", "ResourceQuota", "one", spec={"hard": {"pods": "1"}}))
    eventually(lambda: first.get("resourcequotas/one")["status"].get("used"))
    sandbox.source.create(workload("apps/v1", "Deployment", "web", pod_json(), replicas=10))
    eventually(lambda: [p["status"]["phase"] for p in sandbox.source.pods()] == ["Running"] * 10)
    assert (len(first.pods()), len(second.pods())) == (1, 9)
    for _, delegate in sandbox.delegates():
        assert [t["tolerationSeconds"] for t in delegate["spec"]["tolerations"]] == [300, 300]


def test_pod_refused_at_commit_waits_without_a_finalizer(sandbox):
    with webhook(sandbox.targets[0], lambda request: None if request["dryRun"] else "not today"):
        sandbox.source.create(pod_json(annotations=ONLY_FIRST))
        sandbox.reason("pod", "not today")
        eventually(lambda: "finalizers" not in sandbox.source.get("pods/pod")["metadata"])
    sandbox.in_phase("pod", "Running")


def test_local_replicaset_does_not_adopt_a_delegate(sandbox):
    target = sandbox.targets[0]
    sandbox.source.create(pod_json(annotations=ONLY_FIRST, labels={"app": "web"}))
    sandbox.in_phase("pod", "Running")
    local = pod_json(schedulerName="default-scheduler")
    target.create(workload("apps/v1", "ReplicaSet", "web", local, replicas=1))
    eventually(lambda: len(target.pods()) == 2)
    (owner,) = sandbox.delegate("pod")[1]["metadata"]["ownerReferences"]
    assert owner["kind"] == "Anchor"


def test_rejected_delegate_is_replaced_on_another_node(sandbox):
    source, target = sandbox.source, sandbox.targets[0]
    history = source.history()
    with sandbox.paused("kubelet-target-1"):
        source.create(pod_json(annotations=ONLY_FIRST))
        _, first = sandbox.delegate("pod")
        eventually(lambda: source.get("pods/pod")["spec"].get("nodeName"))
        rejection = {"phase": "Failed", "reason": "OutOfcpu", "message": "Pod was rejected: full"}
        target.patch(f"pods/{first['metadata']['name']}/status", {"status": rejection})
    pod = sandbox.in_phase("pod", "Running")
    _, second = sandbox.delegate("pod")
    assert second["spec"]["nodeName"] != first["spec"]["nodeName"]
    assert (
        pod["metadata"]["annotations"][names.PLACED_ON] == f"target-1/{second['spec']['nodeName']}"
    )
    assert "Failed" not in [seen["status"]["phase"] for _, seen in history]
    eventually(lambda: "DelegateRejected" in dict(source.events("pod")))


def test_rejection_after_it_ran_fails_the_pod(sandbox):
    sandbox.source.create(pod_json())
    sandbox.in_phase("pod", "Running")
    target, delegate = sandbox.delegate("pod")
    wiped = {"phase": "Failed", "message": "Pod was rejected: rebooted", "containerStatuses": None}
    target.patch(f"pods/{delegate['metadata']['name']}/status", {"status": wiped})
    sandbox.in_phase("pod", "Failed")
    assert sandbox.delegate("pod")[1]["metadata"]["uid"] == delegate["metadata"]["uid"]


def test_finished_pod_stays_finished(sandbox):
    source = sandbox.source
    source.create(
        pod_json(annotations={"sandbox.berth.dev/run-for": "50ms"}, restartPolicy="Never")
    )
    sandbox.in_phase("pod", "Succeeded")
    target, delegate = sandbox.delegate("pod")
    history = source.history()
    with sandbox.paused(f"kubelet-{target.name}"):
        path = f"pods/{delegate['metadata']['name']}"
        target.patch(f"{path}/status", {"status": {"phase": "Failed"}})
        target.delete(path)
        eventually(lambda: not sandbox.delegates())
    time.sleep(1)
    assert not history
    assert not sandbox.delegates()
