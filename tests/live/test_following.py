"""What follows a pod, and what comes back, on real API servers."""

import pytest

from berth.api import names
from berth.api.references import Followed
from tests.support.builders import (
    container,
    device_objects,
    pod_json,
    resource,
    wanting_devices,
    workload,
)
from tests.support.following import (
    FIRST,
    annotated,
    config_map,
    copies,
    ingress,
    reader,
    secret,
    service,
    source_with,
    warned,
)
from tests.support.sandbox import condition, eventually


def test_what_a_pod_names_reaches_the_winner_alone_and_stays_current(sandbox):
    source = sandbox.source
    account = resource("v1", "ServiceAccount", "robot", imagePullSecrets=[{"name": "pull"}])
    for manifest in (
        config_map(colour="red", size="9"),
        secret(),
        secret("pull"),
        secret("unused"),
        annotated(account, {"cloud.example.com/role": "admin"}),
    ):
        source.create(manifest)
    source.create(
        reader(annotations={}, serviceAccountName="robot", initContainers=[container("first")])
    )
    winner, delegate = sandbox.delegate("pod")
    (loser,) = (target for target in sandbox.targets if target is not winner)

    made = copies(winner)
    assert set(made) == {
        "ConfigMap/settings",
        "Secret/login",
        "Secret/pull",
        "ServiceAccount/robot",
    }
    assert not copies(loser)
    assert made["Secret/login"]["data"] == secret()["data"]
    assert set(made["ServiceAccount/robot"]["metadata"]["annotations"]) == {names.COPY_OF}
    spec = delegate["spec"]
    assert spec["serviceAccountName"] == "robot"
    (token,) = [volume["name"] for volume in spec["volumes"]]
    assert token != source.get("pods/pod")["spec"]["volumes"][0]["name"]
    for each in spec["containers"] + spec["initContainers"]:
        assert [mount["name"] for mount in each["volumeMounts"]] == [token]

    data = lambda path: (winner.get(path) or {}).get("data")  # noqa: E731
    source.patch("configmaps/settings", {"data": {"colour": "blue", "size": None}})
    eventually(lambda: data("configmaps/settings") == {"colour": "blue"})
    source.delete("secrets/login")
    eventually(lambda: not winner.get("secrets/login"))
    source.create(secret(password="other", type="example.com/login"))
    eventually(lambda: data("secrets/login") == secret(password="other")["data"])
    winner.patch("configmaps/settings", {"data": {"colour": "green"}})
    winner.delete("secrets/pull")
    eventually(lambda: data("configmaps/settings") == {"colour": "blue"} and data("secrets/pull"))


def test_name_clash_is_a_refusal_and_the_owners_object_is_never_touched(sandbox):
    source, target = sandbox.source, sandbox.targets[0]
    own = [target.create(config_map(colour="green")), target.create(secret())]
    source.create(config_map(colour="red"))
    source.create(secret())
    source.create(reader())
    reason = sandbox.reason("pod", 'ConfigMap "settings": the target has its own of that name')
    assert "different content" in reason and "green" not in reason
    assert not sandbox.delegates()

    source.kubectl("annotate", "configmap/settings", f"{names.FOLLOW}= False ")
    sandbox.in_phase("pod", "Running")
    source.patch("secrets/login", {"data": secret(password="other")["data"]})
    warned(source, "login", "different content")
    assert [target.get("configmaps/settings"), target.get("secrets/login")] == own


def test_source_can_forbid_accounts(sandbox):
    account = resource("v1", "ServiceAccount", "robot")
    sandbox.source.create(account)
    with source_with(sandbox.targets[0], follow={"kinds": ["ConfigMap"]}):
        sandbox.source.create(pod_json(annotations=FIRST, serviceAccountName="robot"))
        assert "target-1: " in sandbox.reason("pod", 'serviceaccount "robot" not found')
        sandbox.targets[0].create(account)
        sandbox.in_phase("pod", "Running")


