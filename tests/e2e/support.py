import os
import subprocess
from contextlib import contextmanager

from berth.api import names

IMAGE = "berth.invalid/busybox:1"
DIALED = "dialed"
REAL_NODE = "/api/v1/nodes/real"


def busybox(name, script, target="target-1", spec=None, **container):
    """With no target, it is a pod of the cluster's own."""
    main = {"name": "main", "image": IMAGE, "command": ["sh", "-c", script]} | container
    pod = {"containers": [main], "restartPolicy": "Never", "terminationGracePeriodSeconds": 0}
    pod |= {"schedulerName": names.PROXY_SCHEDULER} if target else {"nodeName": "real"}
    metadata = {"name": name, "annotations": {names.TARGETS: target} if target else {}}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod | (spec or {})}


@contextmanager
def running_kubectl(box, *arguments, context="source", stdout=subprocess.PIPE, **environment):
    folder = box.folder
    command = [folder.programs / "kubectl", f"--kubeconfig={folder.kubeconfig}"]
    command += [f"--context={context}", f"--cache-dir={folder.state / 'kubectl'}", *arguments]
    # The time limit also ends a test that waits for output.
    with subprocess.Popen(
        ["timeout", "200", *command],
        env=os.environ | environment,
        stdin=subprocess.PIPE,
        stdout=stdout,
        stderr=subprocess.PIPE,
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


def kubectl(box, *arguments, stdin=b"", **options):
    """Its exit code, output and errors."""
    with running_kubectl(box, *arguments, **options) as process:
        output, errors = process.communicate(stdin, timeout=60)
        return process.returncode, output, errors.decode()
