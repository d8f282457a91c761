"""A snapshot as text that `berthctl simulate` can read again."""

from collections.abc import Callable
from io import BytesIO

import msgspec
from ruamel.yaml import YAML

from berth.errors import UserError
from berth.kube.objects import Json
from berthctl.scenario.reading import MAX_JSON_BYTES, MAX_YAML_BYTES, MAX_YAML_VALUES

# With more values than this, YAML takes long to write and to read.
_QUICK_YAML = 30_000


def as_text(snapshot: Json, form: str | None, warn: Callable[[str], None]) -> bytes:
    """By default as YAML, unless it is large."""
    if form != "json":
        compact = msgspec.json.encode(snapshot)
        # No fewer than it has keys and values.
        values = sum(map(compact.count, (b",", b":", b"[", b"{")))
        text = (
            _yaml(compact) if values < (MAX_YAML_VALUES if form == "yaml" else _QUICK_YAML) else b""
        )
        if 0 < len(text) <= MAX_YAML_BYTES:
            return text
        if form == "yaml":
            raise UserError("it is too large to be read again as YAML; use -o json")
        warn("it is too large for YAML, so it is JSON")
    # An operation a line, for editors and diff.
    lines = b",\n".join(map(msgspec.json.encode, snapshot["spec"]["operations"]))
    frame = msgspec.json.encode(snapshot | {"spec": {"operations": []}})
    text = frame.replace(b"[]", b"[\n" + lines + b"\n]") + b"\n"
    if len(text) > MAX_JSON_BYTES:
        warn(f"it has {len(text) >> 20} MiB, and a scenario may have {MAX_JSON_BYTES >> 20}")
    return text


def _yaml(document: bytes) -> bytes:
    """By the library that will read it. To another, a hash such as 5e76 needs no quotes."""
    yaml, text = YAML(typ="safe", pure=True), BytesIO()
    yaml.default_flow_style, yaml.width = False, 100
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump(msgspec.json.decode(document), text)
    return text.getvalue()
