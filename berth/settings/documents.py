"""Reads YAML that people wrote, within limits."""

from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError

MAX_DEPTH = 32


class _TextConstructor(SafeConstructor):
    """Leaves `true`, `1.10` and `2030-01-01` as they were written."""


for _tag in ("bool", "int", "float", "timestamp"):
    _TextConstructor.add_constructor(
        f"tag:yaml.org,2002:{_tag}", SafeConstructor.construct_yaml_str
    )


def read_documents(content: bytes | str, max_values: int, *, as_text: bool = False) -> list[Any]:
    """Those that are not empty, or ValueError. An alias counts as all that it stands for."""
    try:
        _check_limits(content, max_values)
        yaml = YAML(typ="safe", pure=True)
        if as_text:
            yaml.Constructor = _TextConstructor
        yaml.composer.warn_double_anchors = False
        return [document for document in yaml.load_all(content) if document is not None]
    except _LimitError as error:
        cause = str(error)
    except MarkedYAMLError as error:
        cause = f"line {error.problem_mark.line + 1}: {error.problem}"
    # The library meets an odd key, version or escape with all kinds of built-in errors.
    except Exception as error:
        cause = f"not YAML: {' '.join(str(error).split())}"
    raise ValueError(cause)


class _LimitError(Exception):
    pass


def _check_limits(content: bytes | str, max_values: int) -> None:
    """Stops at the first limit that is passed, before anything is built."""
    values = 0
    # The collections that have begun: the anchor, the values before it, and its height so far.
    unfinished: list[tuple[str | None, int, list[int]]] = []
    # By anchor: how many values it holds, and how many levels.
    anchored: dict[str | None, tuple[int, int]] = {}
    for event in YAML(typ="safe", pure=True).parse(content):
        line, height = f"line {event.start_mark.line + 1}", 0
        if isinstance(event, events.AliasEvent):
            if event.anchor not in anchored:
                raise _LimitError(
                    f"{line}: the alias *{event.anchor[:80]} names nothing that ends before it"
                )
            size, height = anchored[event.anchor]
            values += size
        elif isinstance(event, events.ScalarEvent):
            anchored[event.anchor] = (1, 0)
            values += 1
        elif isinstance(event, events.CollectionStartEvent):
            anchored.pop(event.anchor, None)
            unfinished.append((event.anchor, values, [0]))
            values += 1
        elif isinstance(event, events.CollectionEndEvent):
            anchor, before, inner = unfinished.pop()
            height = inner[0] + 1
            anchored[anchor] = (values - before, height)
        if unfinished:
            inner = unfinished[-1][2]
            inner[0] = max(inner[0], height)
        if len(unfinished) + height > MAX_DEPTH:
            raise _LimitError(f"{line}: nested too deeply; the limit is {MAX_DEPTH} levels")
        if values > max_values:
            raise _LimitError(
                f"{line}: more than the limit of {max_values:,} values, with aliases written out"
            )
