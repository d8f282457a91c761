import random
import re

import pytest
import requests
from kubernetes import client, config, stream

from tests.e2e.support import busybox, kubectl, running_kubectl
from tests.support.sandbox import eventually

pytestmark = pytest.mark.usefixtures("idle_logs")


def test_log_options(box, shell):
    assert kubectl(box, "logs", shell) == (0, b"1\n2\n3\n", "")
    assert kubectl(box, "logs", shell, "--tail=2", "--limit-bytes=2")[1] == b"2\n"
    stamped = kubectl(box, "logs", shell, "--timestamps", "--since-time=2020-01-01T00:00:00Z")[1]
    assert re.match(rb"\d{4}-\S+ 1\n", stamped)
    assert "previous terminated container" in kubectl(box, "logs", shell, "--previous")[2]


def test_previous_log(box):
    spec = {"restartPolicy": "OnFailure", "volumes": [{"name": "kept", "emptyDir": {}}]}
    script = "[ -e /kept/x ] && echo second && exec sleep 999; touch /kept/x; echo first; exit 1"
    mounts = [{"name": "kept", "mountPath": "/kept"}]
    box.source.create(busybox("again", script, spec=spec, volumeMounts=mounts))
    box.in_phase("again", "Running")
    eventually(lambda: kubectl(box, "logs", "again")[1] == b"second\n")
    assert kubectl(box, "logs", "again", "--previous")[1] == b"first\n"


@pytest.mark.parametrize("websockets", ["true", "false"])
def test_exec(box, shell, websockets):
    word = "a b&container=x/../é%00"
    script = 'cat; echo "$0" >&2; exit 3'
    code, output, errors = kubectl(
        *(box, "exec", "-i", shell, "--", "sh", "-c", script, word),
        stdin=b"\0\xff\r\n",
        KUBECTL_REMOTE_COMMAND_WEBSOCKETS=websockets,
    )
    assert (code, output, errors.splitlines()[0]) == (3, b"\0\xff\r\n", word)


def test_exec_over_a_websocket_that_the_api_server_passes_on(box, shell):
    api = client.CoreV1Api(config.new_client_from_config(str(box.folder.kubeconfig), "source"))
    run = api.connect_get_namespaced_pod_exec
    assert stream.stream(run, shell, "default", command=["hostname"], stdout=True) == f"{shell}\n"


def test_cp_both_ways(box, shell, tmp_path):
    content = random.Random(1).randbytes(3 * 2**20)
    (tmp_path / "up").write_bytes(content)
    assert kubectl(box, "cp", tmp_path / "up", f"{shell}:/file")[0] == 0
    assert kubectl(box, "cp", f"{shell}:/file", tmp_path / "down")[0] == 0
    assert (tmp_path / "down").read_bytes() == content


def test_port_forward(box, shell):
    with running_kubectl(box, "port-forward", "--address=127.0.0.1", shell, ":80") as forward:
        address = forward.stdout.readline().decode().split()[2]
        with requests.Session() as http:
            http.trust_env = False
            assert [http.get(f"http://{address}", timeout=20).text for _ in "12"] == [
                "served\n"
            ] * 2


def test_attach(box, shell):
    with running_kubectl(box, "attach", "-i", shell) as attached:
        attached.stdin.write(b"echoed\n")
        attached.stdin.flush()
        assert attached.stdout.readline() == b"echoed\n"
