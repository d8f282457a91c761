import re

from tests.e2e.support import busybox, kubectl
from tests.support.sandbox import condition, eventually, target_path


def test_standby_takes_over_and_says_why_its_certificate_is_missing(box, shells):
    source = box.source
    role = "/apis/rbac.authorization.k8s.io/v1/clusterroles/berth-proxy-logs-and-exec"
    source.kubectl(
        *("patch", "deployment/berth-proxy", "--namespace=berth-system", "--type=json"),
        f'--patch=[{{"op": "remove", "path": "{approval_flag(source)}"}}]',
    )
    source.patch(role, {"rules": source.get(role)["rules"][:-2]})
    box.start("proxy-b")
    box.folder.process("proxy").terminate()

    def told(path):
        message = condition(source.get(path), "LogsAndExec")["message"]
        return re.search(r"kubectl certificate approve ([-\w]+).*berth.dev/source-uid", message)

    request = eventually(lambda: told("/api/v1/nodes/berth-target-1"))[1]
    eventually(lambda: told(target_path("target-1")))
    source.create(busybox("unsigned", "echo placed"))
    box.in_phase("unsigned", "Succeeded")
    assert "Berth: logs and exec are off" in kubectl(box, "logs", "unsigned")[2]
    assert "Berth: logs and exec are off" in kubectl(box, "exec", "target-1", "--", "true")[2]
    assert kubectl(box, "logs", "unsigned", "--insecure-skip-tls-verify-backend")[1] == b"placed\n"

    source.kubectl("certificate", "approve", request)
    eventually(lambda: not told("/api/v1/nodes/berth-target-1"))
    assert kubectl(box, "exec", "target-1", "--", "echo", "signed") == (0, b"signed\n", "")


def approval_flag(source):
    deployment = source.get("/apis/apps/v1/namespaces/berth-system/deployments/berth-proxy")
    arguments = deployment["spec"]["template"]["spec"]["containers"][0]["args"]
    return f"/spec/template/spec/containers/0/args/{arguments.index('--kubelet-approve')}"
