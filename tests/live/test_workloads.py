"""Ordinary workloads, through kubectl on the source."""

from berth.api import names
from tests.support.builders import pod_json, workload
from tests.support.sandbox import condition, eventually


def job(name, run_for, exit_code=0, **spec):
    annotations = {
        "sandbox.berth.dev/run-for": run_for,
        "sandbox.berth.dev/exit-code": str(exit_code),
    }
    template = pod_json(annotations=annotations, restartPolicy="Never")
    return workload("batch/v1", "Job", name, template, **spec)


def test_deployment_rolls_out_scales_and_goes(sandbox):
    kubectl = sandbox.source.kubectl
    kubectl(
        "apply", "-f-", stdin=workload("apps/v1", "Deployment", "web", pod_json(cpu=1), replicas=1)
    )
    # One at a time. In a burst, reservations that will lose lower a target's score for a moment.
    for replicas in range(1, 7):
        kubectl("scale", "deployment/web", f"--replicas={replicas}")
        kubectl("rollout", "status", "deployment/web", "--timeout=60s")
    assert [len(target.pods()) for target in sandbox.targets] == [3, 3]
    for target, delegate in sandbox.delegates():
        pod = sandbox.source.get(f"pods/{delegate['metadata']['annotations'][names.SOURCE_NAME]}")
        placed_on = f"{target.name}/{delegate['spec']['nodeName']}"
        assert pod["metadata"]["annotations"][names.PLACED_ON] == placed_on
        assert pod["spec"]["nodeName"] == f"berth-{target.name}"
        assert pod["status"]["podIP"] == delegate["status"]["podIP"]
        assert "finalizers" not in pod["metadata"]

    kubectl("set", "image", "deployment/web", "main=nginx")
    kubectl("rollout", "status", "deployment/web", "--timeout=60s")
    images = lambda: [d["spec"]["containers"][0]["image"] for _, d in sandbox.delegates()]  # noqa: E731
    eventually(lambda: images() == ["nginx"] * 6)
    for replicas in (20, 2):
        kubectl("scale", "deployment/web", f"--replicas={replicas}")
        eventually(lambda n=replicas: len(images()) == len(sandbox.source.pods()) == n)
    eventually(lambda: not any("finalizers" in d["metadata"] for _, d in sandbox.delegates()))

    kubectl("delete", "deployment/web")
    eventually(lambda: not any(cluster.pods() for cluster in sandbox.clusters))


def test_jobs_end_with_their_exit_codes(sandbox):
    kubectl = sandbox.source.kubectl
    kubectl("apply", "-f-", stdin=job("good", "100ms", completions=6, parallelism=3))
    kubectl("apply", "-f-", stdin=job("bad", "100ms", 42, backoffLimit=0))
    kubectl("wait", "--for=condition=Complete", "job/good", "--timeout=60s")
    kubectl("wait", "--for=condition=Failed", "job/bad", "--timeout=60s")
    codes = kubectl("get", "pods", "-ojsonpath={..state.terminated.exitCode}")
    assert sorted(codes.split()) == ["0"] * 6 + ["42"]
    assert len(sandbox.delegates()) == 7
    kubectl("delete", "jobs", "--all")
    eventually(lambda: not any(cluster.pods() for cluster in sandbox.clusters))


def test_successor_in_a_statefulset_never_overlaps(sandbox):
    source = sandbox.source
    template = pod_json(annotations={"sandbox.berth.dev/stop-takes": "1s"})
    source.kubectl("apply", "-f-", stdin=workload("apps/v1", "StatefulSet", "db", template))
    for _ in range(3):
        old = sandbox.in_phase("db-0", "Running")["metadata"]["uid"]
        source.kubectl("delete", "pod/db-0", "--wait=false")
        target, delegate = sandbox.delegate("db-0")
        assert delegate["spec"]["hostname"] == "db-0"
        eventually(lambda old=old: [p for p in source.pods() if p["metadata"]["uid"] != old])
        assert not target.get(f"pods/{delegate['metadata']['name']}")
    source.kubectl("delete", "statefulset/db")
    eventually(lambda: not any(cluster.pods() for cluster in sandbox.clusters))


def test_deleted_pod_reaches_a_terminal_phase_so_that_its_job_goes_on(sandbox):
    source = sandbox.source
    source.create(job("patient", "1h", podReplacementPolicy="Failed"))
    (first,) = eventually(source.pods)
    name = first["metadata"]["name"]
    sandbox.in_phase(name, "Running")
    history, there = source.history(), sandbox.delegate(name)[0].history()
    source.delete(f"pods/{name}", gracePeriodSeconds=7)
    (last,) = eventually(lambda: [pod for kind, pod in history if kind == "DELETED"])
    assert last["status"]["phase"] == "Failed"
    assert not condition(last, "DisruptionTarget")
    assert 7 in [pod["metadata"].get("deletionGracePeriodSeconds") for _, pod in there]
    eventually(source.pods)