def test_services_and_ingresses_follow_as_far_as_the_target_allows(sandbox):
    source, target = sandbox.source, sandbox.targets[0]
    own = target.create(service("private", app="database"))
    source.create(service(type="LoadBalancer"))
    source.create(service("private"))
    source.create(service("elsewhere", app="other"))
    source.create(ingress(services=("web", "private")))
    source.create(pod_json(annotations=FIRST, labels={"app": "web"}))
    sandbox.delegate("pod")
    assert set(copies(target)) == {"Service/web"}
    first = target.get("services/web")["spec"]
    assert first["selector"] == {"app": "web", names.SOURCE: "source"}
    assert first["type"] == "ClusterIP"
    warned(source, "web", "follow.serviceTypes lacks LoadBalancer")
    warned(source, "web", "follow.ingressHosts lacks shop.example.com")
    warned(source, "private", "has its own of that name")

    rules = {"serviceTypes": ["LoadBalancer"], "ingressHosts": ["*.example.com"]}
    with source_with(target, follow=rules):
        copy = eventually(lambda: copies(target).get("Ingress/web"))
        assert [path["path"] for path in copy["spec"]["rules"][0]["http"]["paths"]] == ["/web"]
        eventually(lambda: target.get("services/web")["spec"]["type"] == "LoadBalancer")
        target.create(ingress("owners", services=["private"]))
        eventually(lambda: "Ingress/web" not in copies(target))
        target.delete(Followed.INGRESS.path(target.namespace, "owners"))
    eventually(lambda: target.get("services/web")["spec"] == first)
    source.delete("services/web")
    eventually(lambda: not copies(target), 10)
    assert target.get("services/private") == own


def test_later_changes_reach_the_delegate(sandbox):
    source = sandbox.source
    gate = "example.com/registered"
    source.create(secret())
    labels = {"kueue.x-k8s.io/queue-name": "night", "old": "1"}
    source.create(pod_json(cpu=1, labels=labels, readinessGates=[{"conditionType": gate}]))
    target, delegate = sandbox.delegate("pod")
    assert labels.items() <= delegate["metadata"]["labels"].items()
    path = f"pods/{delegate['metadata']['name']}"
    assert condition(sandbox.in_phase("pod", "Running"), "Ready")["status"] == "False"
    target.patch(path, {"metadata": {"labels": {"quarantine": "yes"}}})

    marks = {"labels": {"old": None, "new": "2", "quarantine": "no"}, "annotations": {"note": "a"}}
    source.patch("pods/pod", {"metadata": marks, "spec": {"activeDeadlineSeconds": 900}})
    debugger = container("debug", envFrom=[{"secretRef": {"name": "login"}}], resources={})
    for subresource, change in {
        "": {"spec": {"containers": [{"name": "main", "image": "nginx"}]}},
        "/resize": {
            "spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": "2"}}}]}
        },
        "/ephemeralcontainers": {"spec": {"ephemeralContainers": [debugger]}},
        "/status": {"status": {"conditions": [{"type": gate, "status": "True"}]}},
    }.items():
        source.strategic_patch(f"pods/pod{subresource}", change)

    def mirrored():
        pod = source.get("pods/pod")
        (status,) = pod["status"]["containerStatuses"]
        return status["image"], status["resources"], condition(pod, "Ready")["status"]

    eventually(lambda: mirrored() == ("nginx", {"requests": {"cpu": "2"}}, "True"))
    eventually(lambda: target.get("secrets/login"))
    now = target.get(path)
    assert now["spec"]["activeDeadlineSeconds"] == 900
    assert [each["name"] for each in now["spec"]["ephemeralContainers"]] == ["debug"]
    assert now["metadata"]["annotations"]["note"] == "a"
    assert [now["metadata"]["labels"].get(key) for key in marks["labels"]] == [None, "2", "yes"]
    warned(source, "pod", "the target has changed the label quarantine")


def test_resize_counts_against_the_sources_quota(sandbox):
    target = sandbox.targets[0]
    with source_with(target, quota={"cpu": "2"}) as edit:
        sandbox.source.create(pod_json(cpu=1, annotations=FIRST))
        sandbox.in_phase("pod", "Running")
        larger = {"name": "main", "resources": {"requests": {"cpu": "3"}}}
        sandbox.source.strategic_patch("pods/pod/resize", {"spec": {"containers": [larger]}})
        warned(sandbox.source, "pod", "the source's quota of cpu is 2")
        size = lambda: target.pods()[0]["spec"]["containers"][0]["resources"]  # noqa: E731
        assert size() == {"requests": {"cpu": "1"}}
        edit(quota={"cpu": "3"})
        eventually(lambda: size() == larger["resources"])


def test_warnings_about_the_delegate_show_on_the_pod(sandbox):
    sandbox.source.create(pod_json())
    target, delegate = sandbox.delegate("pod")
    about = {"kind": "Pod"} | {k: delegate["metadata"][k] for k in ("name", "namespace", "uid")}
    for name, kind, message in (
        ("pulling", "Normal", "Pulling image"),
        ("failed", "Warning", "pull access denied"),
    ):
        fields = {"involvedObject": about, "type": kind, "reason": "Failed", "message": message}
        target.create(resource("v1", "Event", name, **fields))
    assert warned(sandbox.source, "pod", "ull") == [
        ("Failed", f"{target.name}: pull access denied")
    ]


