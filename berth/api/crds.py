"""Writes the CRDs into the charts: `python -m berth.api.crds CHARTS_DIR`."""

import sys
from pathlib import Path

from ruamel.yaml import YAML

from berth.api.kinds import KINDS, Kind, Model, TargetStatus
from berth.api.names import DNS_LABEL, GROUP, VERSION
from berth.kube.objects import Json

_READY = '.status.conditions[?(@.type=="Ready")]'
_TARGET_COLUMNS = [
    {"name": "Ready", "type": "string", "jsonPath": f"{_READY}.status"},
    {"name": "Nodes", "type": "integer", "jsonPath": ".status.nodes"},
    {"name": "Free CPU", "type": "string", "jsonPath": ".status.free.cpu"},
    {"name": "Free memory", "type": "string", "jsonPath": ".status.free.memory"},
    {"name": "Message", "type": "string", "jsonPath": f"{_READY}.message"},
]


def definition(kind: Kind) -> Json:
    # Names end up in label values and in the names of virtual nodes.
    properties: Json = {
        "metadata": {
            "type": "object",
            "properties": {"name": {"type": "string", "pattern": DNS_LABEL}},
        }
    }
    schema: Json = {"type": "object", "description": kind.description, "properties": properties}
    version: Json = {"name": VERSION, "served": True, "storage": True}
    if kind.spec:
        properties["spec"] = _schema(kind.spec)
        if "required" in properties["spec"]:
            schema["required"] = ["spec"]
    if kind.status:
        properties["status"] = _schema(kind.status)
        version["subresources"] = {"status": {}}
    if kind.status is TargetStatus:
        version["additionalPrinterColumns"] = _TARGET_COLUMNS
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.plural}.{GROUP}"},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced" if kind.namespaced else "Cluster",
            "names": {"kind": kind.name, "plural": kind.plural, "singular": kind.name.lower()},
            "versions": [version | {"schema": {"openAPIV3Schema": schema}}],
        },
    }


def _schema(model: type[Model]) -> Json:
    schema = model.model_json_schema()
    return _structural(schema, schema.pop("$defs", {}))


def _structural(schema: Json, definitions: Json) -> Json:
    """Kubernetes takes no references and no unions, and optional fields are just left out."""
    schema = {key: value for key, value in schema.items() if key not in ("title", "default")}
    if "anyOf" in schema:
        return _structural(schema.pop("anyOf")[0] | schema, definitions)
    if "$ref" in schema:
        return _structural(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    if "items" in schema:
        schema["items"] = _structural(schema["items"], definitions)
    if "properties" in schema:
        fields = schema["properties"].items()
        schema["properties"] = {name: _structural(field, definitions) for name, field in fields}
    return schema


def write(charts: Path) -> None:
    for kind in KINDS:
        file = charts / kind.chart / "crds" / f"{kind.plural}.yaml"
        file.parent.mkdir(parents=True, exist_ok=True)
        yaml = YAML()
        yaml.width = 1000
        with file.open("w") as stream:
            stream.write("# Generated from berth/api/kinds.py by `make generate`.\n")
            yaml.dump(definition(kind), stream)


if __name__ == "__main__":
    write(Path(sys.argv[1]))
