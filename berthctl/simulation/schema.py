"""Checks a manifest's fields against Kubernetes' own models, as `kubectl apply` would."""

import re
from difflib import get_close_matches
from functools import cache
from typing import Any

from berth.kube.objects import Json

_QUANTITY_FIELD = re.compile(
    r"\.(requests|limits|allocatable|capacity|overhead)\[(?!\d+\])|\.(sizeLimit|divisor)$"
)
_QUANTITY = re.compile(
    r"\+?(\d{1,30}\.?\d{0,30}|\.\d{1,30})([eE][-+]?\d{1,3}|[numkMGTPE]|[KMGTPE]i)?"
)
_SCALARS: dict[str, tuple[type, str]] = {
    "str": (str, "text; put it in quotes"),
    "int": (int, "a whole number"),
    "bool": (bool, "true or false"),
    "bytes": (str, "text in base64"),
    "datetime": (str, "a time"),
}
# The server fills these in.
_OPTIONAL = {("V1ResourcePool", "generation"), ("V1StatefulSetSpec", "serviceName")}


class FieldError(Exception):
    def __init__(self, field: str, cause: str) -> None:
        super().__init__(f"{field.lstrip('.')}: {cause}")


def conformed(manifest: Json, model: str, field: str) -> Json:
    """With quantities as text, and without nulls."""
    result: Json = _conformed(manifest, model, field)
    return result


def _conformed(value: Any, kind: str, field: str) -> Any:
    if kind == "str" and _QUANTITY_FIELD.search(field):
        if not _QUANTITY.fullmatch(text := str(value).strip()):
            raise FieldError(field, f"{text[:80]!r} is not a quantity such as 2, 500m or 4Gi")
        return text
    if kind in _SCALARS:
        wanted, name = _SCALARS[kind]
        if type(value) is not wanted:
            raise FieldError(field, f"must be {name}")
        if isinstance(value, int) and abs(value) >= 2**63:
            raise FieldError(field, "is too large")
        return value
    if kind.startswith("List["):
        if not isinstance(value, list):
            raise FieldError(field, "must be a list")
        return [_conformed(item, kind[5:-1], f"{field}[{n}]") for n, item in enumerate(value)]
    is_map = kind.startswith("Dict[")
    if not is_map and "V1" not in kind:
        return value
    if not isinstance(value, dict):
        raise FieldError(field, "must be a mapping")
    if is_map:
        inner = kind.partition(", ")[2][:-1]
        return {
            key: _conformed("" if item is None else item, inner, f"{field}[{key[:80]}]")
            for key, item in value.items()
        }
    known, required = fields_of(kind)
    if unknown := next((key for key in value if key not in known), None):
        close = "".join(f"; is it {name}?" for name in get_close_matches(unknown[:80], known, n=1))
        raise FieldError(f"{field}.{unknown[:80]}", f"unknown field{close}")
    if missing := next((key for key in required if value.get(key) is None), None):
        raise FieldError(f"{field}.{missing}", "is required")
    given = ((key, item) for key, item in value.items() if key and item is not None)
    return {key: _conformed(item, known[key], f"{field}.{key}") for key, item in given}


@cache
def fields_of(kind: str) -> tuple[dict[str, str], list[str]]:
    """The type of each field, and those that are required."""
    # It takes half a second, which a trace does not need.
    from kubernetes.client import models

    model = getattr(models, "ResourceV1ResourceClaim" if kind == "V1ResourceClaim" else kind)
    names = model.attribute_map
    required = [names.get(own) for own, field in model.model_fields.items() if field.is_required()]
    return (
        {names[own]: form for own, form in model.openapi_types.items()},
        [name for name in required if name and (kind, name) not in _OPTIONAL],
    )
