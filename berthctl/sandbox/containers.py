"""Turns a pod of Berth's charts into a process on this machine, as its kubelet would.

Only paths and the addresses to listen on change. What a kubelet would trip over is an error here.
"""

import base64
import json
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path

from berth.errors import UserError
from berth.kube.calls import Request, resource_path
from berth.kube.client import ApiError, Client
from berth.kube.objects import Json
from berthctl.sandbox.control_plane import LOOPBACK, PYTHON

_TOKEN_SECONDS = 365 * 86400
_TOKEN_MOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"
_LISTENS = re.compile(r"--[a-z-]*listen")
_REFERENCE = re.compile(r"\$\$|\$\(([^)]*)\)")


@dataclass(frozen=True)
class Launch:
    command: list[str]
    environment: dict[str, str]


@dataclass(frozen=True)
class Container:
    """The one container of `pod`. Its files go under `root`."""

    client: Client
    pod: Json
    root: Path

    @property
    def spec(self) -> Json:
        container: Json = self.pod["spec"]["containers"][0]
        return container

    @property
    def ports(self) -> dict[str, int]:
        return {port["name"]: port["containerPort"] for port in self.spec.get("ports", ())}

    async def prepare(self, admin_kubeconfig: Json, addresses: Mapping[str, str]) -> Launch:
        """`addresses` has a HOST:PORT for each of the container's ports, by name."""
        shutil.rmtree(self.root, ignore_errors=True)
        self.root.mkdir(parents=True)
        mounts = [
            await self._mount(mount)
            for mount in self.spec.get("volumeMounts", ())
            if mount["mountPath"] != _TOKEN_MOUNT
        ]
        environment: dict[str, str] = {}
        for variable in self.spec.get("env", ()):
            environment[variable["name"]] = await self._value(variable, environment)
        given = [*self.spec.get("command", ()), *self.spec.get("args", ())]
        words = [expand(word, environment) for word in given]
        listeners = {number: addresses[name] for name, number in self.ports.items()}
        command = _program([localize(word, self.root, mounts, listeners) for word in words])
        return Launch(
            [*command, f"--kubeconfig={await self._kubeconfig(admin_kubeconfig)}"],
            {key: _mounted(value, self.root, mounts) for key, value in environment.items()},
        )

    async def _mount(self, mount: Json) -> str:
        (volume,) = (v for v in self.pod["spec"]["volumes"] if v["name"] == mount["name"])
        if source := volume.get("configMap"):
            files = await self._data("configmaps", source["name"], source)
        elif source := volume.get("secret"):
            files = await self._data("secrets", source["secretName"], source)
        elif "emptyDir" in volume:
            files = {}
        else:
            raise UserError(f"volume {volume['name']}: only configMap, secret and emptyDir work")
        if "subPath" in mount or "items" in (source or ()) or ".." in mount["mountPath"]:
            raise UserError(f"volume {volume['name']}: subPath, items and .. do not work")
        path = "/" + mount["mountPath"].strip("/")
        folder = self.root / path[1:]
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (folder / name).write_bytes(content)
        return str(path)

    async def _value(self, variable: Json, earlier: Mapping[str, str]) -> str:
        metadata = self.pod["metadata"]
        fields = {f"metadata.{key}": metadata[key] for key in ("name", "namespace")}
        fields |= {"status.podIP": LOOPBACK, "status.hostIP": LOOPBACK, "spec.nodeName": "sandbox"}
        match variable.get("valueFrom"):
            case None:
                return expand(variable.get("value", ""), earlier)
            case {"fieldRef": {"fieldPath": path}} if path in fields:
                return str(fields[path])
            case {"configMapKeyRef": source}:
                data = await self._data("configmaps", source["name"], source)
            case {"secretKeyRef": source}:
                data = await self._data("secrets", source["name"], source)
            case other:
                raise UserError(f"env {variable['name']}: the sandbox cannot give {other}")
        if source["key"] not in data and not source.get("optional"):
            raise UserError(f"env {variable['name']}: {source['name']} has no {source['key']}")
        return data.get(source["key"], b"").decode()

    async def _data(self, plural: str, name: str, source: Json) -> dict[str, bytes]:
        path = resource_path(plural, self.pod["metadata"]["namespace"], name)
        try:
            data = (await self.client.call(Request("GET", path))).get("data", {})
        except ApiError as error:
            if error.reply.code == 404 and source.get("optional"):
                return {}
            raise
        decode = base64.b64decode if plural == "secrets" else str.encode
        return {key: decode(value) for key, value in data.items()}

    async def _kubeconfig(self, admin: Json) -> Path:
        """Stands in for the mounted token of the pod's service account."""
        spec = self.pod["spec"]
        if spec.get("automountServiceAccountToken") is False:
            raise UserError("the pod gets no token of its service account")
        account = spec.get("serviceAccountName", "default")
        path = resource_path("serviceaccounts", self.pod["metadata"]["namespace"], account, "token")
        wish = {"spec": {"expirationSeconds": _TOKEN_SECONDS}}
        token = (await self.client.call(Request("POST", path, wish)))["status"]["token"]
        users = [{"name": user["name"], "user": {"token": token}} for user in admin["users"]]
        file = self.root.parent / f"{account}.kubeconfig"
        file.write_text(json.dumps(admin | {"users": users}))
        return file


def expand(text: str, variables: Mapping[str, str]) -> str:
    """Kubernetes' $(NAME), which stays as it is if there is no such variable."""
    return _REFERENCE.sub(lambda m: "$" if m[0] == "$$" else variables.get(m[1], m[0]), text)


def localize(word: str, root: Path, mounts: list[str], listeners: Mapping[int, str]) -> str:
    flag, equals, value = word.partition("=")
    if not _LISTENS.fullmatch(flag):
        return f"{flag}={_mounted(value, root, mounts)}" if equals else _mounted(word, root, mounts)
    host, _, port = value.rpartition(":")
    if not port.isdecimal() or int(port) not in listeners:
        raise UserError(f"{word}: the container declares no such port")
    if host not in ("", "[::]", "0.0.0.0"):
        raise UserError(f"{word}: other pods could not reach this address")
    return f"{flag}={listeners[int(port)]}"


def _mounted(value: str, root: Path, mounts: list[str]) -> str:
    inside = any(value == mount or value.startswith(f"{mount}/") for mount in mounts)
    return f"{root}{value}" if inside else value


def _program(words: list[str]) -> list[str]:
    """Only what the image has, and of that only Berth's own, since this is no container."""
    scripts = distribution("berth-scheduler").entry_points.select(group="console_scripts")
    match words:
        case [name, *rest] if name in scripts.names:
            return [*PYTHON, scripts[name].module.removesuffix(".__main__"), *rest]
        case ["python", "-m", module, *rest] if module.startswith(("proxy.", "candidate.")):
            return [*PYTHON, module, *rest]
    raise UserError(f"the command {words[:3]} is not one of Berth's programs")
