"""The `--config` file: a KubeSchedulerConfiguration."""

import logging
from collections.abc import Set
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, TypeVar

import msgspec
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationError,
    model_validator,
)
from pydantic.alias_generators import to_camel

from berth.errors import UserError, describe_invalid
from berth.settings.documents import read_documents
from berth.settings.durations import Duration

log = logging.getLogger(__name__)

CONFIG_VERSION = "kubescheduler.config.k8s.io/v1"
# Admiralty's releases wrote these too. What Berth reads has the same form in all of them.
_OLDER_VERSIONS = tuple(CONFIG_VERSION + age for age in ("alpha2", "beta1", "beta2", "beta3"))
MAX_BYTES = 2**20
MAX_VALUES = 100_000

T = TypeVar("T")

# Valid for kube-scheduler, so files that carry them over still load.
_WITHOUT_EFFECT = {
    "clientConnection",
    "delayCacheUntilActive",
    "enableContentionProfiling",
    "enableProfiling",
    "leaderElection",
    "parallelism",
}


Percentage = Annotated[int, Field(ge=0, le=100)]


class Section(BaseModel):
    """Strict about unknown fields. A field left empty counts as not given."""

    model_config = ConfigDict(
        alias_generator=to_camel, extra="forbid", frozen=True, str_strip_whitespace=True
    )

    without_effect: ClassVar[Set[str]] = frozenset()

    @model_validator(mode="before")
    @classmethod
    def _drop_unused(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        ignored = cls.without_effect & data.keys()
        for field in sorted(ignored):
            log.warning("the setting %s has no effect in Berth", field)
        return {key: v for key, v in data.items() if v is not None and key not in ignored}


def kubernetes_type(kind: Any) -> PlainValidator:
    """Reads a field as one of the types of `berth.kube.objects`."""

    return PlainValidator(lambda value: convert_known(value, kind))


def convert_known(value: object, kind: type[T], *, from_text: bool = False) -> T:
    """Raises ValueError, for unknown fields too. `from_text` reads numbers out of strings."""
    try:
        typed = msgspec.convert(value, kind, strict=not from_text)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None
    _check_known(value, typed)
    return typed


def _check_known(given: Any, typed: Any) -> None:
    """Those types skip unknown fields, which in a file are typing mistakes."""
    if isinstance(typed, tuple):
        for pair in zip(given, typed, strict=True):
            _check_known(*pair)
    elif isinstance(typed, msgspec.Struct):
        known = {field.encode_name: field.name for field in msgspec.structs.fields(typed)}
        for name, value in given.items():
            if name not in known:
                close = get_close_matches(name, known, n=1, cutoff=0.8)
                shown = name if name.isascii() else ascii(name)
                raise ValueError(f"unknown field {shown}" + "".join(f"; is it {c}?" for c in close))
            _check_known(value, getattr(typed, known[name]))


def as_current(version: object) -> object:
    return CONFIG_VERSION if version in _OLDER_VERSIONS else version


class PluginEntry(Section):
    name: str
    weight: Annotated[int, Field(ge=0, le=100)] = 0


class PluginSet(Section):
    enabled: tuple[PluginEntry, ...] = ()
    disabled: tuple[PluginEntry, ...] = ()


class Plugins(Section):
    multi_point: PluginSet = PluginSet()
    queue_sort: PluginSet = PluginSet()
    pre_filter: PluginSet = PluginSet()
    filter: PluginSet = PluginSet()
    post_filter: PluginSet = PluginSet()
    pre_score: PluginSet = PluginSet()
    score: PluginSet = PluginSet()
    reserve: PluginSet = PluginSet()
    permit: PluginSet = PluginSet()
    pre_bind: PluginSet = PluginSet()
    bind: PluginSet = PluginSet()
    post_bind: PluginSet = PluginSet()


class PluginConfig(Section):
    name: str
    args: dict[str, Any] = {}


class ProfileConfig(Section):
    percentage_of_nodes_to_score: Percentage | None = None
    scheduler_name: Annotated[str, Field(pattern=r"^[a-z0-9][-a-z0-9.]*$")] | None = None
    plugins: Plugins = Plugins()
    plugin_config: tuple[PluginConfig, ...] = ()


class Configuration(Section):
    without_effect = _WITHOUT_EFFECT

    api_version: Annotated[Literal["kubescheduler.config.k8s.io/v1"], BeforeValidator(as_current)]
    kind: Literal["KubeSchedulerConfiguration"]
    percentage_of_nodes_to_score: Percentage | None = None
    profiles: tuple[ProfileConfig, ...] = ()
    pod_initial_backoff_seconds: Duration = 1.0
    pod_max_backoff_seconds: Duration = 10.0


class ConfigError(Exception):
    """`field: cause`. Whoever knows the file's name adds it."""


def load_configuration(file: Path | None) -> Configuration:
    document: object = {"apiVersion": CONFIG_VERSION, "kind": "KubeSchedulerConfiguration"}
    if file is not None:
        document = _read_document(file)
    try:
        configuration = Configuration.model_validate(document)
    except ValidationError as error:
        raise UserError(f"{file}: {describe_invalid(error)}") from None
    if configuration.pod_max_backoff_seconds < configuration.pod_initial_backoff_seconds:
        raise UserError(f"{file}: podMaxBackoffSeconds: must be at least podInitialBackoffSeconds")
    return configuration


def _read_document(file: Path) -> object:
    try:
        with file.open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise UserError(f"{file}: larger than the limit of 1 MiB")
        documents = read_documents(content, MAX_VALUES)
    except OSError as error:
        raise UserError(f"{file}: {error.strerror}") from None
    except ValueError as error:
        raise UserError(f"{file}: {error}") from None
    if len(documents) != 1:
        raise UserError(
            f"{file}: holds {len(documents)} documents, not one KubeSchedulerConfiguration"
        )
    return documents[0]
