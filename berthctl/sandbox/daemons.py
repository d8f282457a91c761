"""Runs a daemon as the Deployment that is installed in its cluster says."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode

from berth.errors import UserError
from berth.kube.calls import Request, resource_path
from berth.kube.client import Client
from berth.kube.objects import Json
from berthctl.sandbox.containers import Container
from berthctl.sandbox.control_plane import LOOPBACK, SOURCE, free_port
from berthctl.sandbox.processes import Folder

STANDBY = "-b"
_NAME = re.compile(rf"(proxy|candidate)(?:-(\d+|{SOURCE})|(-share-[-a-z0-9]+?))?(?:{STANDBY})?")


@dataclass(frozen=True)
class Daemon:
    folder: Folder
    name: str
    side: str
    cluster: str
    # Ends the name of its Deployment, if it is a share's.
    share: str = ""

    @classmethod
    def named(cls, folder: Folder, name: str) -> "Daemon | None":
        """`proxy` runs in the source, and `candidate-2` or `proxy-2` in target-2."""
        if not (found := _NAME.fullmatch(name)):
            return None
        where = found[2] or SOURCE
        cluster = f"target-{where}" if where.isdecimal() else where
        daemon = cls(folder, name, found[1], cluster, found[3] or "")
        return daemon if (folder.state / cluster).is_dir() else None

    def address(self, port: str) -> str:
        """Where the container port of this name is, for as long as the sandbox lasts."""
        file = self._address_file(port)
        if not file.exists():
            file.write_text(f"{LOOPBACK}:{free_port()}")
        return file.read_text()

    async def record(self, client: Client, *, behind_services: bool = True) -> None:
        """Tells the folder how to start it."""
        root = self.folder.state / self.cluster / self.name
        container = Container(client, await self._pod(client), root)
        served: Mapping[str, str] = {}
        if behind_services and not self.name.endswith(STANDBY):
            served = await _service_addresses(client, container.pod)
        addresses = {
            port: served[port]
            if port in served and not self._address_file(port).exists()
            else self.address(port)
            for port in container.ports
        }
        admin = json.loads(self.folder.kubeconfig.read_text()) | {"current-context": self.cluster}
        try:
            launch = await container.prepare(admin, addresses)
        except UserError as error:
            raise UserError(f"the Deployment berth-{self.side}: {error}") from None
        command = [self._with_own_config(word, root) for word in launch.command]
        main = addresses.get("webhook" if self.side == "proxy" else "link", ":0")
        port = int(main.rpartition(":")[2])
        self.folder.record(self.name, command, launch.environment, port, addresses)

    async def _pod(self, client: Client) -> Json:
        chart = f"berth-{self.side}{self.share}"
        path = resource_path("deployments", group_version="apps/v1")
        query = urlencode({"labelSelector": f"app.kubernetes.io/name={chart}"})
        if not (found := (await client.call(Request("GET", path, query=query)))["items"]):
            raise UserError(f"the chart {chart} is not installed in {self.cluster}")
        template: Json = found[0]["spec"]["template"]
        identity = {"name": self.name, "namespace": found[0]["metadata"]["namespace"]}
        return template | {"metadata": template["metadata"] | identity}

    def _with_own_config(self, word: str, root: Path) -> str:
        """D/NAME.yaml follows the mounted file, unless the user has written or edited it."""
        flag, _, value = word.partition("=")
        if flag != "--config" or not value.startswith(f"{root}/") or not Path(value).is_file():
            return word
        own = self.folder.path / f"{self.name.removesuffix(STANDBY)}.yaml"
        self.folder.drop_unedited(own.name)
        if not own.exists():
            for file in (own, self.folder.state / own.name):
                file.write_bytes(Path(value).read_bytes())
        return f"{flag}={own}"

    def _address_file(self, port: str) -> Path:
        return self.folder.state / self.cluster / f"{self.name}.{port}"


async def _service_addresses(client: Client, pod: Json) -> dict[str, str]:
    """By port name. Cluster IPs are on loopback, so the daemon can itself be its Services."""
    path = resource_path("services", pod["metadata"]["namespace"])
    specs = [service["spec"] for service in (await client.call(Request("GET", path)))["items"]]
    return {
        port["targetPort"]: f"{spec['clusterIP']}:{port['port']}"
        for spec in specs
        if spec.get("clusterIP", "").startswith("127.")
        and spec.get("selector")
        and spec["selector"].items() <= pod["metadata"]["labels"].items()
        for port in spec["ports"]
    }
