"""What the kubelets of one cluster write, on any Clock and Api."""

import logging
from collections.abc import Callable
from datetime import datetime
from functools import partial

from berth.clock import Clock, timestamp
from berth.kube.calls import Api, Reply, Request, delete, patch, resource_path
from berth.kube.footprint import Footprint, footprint
from berth.kube.heartbeat import HEARTBEAT_SECONDS, renew_lease
from berth.kube.objects import Json, Node, Pod
from berth.settings.durations import parse_duration
from berthctl.sandbox import pod_states
from berthctl.sandbox.nodes import DEFAULT_ROOM, kubelet_labels, ready_status

log = logging.getLogger("berthctl.sandbox.kubelet")

RUN_FOR = "sandbox.berth.dev/run-for"
EXIT_CODE = "sandbox.berth.dev/exit-code"
STOP_TAKES = "sandbox.berth.dev/stop-takes"
_TERMINATED = 143


class Kubelets:
    def __init__(self, clock: Clock, api: Api) -> None:
        self._clock = clock
        self._api = api
        self._nodes: dict[str, Node] = {}
        self._pods: dict[str, Pod] = {}
        self._admitted: dict[str, dict[str, Footprint]] = {}
        self._waiting_for_node: dict[str, set[str]] = {}
        # By UID: when the pod started, or began to stop.
        self._started: dict[str, float] = {}
        self._stopping: dict[str, float] = {}
        self._writing: set[str] = set()

    def node_changed(self, node: Node) -> None:
        name = node.metadata.name
        self._nodes[name] = node
        self._sync_node(name)

    def node_removed(self, uid: str, last: Node | None) -> None:
        names = [last.metadata.name] if last else list(self._nodes)
        for name in names:
            if name in self._nodes and self._nodes[name].metadata.uid == uid:
                del self._nodes[name]

    def pod_changed(self, pod: Pod) -> None:
        uid = pod.metadata.uid
        if uid not in self._pods or pod.metadata.version > self._pods[uid].metadata.version:
            self._pods[uid] = pod
            on_node = self._admitted.setdefault(pod.spec.node_name, {})
            if pod.status.finished:
                on_node.pop(uid, None)
            elif pod.status.admitted:
                on_node[uid] = footprint(pod)
            # Later, so that after a list all running pods count before a new one is judged.
            self._clock.after(0, partial(self._sync_pod, uid))

    def pod_removed(self, uid: str, last: Pod | None) -> None:
        pod = self._pods.pop(uid)
        self._admitted[pod.spec.node_name].pop(uid, None)
        self._waiting_for_node.get(pod.spec.node_name, set()).discard(uid)
        self._started.pop(uid, None)
        self._stopping.pop(uid, None)

    def keep_beating(self) -> None:
        if self._api.pending < len(self._nodes) + 100:
            for node in self._nodes.values():
                self._api.submit(renew_lease(node.metadata, self._clock.wall()), lambda _: None)
        self._clock.after(HEARTBEAT_SECONDS, self.keep_beating)

    def _sync_node(self, name: str) -> None:
        if not (node := self._nodes.get(name)):
            return
        labels = kubelet_labels(name) | node.metadata.labels
        room = DEFAULT_ROOM | node.status.allocatable
        if node.ready and labels == node.metadata.labels and room == node.status.allocatable:
            for uid in self._waiting_for_node.pop(name, ()):
                self._sync_pod(uid)
            return
        metadata = {"resourceVersion": node.metadata.resource_version, "labels": labels}
        body = {"metadata": metadata, "status": ready_status(room)}
        request = patch(resource_path("nodes", "", name, "status"), body)
        self._api.submit(request, partial(self._retry_if_failed, partial(self._sync_node, name)))

    def _sync_pod(self, uid: str) -> None:
        if not (pod := self._pods.get(uid)) or uid in self._writing:
            return
        node = self._nodes.get(pod.spec.node_name)
        if not node or not node.ready:
            self._waiting_for_node.setdefault(pod.spec.node_name, set()).add(uid)
        elif pod.status.finished:
            if pod.metadata.deletion_grace_period_seconds:
                self._write(pod, delete(_path(pod), uid, 0))
        else:
            try:
                status = self._next_status(pod, node)
            except ValueError as error:
                status = {"phase": "Failed", "reason": "BadAnnotation", "message": str(error)}
            if status:
                metadata = {"uid": uid, "resourceVersion": pod.metadata.resource_version}
                self._write(
                    pod, patch(_path(pod, "status"), {"metadata": metadata, "status": status})
                )

    def _next_status(self, pod: Pod, node: Node) -> Json | None:
        uid, wall = pod.metadata.uid, self._clock.wall()
        now = timestamp(wall)
        if pod.metadata.deletion_timestamp:
            grace = pod.metadata.deletion_grace_period_seconds or 0
            takes = min(
                _annotation(pod.metadata.annotations, STOP_TAKES, parse_duration) or 0, grace
            )
            due = self._is_due(uid, self._stopping.setdefault(uid, wall) + takes)
            return pod_states.ended(pod, _TERMINATED, now) if due else None
        run_for = _annotation(pod.metadata.annotations, RUN_FOR, parse_duration)
        exit_code = int(_annotation(pod.metadata.annotations, EXIT_CODE, _parse_exit_code) or 0)
        if pod.status.phase == "Pending":
            on_node = self._admitted[node.metadata.name]
            if uid not in on_node and (status := pod_states.rejection(pod, node, on_node.values())):
                return status
            on_node[uid] = footprint(pod)
            self._started[uid] = wall
            return pod_states.running(pod, now)
        started = self._started.get(uid) or _seconds(pod.status.start_time or now)
        if run_for and self._is_due(uid, started + run_for):
            return pod_states.ended(pod, exit_code, now)
        # The node controller marks the pods of a node that was silent as not Ready.
        if not pod_states.up_to_date(pod):
            return pod_states.running(pod, pod.status.start_time or now)
        return None

    def _is_due(self, uid: str, at: float) -> bool:
        left = at - self._clock.wall()
        if left > 0:
            self._clock.after(left + 0.002, partial(self._sync_pod, uid))
        return left <= 0

    def _write(self, pod: Pod, request: Request) -> None:
        uid = pod.metadata.uid

        def done(reply: Reply) -> None:
            self._writing.remove(uid)
            if self._pods.get(uid) is not pod:
                self._sync_pod(uid)
            else:
                self._retry_if_failed(partial(self._sync_pod, uid), reply)

        self._writing.add(uid)
        self._api.submit(request, done)

    def _retry_if_failed(self, again: Callable[[], None], reply: Reply) -> None:
        # In the other cases the watch brings the next step.
        if not reply.ok and reply.code not in (404, 409):
            log.warning("%s", reply.message)
            self._clock.after(1, again)


def _path(pod: Pod, subresource: str = "") -> str:
    return resource_path("pods", pod.metadata.namespace, pod.metadata.name, subresource)


def _seconds(time: str) -> float:
    return datetime.fromisoformat(time).timestamp()


def _parse_exit_code(text: str) -> int:
    if not (text.strip().isdecimal() and int(text) < 256):
        raise ValueError(f"{text!r} is not an exit code from 0 to 255")
    return int(text)


def check_annotations(annotations: dict[str, str]) -> None:
    """Raises ValueError."""
    _annotation(annotations, RUN_FOR, parse_duration)
    _annotation(annotations, STOP_TAKES, parse_duration)
    _annotation(annotations, EXIT_CODE, _parse_exit_code)


def _annotation(
    annotations: dict[str, str], key: str, parse: Callable[[str], float]
) -> float | None:
    try:
        return parse(annotations[key]) if key in annotations else None
    except ValueError as error:
        raise ValueError(f"annotation {key}: {error}") from None
