"""Reads a scenario, and names the operation and the field of a mistake."""

import codecs
import re
from pathlib import Path

import msgspec
from pydantic import ValidationError

from berth.api.scenarios.spec import MAX_OPERATIONS, Operation, Scenario
from berth.errors import UserError, describe_invalid
from berth.settings.documents import MAX_DEPTH, read_documents
from berthctl.scenario.plan import check_plan, label_of

MAX_JSON_BYTES = 64 * 2**20
# YAML takes some hundred times as long to read.
MAX_YAML_BYTES = 2 * 2**20
MAX_YAML_VALUES = 200_000


def read_scenario(file: Path) -> Scenario:
    try:
        with file.open("rb") as stream:
            document = _decode(stream.read(MAX_JSON_BYTES + 1))
    except OSError as error:
        raise UserError(f"{file}: {error.strerror}") from None
    except ValueError as error:
        raise UserError(f"{file}: {error}") from None
    return parse_scenario(document, str(file))


def parse_scenario(document: object, where: str) -> Scenario:
    try:
        scenario = Scenario.model_validate(_with_operations_read(document))
        check_plan(scenario.spec)
    except ValidationError as error:
        raise UserError(f"{where}: {describe_invalid(error)}") from None
    except UserError as error:
        raise UserError(f"{where}: {error}") from None
    return scenario


def _decode(content: bytes) -> object:
    if len(content) > MAX_JSON_BYTES:
        raise ValueError(f"larger than the limit of {MAX_JSON_BYTES >> 20} MiB")
    content = content.removeprefix(codecs.BOM_UTF8)
    if re.match(rb'\s*\{\s*"', content):
        try:
            return msgspec.json.decode(content)
        except RecursionError:
            raise ValueError(f"nested too deeply; the limit is {MAX_DEPTH} levels") from None
        except ValueError:
            # It may still be YAML, whose reader names the line of a mistake too.
            if len(content) > MAX_YAML_BYTES:
                raise
    if len(content) > MAX_YAML_BYTES:
        raise ValueError(
            f"larger than the limit of {MAX_YAML_BYTES >> 20} MiB for YAML; "
            f"as JSON it may have {MAX_JSON_BYTES >> 20} MiB"
        )
    documents = read_documents(content, MAX_YAML_VALUES)
    if len(documents) != 1:
        raise ValueError(f"holds {len(documents)} documents, not one Scenario")
    try:
        # Dates become text, as they do on their way to an API server.
        return msgspec.json.decode(msgspec.json.encode(documents[0]))
    except (TypeError, ValueError) as error:
        raise ValueError(f"cannot be written as JSON: {error}") from None


def _with_operations_read(document: object) -> object:
    """Each gets an id, which is its place in the list unless it has one."""
    match document:
        case {"kind": "Scenario", "spec": {"operations": list(given)} as spec} if isinstance(
            document, dict
        ):
            if len(given) > MAX_OPERATIONS:
                raise UserError(f"spec.operations: more than the limit of {MAX_OPERATIONS:,}")
            operations = [_operation(index, fields) for index, fields in enumerate(given)]
            return document | {"spec": {**spec, "operations": operations}}
        case {"kind": str(kind)} if kind != "Scenario":
            raise UserError(f"kind: must be Scenario, not {kind[:80]!r}")
    return document


def _operation(index: int, fields: object) -> Operation:
    name = place = f"operations[{index}]"
    if not isinstance(fields, dict):
        raise UserError(f"{place}: must be a mapping")
    if fields.get("id") is not None:
        name = str(fields["id"]).strip() or place
    try:
        return Operation.model_validate(fields | {"id": name})
    except ValidationError as error:
        cause = describe_invalid(error).removeprefix("the document: ")
        raise UserError(f"{label_of(name)}: {cause}") from None
