"""Fetches a turn's attempts from the proxy, and puts them in order with the pods' changes."""

import zlib
from base64 import b64decode
from collections import defaultdict, deque
from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from berth.api.names import PLACED_ON
from berth.api.scenarios.results import NodeResults, ScheduleResult
from berth.api.scenarios.turns import PART_KEY, Answer, Heard, Trace
from berth.kube.calls import Request, resource_path
from berth.kube.objects import Pod, find_condition
from berthctl.access.cluster import Cluster
from berthctl.scenario.recording import Recorder

_MAX_TRACE_BYTES = 64 * 2**20
_decode_trace = msgspec.json.Decoder(Trace).decode


class Change(NamedTuple):
    time: float
    uid: str
    # None if it is gone.
    pod: Pod | None


async def fetch(source: Cluster, answer: Answer) -> list[Heard]:
    content = bytearray()
    for name in answer.parts:
        path = resource_path("configmaps", answer.namespace, name)
        content += b64decode((await source.call(Request("GET", path)))["binaryData"][PART_KEY])
        await source.send(Request("DELETE", path))
    return msgspec.msgpack.decode(content, type=list[Heard]) if content else []


class Attempts:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        # By pod and attempt. A candidate's part may come before the proxy's, or a turn after it.
        self._nodes: dict[tuple[str, int], dict[str, NodeResults]] = defaultdict(dict)
        self._decided: set[tuple[str, int, str]] = set()
        self._unrecorded: dict[str, deque[ScheduleResult]] = defaultdict(deque)

    def add(self, heard: Iterable[Heard], shift: float) -> None:
        """`shift` turns the proxy's time into the scenario's."""
        for part in heard:
            try:
                trace = _decode_trace(
                    zlib.decompressobj().decompress(part.content, _MAX_TRACE_BYTES)
                )
            except (zlib.error, ValueError, RecursionError):
                self._recorder.note(
                    f"Some verdicts of {part.target or 'the proxy'} were unreadable"
                )
                continue
            key = trace.uid, trace.attempt
            if part.target and trace.nodes:
                self._nodes[key][part.target] = trace.nodes
            # A waiting gang is judged again and again under one number.
            choice = None if part.target else trace.choice
            if choice and (*key, choice.chosen) not in self._decided:
                self._decided.add((*key, choice.chosen))
                choice.time, choice.targets = (
                    round(max(0, part.at + shift), 6),
                    self._nodes[key],
                )
                self._unrecorded[trace.uid].append(choice)

    def record(self, changes: Iterable[Change]) -> None:
        """Each change of a pod comes after the attempts that led to it."""
        for time, uid, pod in changes:
            attempts = self._unrecorded.get(uid, deque())
            placed = not pod or bool(pod.metadata.annotations.get(PLACED_ON))
            told = pod and find_condition(pod.status.conditions, "PodScheduled")
            while attempts and (placed or (told and not attempts[0].chosen)):
                self._recorder.attempted(uid, attempts.popleft())
            if pod:
                self._recorder.pod_changed(pod, time)
            else:
                self._recorder.pod_removed(uid, time)
        while self._unrecorded:
            uid, attempts = self._unrecorded.popitem()
            for attempt in attempts:
                self._recorder.attempted(uid, attempt)
