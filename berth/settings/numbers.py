"""A quantity that may have a fraction or a sign, such as a price: 8, "0.12" or 64Gi."""

import re
from typing import Annotated

from pydantic import PlainValidator, WithJsonSchema

from berth.kube.quantity import number

_QUANTITY = r"^-?[0-9]{1,20}(\.[0-9]{1,9})?([mkMGTPE]|[KMGTPE]i)?$"


def _parse(given: object) -> float:
    if not re.match(_QUANTITY, text := str(given).strip()):
        raise ValueError(f"{text[:80]!r} is not a quantity such as 8, 0.12 or 64Gi")
    return number(text)


Quantity = Annotated[
    float,
    PlainValidator(_parse),
    WithJsonSchema({"x-kubernetes-int-or-string": True, "pattern": _QUANTITY}),
]
