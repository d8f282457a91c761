"""Follows docs/install.md, command for command, on bare clusters."""

import os
import re
import shlex
import subprocess

import pytest

from berth.api import names
from tests.support.helm import ROOT
from tests.support.sandbox import BIN, Sandbox, berthctl, eventually

pytestmark = pytest.mark.slow


def blocks(heading):
    section = (ROOT / "docs/install.md").read_text().split(f"\n## {heading}\n")[1].split("\n#")[0]
    return re.findall(r"```sh\n(.*?)```", section, re.DOTALL)


class Reader:
    def __init__(self, path, versions):
        self._path = path
        setup, _image, sandbox = blocks("Prepare")
        self._names = setup.splitlines()[-1]
        self._start = sandbox.replace("--no-berth", f"--no-berth --kubernetes {versions}")
        self._variables = {"PATH": f"{BIN}:{os.environ['PATH']}", "KUBECONFIG": os.devnull}

    def start(self):
        shown = self.run(self._start, 'printf "%s\\n" "$KUBECONFIG" "$PATH"').splitlines()
        self._variables = dict(zip(("KUBECONFIG", "PATH"), shown, strict=True))
        assert self._variables["KUBECONFIG"] == str(self._path / "kubeconfig")

    def run(self, *commands):
        script = "\n".join([self._names, *commands])
        result = subprocess.run(
            ["bash", "-euc", script.replace("/tmp/berth", shlex.quote(str(self._path)))],
            env=os.environ | self._variables,
            cwd=ROOT,
            capture_output=True,
            text=True,
            timeout=1200,
        )
        assert result.returncode == 0, result.stdout + result.stderr
        # Helm may log this of a watch that it has cancelled itself.
        assert "Warning" not in result.stderr.replace("Warning: watch ended", "")
        return result.stdout


def own(cluster, plural, group="/api/v1"):
    found = cluster.get(f"{group}/namespaces/berth-system/{plural}")["items"]
    return {each["metadata"]["name"]: each for each in found}


def certificates(box):
    hooks = box.source.get("/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations")
    bundles = [hook["clientConfig"]["caBundle"] for hook in hooks["items"][0]["webhooks"]]
    secrets = [item for cluster in box.clusters for item in own(cluster, "secrets").items()]
    return bundles, [secret["data"] for name, secret in secrets if not name.startswith("sh.helm")]


def names_of_berth(cluster):
    kinds = "clusterroles,clusterrolebindings,roles,rolebindings,serviceaccounts,leases,nodes,jobs"
    kinds += ",pods,services,configmaps,mutatingwebhookconfigurations,validatingadmissionpolicies"
    listed = cluster.kubectl("get", kinds, "--all-namespaces", "--output=name").split()
    return [name for name in listed if "berth" in name]


@pytest.mark.parametrize("versions", ["1.34,1.30", "1.30,1.34"])
def test_install_upgrade_and_uninstall(tmp_path, versions):
    reader = Reader(tmp_path, versions)
    reader.start()
    try:
        box = Sandbox(tmp_path, targets=1)
        source, target = box.clusters
        assert ",".join(f"1.{c.get('/version')['minor']}" for c in box.clusters) == versions
        early = berthctl("sandbox", "start", "proxy", "--dir", tmp_path, check=False)
        assert early.stderr == "error: the chart berth-proxy is not installed in source\n"

        assert "Running" in reader.run(*blocks("Install"), *blocks("Link, and run a pod"))
        assert source.get("pods/hello")["metadata"]["annotations"][names.PLACED_ON][:5] == "east/"

        before = certificates(box), box.delegate("hello")[1]["metadata"]["uid"]
        reader.run(
            blocks("Upgrade")[0].replace(
                "--wait", "--wait --set logFormat=text,config.podMaxBackoffSeconds=9"
            )
        )
        for name in ("proxy", "candidate-1"):
            box.folder.kill(name)
            box.start(name)
            assert "--log-format=text" in box.folder.process(name).cmdline()
            assert "podMaxBackoffSeconds: 9" in (tmp_path / f"{name}.yaml").read_text()
        box.await_links()
        assert (certificates(box), box.delegate("hello")[1]["metadata"]["uid"]) == before

        uninstall, purge = blocks("Uninstall")
        reader.run(uninstall)
        assert (source.pods(), target.pods()) == ([], [])
        leases = "/apis/coordination.k8s.io/v1"
        eventually(lambda: not any(own(cluster, "leases", leases) for cluster in box.clusters), 60)
        eventually(lambda: "berth-proxy-webhook" not in own(source, "secrets"))
        reader.run(purge)
        eventually(
            lambda: not any(print(left) or left for left in map(names_of_berth, box.clusters))
        )
    finally:
        berthctl("sandbox", "down", "--dir", tmp_path)
