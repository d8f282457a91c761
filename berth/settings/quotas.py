"""A Source's quota as people write it: `{cpu: 100, memory: 1Ti, requests.nvidia.com/gpu: 8}`."""

import re
from typing import Annotated

from pydantic import PlainValidator, WithJsonSchema

from berth.kube.quantity import amount

_QUANTITY = r"^[0-9]{1,20}(\.[0-9]{1,9})?([mkMGTPE]|[KMGTPE]i)?$"
_RESOURCE = re.compile(r"cpu|memory|pods|ephemeral-storage|hugepages-\w+|(?!limits\.|count/).+/.+")


def _parse(given: dict[str, object]) -> dict[str, int]:
    quota = {}
    for key, quantity in given.items():
        resource = key.strip().removeprefix("requests.")
        resource = resource if _RESOURCE.fullmatch(resource) else resource.lower()
        if not _RESOURCE.fullmatch(resource):
            raise ValueError(f"{key[:80]!r} is not a resource such as cpu or nvidia.com/gpu")
        if not re.match(_QUANTITY, str(quantity)):
            raise ValueError(f"{key}: {str(quantity)[:80]!r} is not a quantity such as 8 or 64Gi")
        if resource in quota:
            raise ValueError(f"{resource} is given twice")
        quota[resource] = amount(resource, str(quantity))
    return quota


Quota = Annotated[
    dict[str, int],
    PlainValidator(_parse),
    WithJsonSchema(
        {
            "type": "object",
            "maxProperties": 64,
            "additionalProperties": {"x-kubernetes-int-or-string": True, "pattern": _QUANTITY},
        }
    ),
]
