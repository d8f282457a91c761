import json

from tests.e2e.support import busybox, kubectl, running_kubectl
from tests.support.builders import resource
from tests.support.sandbox import condition, eventually


def test_job_reads_what_followed_it_and_its_exit_code_comes_back(box):
    source = box.source
    source.create(resource("v1", "ConfigMap", "greeting", data={"text": "hello"}))
    source.create(resource("v1", "Secret", "password", stringData={"WORD": "sesame"}))
    script = 'echo "$(cat /config/text) $WORD"; until [ -s /code ]; do sleep 0.1; done; '
    pod = busybox(
        "",
        script + "echo leaving; exit $(cat /code)",
        spec={"volumes": [{"name": "config", "configMap": {"name": "greeting"}}]},
        volumeMounts=[{"name": "config", "mountPath": "/config"}],
        envFrom=[{"secretRef": {"name": "password"}}],
    )
    template = {"metadata": {"annotations": pod["metadata"]["annotations"]}, "spec": pod["spec"]}
    source.create(
        resource("batch/v1", "Job", "job", spec={"backoffLimit": 0, "template": template})
    )
    (made,) = eventually(lambda: source.call("GET", "pods", labelSelector="job-name=job")["items"])
    name = made["metadata"]["name"]
    box.in_phase(name, "Running", 60)

    with running_kubectl(box, "logs", "-f", "job/job") as logs:
        assert logs.stdout.readline() == b"hello sesame\n"
        kubectl(box, "exec", name, "--", "sh", "-c", "echo 7 >/code")
        assert logs.stdout.read() == b"leaving\n"
        assert logs.wait() == 0
    (status,) = box.in_phase(name, "Failed")["status"]["containerStatuses"]
    assert status["state"]["terminated"]["exitCode"] == 7
    eventually(
        lambda: condition(source.get("/apis/batch/v1/namespaces/default/jobs/job"), "Failed")
    )
    assert kubectl(box, "logs", name) == (0, b"hello sesame\nleaving\n", "")


def test_rejected_delegate_is_replaced(box, node_folder):
    """A static pod of a namespace that does not exist is known to its kubelet alone."""
    target, ports = box.targets[0], [{"containerPort": 81, "hostPort": 8081}]
    unseen = busybox("unseen", "sleep 999", None, ports=ports)
    unseen["metadata"]["namespace"] = "nowhere"
    draft = node_folder / "unseen.json"
    draft.write_text(json.dumps(unseen))
    file = draft.rename(node_folder / "static/unseen.json")
    eventually(lambda: "nowhere/unseen-real" in (node_folder / "node.log").read_text())

    history = target.history()
    uid = box.source.create(busybox("second", "echo ran", ports=ports))["metadata"]["uid"]
    (rejected, *_) = eventually(
        lambda: [p["metadata"] for _, p in history if p["status"].get("reason") == "NodePorts"]
    )
    file.unlink()
    assert box.in_phase("second", "Succeeded", 60)["metadata"]["uid"] == uid
    assert box.delegate("second")[1]["metadata"]["uid"] != rejected["uid"]
    assert kubectl(box, "logs", "second") == (0, b"ran\n", "")
