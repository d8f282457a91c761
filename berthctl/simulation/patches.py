"""Merge patches, plain and strategic."""

from typing import Any

from berth.kube.objects import Json

_DROP_FINALIZERS = "$deleteFromPrimitiveList/finalizers"
# The lists that a strategic patch merges, each with what identifies an item. It replaces others.
_MERGE_KEYS = {"conditions": "type", "volumeMounts": "mountPath"} | dict.fromkeys(
    ("containers", "initContainers", "ephemeralContainers", "volumes", "env"), "name"
)
# A server leaves out all other empty maps.
_MEANINGFUL = ("emptyDir", "labelSelector", "namespaceSelector", "selector")


def merged(json: Json, change: Json, strategic: bool = False) -> Json:
    """Shares with `json` what does not change."""
    result = dict(json)
    for key, value in change.items():
        if isinstance(value, dict):
            old = result.get(key)
            value = merged(old if isinstance(old, dict) else {}, value, strategic)
        elif strategic and isinstance(value, list | tuple):
            if key == _DROP_FINALIZERS:
                key = "finalizers"
                value = [name for name in result.get(key, ()) if name not in value]
            elif key == "finalizers":
                value = list(dict.fromkeys((*result.get(key, ()), *value)))
            elif key in _MERGE_KEYS and all(isinstance(item, dict) for item in value):
                value = _merged_items(result.get(key, ()), value, _MERGE_KEYS[key])
        elif isinstance(value, tuple):
            value = list(value)
        if value is None or value == [] or (value == {} and key not in _MEANINGFUL):
            result.pop(key, None)
        else:
            result[key] = value
    return result


def _merged_items(items: Any, changes: Any, key: str) -> list[Json]:
    by_key = {str(item.get(key)): item for item in items}
    for change in changes:
        name = str(change.get(key))
        if change.get("$patch") == "delete":
            by_key.pop(name, None)
        else:
            by_key[name] = merged(by_key.get(name, {}), change, True)
    return list(by_key.values())
