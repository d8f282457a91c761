"""The parts of a pod that can change after it is placed.

A delegate keeps a fingerprint of each part as its pod last had it. Only a part whose fingerprint
differs is written again, so what the target's admission made of the others stays.
"""

import hashlib
import zlib
from collections.abc import Mapping

import msgspec

from berth.api.references import Outline
from berth.kube.objects import Json, find_condition

# A part's name is one of these, a colon, and the key, container or condition that it is about.
LABEL, ANNOTATION, IMAGE, SIZE = "label", "annotation", "image", "size"
DEADLINE, EPHEMERAL, GATE = "deadline", "ephemeral", "gate"
MAX_BYTES = 2**20
# Of the fingerprints together, which must fit beside the pod's own annotations.
MAX_MARK_BYTES = 32 * 2**10

_encode = msgspec.json.Encoder(order="sorted").encode


def parts_of(
    labels: Mapping[str, str],
    annotations: Mapping[str, str],
    spec: Outline,
    conditions: tuple[Json, ...] = (),
) -> Json:
    parts: Json = {f"{LABEL}:{key}": text for key, text in labels.items()}
    parts |= {f"{ANNOTATION}:{key}": text for key, text in annotations.items()}
    for container in spec.containers + spec.init_containers:
        parts[f"{IMAGE}:{container.name}"] = container.image
        parts[f"{SIZE}:{container.name}"] = container.resources
    if spec.active_deadline_seconds is not None:
        parts[f"{DEADLINE}:"] = spec.active_deadline_seconds
    for ephemeral in spec.ephemeral_containers:
        parts[f"{EPHEMERAL}:{ephemeral.get('name')}"] = ephemeral
    for gate in spec.readiness_gates:
        condition = find_condition(conditions, gate.condition_type)
        parts[f"{GATE}:{gate.condition_type}"] = condition.get("status")
    return parts


def fingerprint(part: object) -> int:
    return zlib.crc32(_encode(part))


def fingerprints(parts: Json) -> dict[str, int]:
    return {name: fingerprint(part) for name, part in parts.items()}


def as_mark(prints: Mapping[str, int]) -> str:
    return _encode(prints).decode()


def revision(mark: str) -> str:
    return hashlib.sha256(mark.encode()).hexdigest()[:16] if mark else ""