def test_claim_template_is_judged_before_it_is_copied(sandbox):
    source, (first, second) = sandbox.source, sandbox.targets
    host = second.call("GET", "/api/v1/nodes")["items"][0]["metadata"]["name"]
    device_class, template, *_, devices = device_objects(source.namespace, {host: ["small"]})
    source.create(template)
    with first.having(device_class), second.having(device_class), second.having(devices):
        source.create(pod_json(**wanting_devices("any")))
        pod = sandbox.in_phase("pod", "Running")
        assert pod["metadata"]["annotations"][names.PLACED_ON] == f"target-2/{host}"
        assert (set(copies(first)), set(copies(second))) == (set(), {"ResourceClaimTemplate/any"})


@pytest.mark.slow
def test_workloads_run_on_one_copy_each_and_leave_the_targets_clean(sandbox):
    source = sandbox.source
    for manifest in (config_map(a="b"), secret(), service(clusterIP="None")):
        source.create(manifest)
    brief = reader(annotations={"sandbox.berth.dev/run-for": "100ms"}, restartPolicy="Never")
    indexed = workload("batch/v1", "Job", "indexed", brief, completions=6, completionMode="Indexed")
    template = {"spec": workload("batch/v1", "Job", "nightly", brief)["spec"]}
    source.create(indexed)
    source.create(
        workload(
            "apps/v1", "StatefulSet", "web", reader(annotations={}), replicas=4, serviceName="web"
        )
    )
    source.create(
        resource(
            "batch/v1",
            "CronJob",
            "nightly",
            spec={"schedule": "* * * * *", "jobTemplate": template},
        )
    )
    source.kubectl("rollout", "status", "statefulset/web", "--timeout=60s")
    before = [copies(target) for target in sandbox.targets]
    assert all(len(made) == 3 for made in before)
    addresses = []
    for target, made in zip(sandbox.targets, before, strict=True):
        assert made["Service/web"]["spec"]["clusterIP"] == "None"
        selector = ",".join(map("=".join, made["Service/web"]["spec"]["selector"].items()))
        selected = target.call("GET", "pods", labelSelector=selector)["items"]
        addresses += [f"{p['spec']['hostname']}.{p['spec']['subdomain']}" for p in selected]
    assert sorted(addresses) == [f"web-{number}.web" for number in range(4)]
    source.kubectl("wait", "--for=condition=Complete", "job/indexed", "--timeout=60s")
    cron = f"/apis/batch/v1/namespaces/{source.namespace}/cronjobs/nightly"
    eventually(lambda: source.get(cron)["status"].get("lastSuccessfulTime"), 90)
    assert [copies(target) for target in sandbox.targets] == before

    source.kubectl("delete", "cronjobs,jobs,statefulsets", "--all")
    eventually(lambda: not any(copies(t) or t.pods() for t in sandbox.targets), 60)
    assert source.get("configmaps/settings") and source.get("services/web")


@pytest.mark.slow
def test_copies_outlast_outages_and_are_mended_after(sandbox):
    source, target = sandbox.source, sandbox.targets[0]
    for manifest in (config_map(colour="red"), secret(), service(), service("old")):
        source.create(manifest)
    source.create(reader(labels={"app": "web"}))
    sandbox.in_phase("pod", "Running")
    before = copies(target)
    with sandbox.killed("proxy"):
        with sandbox.killed("candidate-1"):
            source.patch("configmaps/settings", {"data": {"colour": "blue"}})
            source.delete("services/old")
            source.patch("pods/pod", {"metadata": {"labels": {"new": "1"}}})
        with pytest.raises(AssertionError):
            eventually(lambda: copies(target) != before, 40)
    eventually(lambda: "Service/old" not in copies(target), 60)
    after = copies(target)
    assert after.pop("ConfigMap/settings")["data"] == {"colour": "blue"}
    assert after == {name: before[name] for name in ("Secret/login", "Service/web")}
    assert target.pods()[0]["metadata"]["labels"]["new"] == "1"

    with sandbox.killed("candidate-1"):
        source.delete("pods/pod", gracePeriodSeconds=0)
    eventually(lambda: not copies(target), 90)
    sandbox.await_links()
