"""Starts one cluster's programs, on loopback and with fresh credentials."""

import base64
import json
import random
import secrets
import socket
import sys
from collections.abc import Iterable
from pathlib import Path

from berth.kube.objects import Json
from berth.net.pki import Authority
from berth.settings.config import CONFIG_VERSION
from berthctl.sandbox.processes import Folder

LOOPBACK = "127.0.0.1"
SOURCE = "source"
# The user as whom an API server calls kubelets.
KUBELET_CLIENT = "kubelet-client"
PYTHON = (sys.executable, "-P", "-m")

_USERS = {
    "admin": "system:masters",
    "controller-manager": "system:masters",
    "kubelet": "system:masters",
    "system:kube-scheduler": "system:authenticated",
}
_given_ports: set[int] = set()


def free_port() -> int:
    """Below the ephemeral range, so that no connection takes it while its owner is down."""
    while True:
        port = random.randrange(12000, 32000)
        with socket.socket() as probe:
            try:
                probe.bind((LOOPBACK, port))
            except OSError:
                continue
        if port not in _given_ports:
            _given_ports.add(port)
            return port


class Cluster:
    def __init__(self, name: str, folder: Folder, programs: Path) -> None:
        self.name = name
        self.home = folder.state / name
        self._folder = folder
        self._programs = programs
        self._port = free_port()
        self.tokens = {user: secrets.token_urlsafe(24) for user in _USERS}
        authority = Authority.create(f"{name} sandbox")
        self._serving = authority.issue(name, hosts=[LOOPBACK], client=True)
        self._serving.write(self.home)
        (self.home / "ca.key").write_bytes(authority.key)
        authority.issue(KUBELET_CLIENT, client=True).write(self.home / KUBELET_CLIENT)
        self._signing_key = self.home / "service-accounts.key"
        self._signing_key.write_bytes(authority.issue("service-accounts", client=True).key)

    def start_api(self) -> None:
        ca, certificate, key = self.home / "ca.crt", self.home / "tls.crt", self.home / "tls.key"
        etcd_port = free_port()
        etcd, peer = f"https://{LOOPBACK}:{etcd_port}", f"https://{LOOPBACK}:{free_port()}"
        tls = {"cert-file": certificate, "key-file": key, "trusted-ca-file": ca}
        tls_flags: Json = tls | {"client-cert-auth": "true"}
        self._launch(
            "etcd",
            "etcd",
            {
                "data-dir": self.home / "etcd",
                "listen-client-urls": etcd,
                "advertise-client-urls": etcd,
                "listen-peer-urls": peer,
                "initial-advertise-peer-urls": peer,
                "initial-cluster": f"default={peer}",
                "heartbeat-interval": 50,
                "election-timeout": 250,
                "unsafe-no-fsync": "true",
                "logger": "zap",
                "log-level": "warn",
                **tls_flags,
                **{f"peer-{flag}": value for flag, value in tls_flags.items()},
            },
            etcd_port,
        )
        tokens = self.home / "tokens.csv"
        tokens.write_text("".join(f"{self.tokens[u]},{u},{u},{g}\n" for u, g in _USERS.items()))
        self._launch(
            "apiserver",
            "kube-apiserver",
            {
                "etcd-servers": etcd,
                "etcd-cafile": ca,
                "etcd-certfile": certificate,
                "etcd-keyfile": key,
                "bind-address": LOOPBACK,
                "advertise-address": LOOPBACK,
                "secure-port": self._port,
                "tls-cert-file": certificate,
                "tls-private-key-file": key,
                "token-auth-file": tokens,
                "anonymous-auth": "false",
                "authorization-mode": "RBAC",
                "service-account-issuer": f"https://{self.name}.invalid",
                "service-account-key-file": self._signing_key,
                "service-account-signing-key-file": self._signing_key,
                # An API server dials Services, and must not leave this machine.
                "service-cluster-ip-range": "127.96.0.0/16",
                "endpoint-reconciler-type": "none",
                "disable-admission-plugins": "TaintNodesByCondition",
                "allow-privileged": "true",
                "client-ca-file": ca,
                "kubelet-client-certificate": self.home / KUBELET_CLIENT / "tls.crt",
                "kubelet-client-key": self.home / KUBELET_CLIENT / "tls.key",
                "kubelet-preferred-address-types": "InternalIP",
                # The source is as strict with virtual nodes as a cluster can be.
                **({"kubelet-certificate-authority": ca} if self.name == SOURCE else {}),
            },
            self._port,
        )

    def start_controller_manager(self, controllers: str = "*") -> None:
        flags: Json = {
            "controllers": controllers,
            "kubeconfig": self.kubeconfig("controller-manager"),
            "root-ca-file": self.home / "ca.crt",
            "cluster-signing-kubelet-serving-cert-file": self.home / "ca.crt",
            "cluster-signing-kubelet-serving-key-file": self.home / "ca.key",
            "secure-port": 0,
            "leader-elect": "false",
            "kube-api-qps": 500,
            "kube-api-burst": 1000,
        }
        if self.name != SOURCE:
            # So that thousands of simulated nodes need no heartbeats.
            flags["node-monitor-grace-period"] = flags["node-startup-grace-period"] = "8760h"
        self._launch("controller-manager", "kube-controller-manager", flags)

    def start_scheduler(
        self, *, rate_limited: bool = True, profile: Json | None = None, **flags: object
    ) -> None:
        connection: Json = {"kubeconfig": str(self.kubeconfig("system:kube-scheduler"))}
        if not rate_limited:
            connection |= {"qps": 100_000, "burst": 100_000}
        config = self.home / "scheduler.json"
        settings = {
            "apiVersion": CONFIG_VERSION,
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": connection,
            "leaderElection": {"leaderElect": False},
            "profiles": [profile or {}],
        }
        config.write_text(json.dumps(settings))
        self._launch("scheduler", "kube-scheduler", {"config": config, "secure-port": 0} | flags)

    def start_kubelet(self, *, run_pods: bool, heartbeats: bool) -> None:
        command = [*PYTHON, "berthctl.sandbox.kubelet", str(self.kubeconfig("kubelet"))]
        command += [] if run_pods else ["--no-pods"]
        command += ["--heartbeats"] if heartbeats else []
        self._folder.launch(f"kubelet-{self.name}", command)

    def kubeconfig(self, user: str) -> Path:
        file = self.home / f"{user.rpartition(':')[2]}.kubeconfig"
        write_kubeconfig(file, [self], user)
        return file

    def endpoint(self) -> Json:
        return {
            "server": f"https://{LOOPBACK}:{self._port}",
            "certificate-authority-data": base64.b64encode(self._serving.ca).decode(),
        }

    def _launch(self, role: str, program: str, flags: Json, port: int = 0) -> None:
        command = [str(self._programs / program), *(f"--{k}={v}" for k, v in flags.items())]
        # Storage trades memory for CPU, which all the clusters of a sandbox have to share.
        environment = {"GOGC": "400"} if role in ("etcd", "apiserver") else {}
        self._folder.launch(f"{role}-{self.name}", command, environment, port)


def kubelet_client_binding() -> Json:
    group = "rbac.authorization.k8s.io"
    return {
        "apiVersion": f"{group}/v1",
        "kind": "ClusterRoleBinding",
        "metadata": {"name": KUBELET_CLIENT},
        "roleRef": {"apiGroup": group, "kind": "ClusterRole", "name": "system:kubelet-api-admin"},
        "subjects": [{"apiGroup": group, "kind": "User", "name": KUBELET_CLIENT}],
    }


def write_kubeconfig(file: Path, clusters: Iterable[Cluster], user: str) -> None:
    named = {cluster.name: cluster for cluster in clusters}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": next(iter(named)),
        "clusters": [{"name": n, "cluster": c.endpoint()} for n, c in named.items()],
        "users": [{"name": n, "user": {"token": c.tokens[user]}} for n, c in named.items()],
        "contexts": [{"name": n, "context": {"cluster": n, "user": n}} for n in named],
    }
    file.touch(mode=0o600)
    file.write_text(json.dumps(config, indent=2))
