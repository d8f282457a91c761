"""The Scenario kind. Its fields are named as in kube-scheduler-simulator's design."""

from typing import Annotated, Any, Literal, Self

import msgspec
from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    StrictInt,
    WithJsonSchema,
    field_validator,
    model_validator,
)

from berth.api.kinds import Kind, Model
from berth.api.names import DNS_LABEL, MAX_NAME
from berth.api.scenarios.results import Phase, PodState, StepPhase
from berth.api.selectors import parse_selector
from berth.kube.calls import MERGE_PATCH, STRATEGIC_PATCH
from berth.kube.objects import Json
from berth.settings.durations import Duration

SOURCE_CLUSTER = "source"
MAX_OPERATIONS = 200_000
MAX_STEP = 10_000
MAX_REPLICAS = 200_000
MAX_CLUSTERS = 1000
JSON_PATCH = "application/json-patch+json"

_KEEP = {"x-kubernetes-preserve-unknown-fields": True}
FreeForm = Annotated[Json, WithJsonSchema({"type": "object"} | _KEEP)]
Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME)]
Count = Annotated[StrictInt, Field(ge=0)]
_AnyCase = BeforeValidator(lambda v: v.strip().capitalize() if isinstance(v, str) else v)


class _Part(Model):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)


class TypeMeta(_Part):
    api_version: str = ""
    kind: Name


class ObjectMeta(_Part):
    name: Name
    namespace: str = ""


class CreateOperation(_Part):
    object: FreeForm

    @field_validator("object")
    @classmethod
    def _identified(cls, manifest: Json) -> Json:
        meta = manifest.get("metadata")
        meta = meta if isinstance(meta, dict) else {}
        name = meta.get("name")
        for field, text in (
            ("apiVersion", manifest.get("apiVersion")),
            ("kind", manifest.get("kind")),
            ("metadata.name", meta.get("generateName") if name in (None, "") else name),
            ("metadata.namespace", meta.get("namespace") or "default"),
        ):
            if not text or not isinstance(text, str):
                raise ValueError(
                    f"{field} {'is required' if text in (None, '') else 'must be text'}"
                )
        return manifest


class DeleteOperation(_Part):
    type_meta: TypeMeta
    object_meta: ObjectMeta


class PatchOperation(DeleteOperation):
    patch: Annotated[Any, WithJsonSchema(_KEEP)] = Field(description="As JSON text, or in place.")
    patch_type: (
        Literal[
            "application/merge-patch+json",
            "application/strategic-merge-patch+json",
            "application/json-patch+json",
        ]
        | None
    ) = Field(None, description="By default, what kubectl patch would take for the kind.")

    @field_validator("patch")
    @classmethod
    def _decoded(cls, patch: object) -> object:
        try:
            patch = msgspec.json.decode(patch) if isinstance(patch, str) else patch
        except (msgspec.DecodeError, RecursionError) as error:
            raise ValueError(str(error)) from None
        if not isinstance(patch, dict | list):
            raise ValueError("must be a mapping, or the list of a JSON patch")
        return patch

    @model_validator(mode="after")
    def _fitting_type(self) -> Self:
        if isinstance(self.patch, list) != (self.content_type == JSON_PATCH):
            raise ValueError(f"patch must be a list for the patchType {JSON_PATCH}, and no other")
        return self

    @property
    def content_type(self) -> str:
        if self.patch_type or isinstance(self.patch, list):
            return self.patch_type or JSON_PATCH
        custom = self.type_meta.kind.endswith(("Target", "Source", "PlacementPolicy"))
        return MERGE_PATCH if custom else STRATEGIC_PATCH


class LinkOperation(_Part):
    state: Annotated[Literal["Up", "Down", "Silent"], _AnyCase] = Field(
        "Up", description="Down cuts the link. Silent loses its messages, with no word to either."
    )
    delay: Duration | None = Field(None, description="How long each message takes, each way.")


class WaitOperation(_Part):
    duration: Duration


