"""Writes the CRDs into the charts: `python -m berth.api.crds CHARTS_DIR`."""

import sys
from pathlib import Path

from ruamel.yaml import YAML

from berth.api import kinds
from berth.api.kinds import Kind, Model, TargetStatus
from berth.api.names import DNS_LABEL, GROUP, VERSION
from berth.api.policy import PLACEMENT_POLICY, PolicyStatus
from berth.api.scenarios.spec import SCENARIO, ScenarioStatus
from berth.kube.objects import Json

KINDS = (
    kinds.TARGET,
    kinds.CLUSTER_TARGET,
    kinds.SOURCE,
    kinds.CLUSTER_SOURCE,
    kinds.ANCHOR,
    PLACEMENT_POLICY,
    SCENARIO,
)
_READY = '.status.conditions[?(@.type=="Ready")]'
# Name, type and path.
_TARGET_COLUMNS = [
    ("Nodes", "integer", ".status.nodes"),
    ("Free CPU", "string", ".status.free.cpu"),
    ("Free memory", "string", ".status.free.memory"),
]
_SOURCE_COLUMNS = [
    ("Links", "integer", ".status.links"),
    ("Delegates", "integer", ".status.delegates"),
]
_SCENARIO_COLUMNS = [
    ("Phase", "string", ".status.phase"),
    ("Step", "integer", ".status.stepStatus.step.major"),
    ("Age", "date", ".metadata.creationTimestamp"),
    ("Message", "string", ".status.message"),
]
_COLUMNS: dict[type[Model], list[tuple[str, str, str]]] = {
    TargetStatus: _TARGET_COLUMNS,
    PolicyStatus: [("Snapshot", "string", ".status.snapshot")],
}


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
        if properties["spec"].keys() & {"required", "x-kubernetes-validations"}:
            schema["required"] = ["spec"]
    if kind.status:
        properties["status"] = _schema(kind.status)
        conditions = properties["status"]["properties"].get("conditions", {})
        conditions |= {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]}
        columns = _columns(kind.status)
        version |= {"subresources": {"status": {}}, "additionalPrinterColumns": columns}
    names: Json = {"kind": kind.name, "plural": kind.plural, "singular": kind.name.lower()}
    # Not the Anchor, or `kubectl delete berth --all` would delete every delegate.
    if kind.spec:
        names["categories"] = ["berth"]
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.plural}.{GROUP}"},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced" if kind.namespaced else "Cluster",
            "names": names,
            "versions": [version | {"schema": {"openAPIV3Schema": schema}}],
        },
    }


def _columns(status: type[Model]) -> list[Json]:
    columns = [
        ("Ready", "string", f"{_READY}.status"),
        *_COLUMNS.get(status, _SOURCE_COLUMNS),
        ("Age", "date", ".metadata.creationTimestamp"),
        ("Message", "string", f"{_READY}.message"),
    ]
    if status is ScenarioStatus:
        columns = _SCENARIO_COLUMNS
    return [{"name": name, "type": form, "jsonPath": path} for name, form, path in columns]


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
    if "const" in schema:
        schema["enum"] = [schema.pop("const")]
    if schema.get("additionalProperties") is False:
        del schema["additionalProperties"]
    if "items" in schema:
        schema["items"] = _structural(schema["items"], definitions)
    # The server drops an empty one, and a second apply would then conflict with the first.
    if not schema.get("properties"):
        schema.pop("properties", None)
    else:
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
            stream.write("# Generated from berth/api by `make generate`.\n")
            yaml.dump(definition(kind), stream)


if __name__ == "__main__":
    write(Path(sys.argv[1]))