class ExpectOperation(_Part):
    """Of the pods that namespace, name and selector pick, counts those that fit the rest."""

    namespace: str = ""
    name: str = Field("", description="A pod's name, or a pattern with *.", max_length=MAX_NAME)
    selector: str = Field("", description="Labels, in kubectl's syntax.", max_length=4096)
    state: Annotated[PodState | None, _AnyCase] = None
    target: str = Field("", description="A name, or a pattern with *.", max_length=MAX_NAME)
    node: str = Field("", description="A name, or a pattern with *.", max_length=MAX_NAME)
    reason: str = Field("", description="Text in the message of a pod that waits or failed.")
    max_wait: Duration | None = Field(None, description="Placed within this time.")
    count: Count | None = Field(None, description="With no number, all must fit, and some exist.")
    at_least: Count | None = None
    at_most: Count | None = None

    @field_validator("selector")
    @classmethod
    def _readable(cls, text: str) -> str:
        if text:
            parse_selector(text)
        return text

    @model_validator(mode="after")
    def _satisfiable(self) -> Self:
        if self.count is not None and (self.at_least, self.at_most) != (None, None):
            raise ValueError("set either count, or atLeast and atMost")
        if self.at_most is not None and (self.at_least or 0) > self.at_most:
            raise ValueError("atLeast is more than atMost")
        return self


class DoneOperation(_Part):
    pass


_VERBS = ("create", "patch", "delete", "link", "wait", "expect", "done")
_VERB_FIELDS = tuple((verb, f"{verb}_operation") for verb in _VERBS)


class Operation(_Part):
    id: str = Field("", description="Names it in results and in errors.", max_length=MAX_NAME)
    step: StrictInt = Field(1, ge=0, le=MAX_STEP)
    cluster: str = Field(
        SOURCE_CLUSTER, description="source, which is the default, or a target.", pattern=DNS_LABEL
    )
    replicas: StrictInt | None = Field(
        None, description="Acts on NAME-1 to NAME-n.", ge=0, le=MAX_REPLICAS
    )
    cluster_replicas: StrictInt | None = Field(
        None, description="Acts in CLUSTER-1 to CLUSTER-n.", ge=1, le=MAX_CLUSTERS
    )
    create_operation: CreateOperation | None = None
    patch_operation: PatchOperation | None = None
    delete_operation: DeleteOperation | None = None
    link_operation: LinkOperation | None = None
    wait_operation: WaitOperation | None = None
    expect_operation: ExpectOperation | None = None
    done_operation: DoneOperation | None = None

    @model_validator(mode="before")
    @classmethod
    def _bare_done(cls, data: Any) -> Any:
        bare = isinstance(data, dict) and data.get("doneOperation", {}) is None
        return data | {"doneOperation": {}} if bare else data

    @model_validator(mode="after")
    def _one_thing(self) -> Self:
        if len(self._verbs()) != 1:
            raise ValueError("set exactly one of " + ", ".join(f"{v}Operation" for v in _VERBS))
        verb, in_source = self.verb, self.cluster == SOURCE_CLUSTER
        if self.replicas is not None and verb not in _VERBS[:3]:
            raise ValueError(f"replicas has no meaning for a {verb}Operation")
        if in_source and (verb == "link" or self.cluster_replicas):
            raise ValueError("cluster must name a target")
        if not in_source and verb in _VERBS[4:]:
            hint = "; name it in expectOperation.target" if verb == "expect" else ""
            raise ValueError(f"cluster has no meaning for {verb}Operation{hint}")
        return self

    def _verbs(self) -> list[str]:
        return [verb for verb, field in _VERB_FIELDS if getattr(self, field) is not None]

    @property
    def verb(self) -> str:
        return self._verbs()[0]


class ScenarioSpec(_Part):
    operations: tuple[Operation, ...] = Field((), max_length=MAX_OPERATIONS)


class StepNumber(Model):
    major: int = 0
    minor: int = 0


class ScenarioStepStatus(Model):
    step: StepNumber | None = None
    phase: StepPhase | None = None


class SchedulerTurns(Model):
    turn: int = 0
    namespaces: tuple[str, ...] = ()
    answer: str = ""


class ScenarioStatus(Model):
    """The schema of berth.api.scenarios.results.Status."""

    phase: Phase | None = None
    message: str | None = None
    step_status: ScenarioStepStatus | None = None
    scenario_result: FreeForm | None = None
    runner: FreeForm | None = Field(None, description="Who runs it, and what there is to clean up.")
    schedulers: SchedulerTurns | None = Field(None, description="The runner's talk with the proxy.")


class Scenario(_Part):
    api_version: Literal["berth.dev/v1alpha1"]
    kind: Literal["Scenario"]
    metadata: Json = Field(default_factory=dict)
    spec: ScenarioSpec
    # That of an earlier run.
    status: Any = Field(None, exclude=True)

    @property
    def name(self) -> str:
        return str(self.metadata.get("name") or "scenario")


SCENARIO = Kind(
    "Scenario",
    "A scripted experiment, and its results.",
    False,
    "berth-scenario",
    ScenarioSpec,
    ScenarioStatus,
)
