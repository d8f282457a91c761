"""Builds a daemon's profiles from its plugins and the configuration."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from pydantic import ValidationError
from pydantic.alias_generators import to_camel

from berth.api import admiralty
from berth.api.names import CANDIDATE_SCHEDULER, DEFAULT_SCHEDULER, PROXY_SCHEDULER
from berth.errors import UserError, describe_invalid
from berth.framework.plugin import Handle, Plugin
from berth.framework.profile import Profile
from berth.settings.config import (
    CONFIG_VERSION,
    ConfigError,
    Configuration,
    Plugins,
    PluginSet,
    ProfileConfig,
    Section,
    as_current,
)

PluginClass = type[Plugin[Any]]
POINTS = tuple(field for field in Plugins.model_fields if field != "multi_point")
# A plugin's later point reads the state that its earlier one made.
_NEEDS = {"filter": "pre_filter", "score": "pre_filter"}
_RENAMED = {
    admiralty.PROXY_SCHEDULER: PROXY_SCHEDULER,
    admiralty.CANDIDATE_SCHEDULER: CANDIDATE_SCHEDULER,
}
# Admiralty's files enable its two plugins at these points. Here the daemons do that work anyway.
_BUILT_IN = {
    "Proxy": {"filter", "reserve", "pre_bind", "post_bind"},
    "Candidate": {"pre_filter", "reserve", "pre_bind", "post_bind"},
}


@dataclass(frozen=True)
class Registry:
    """One side's plugins. The defaults are enabled, in this order, unless a profile says no."""

    scheduler_name: str
    defaults: Sequence[PluginClass]
    # Where other packages register theirs. One is imported only if a profile names it.
    entry_point_group: str = ""

    def find(self, name: str, field: str) -> PluginClass:
        for plugin in self.defaults:
            if plugin.name.lower() == name.lower():
                return plugin
        installed = entry_points(group=self.entry_point_group)
        for entry in installed:
            if entry.name.lower() == name.lower():
                return _load(entry, field)
        names = ", ".join(sorted({plugin.name for plugin in self.defaults} | installed.names))
        raise ConfigError(f"{field}: {self.scheduler_name} has no plugin {name!r}; it has {names}")


def _load(entry: EntryPoint, field: str) -> PluginClass:
    try:
        plugin = entry.load()
    except Exception as error:
        raise ConfigError(f"{field}: {entry.value} cannot be loaded: {error!r}") from error
    if not (isinstance(plugin, type) and issubclass(plugin, Plugin)):
        raise ConfigError(f"{field}: {entry.value} is not a subclass of Plugin")
    if getattr(plugin, "name", None) != entry.name:
        raise ConfigError(f"{field}: {entry.value} must have the name {entry.name!r}")
    return plugin


@dataclass(frozen=True)
class ProfilePlan:
    """A checked profile, before its plugins are made."""

    name: str
    plugins: dict[str, list[PluginClass]]
    weights: dict[str, int]
    args: dict[str, Section]
    percentage: int | None

    def build(self, handle: Handle[Any]) -> Profile:
        classes = dict.fromkeys(cls for listed in self.plugins.values() for cls in listed)
        made = {cls: self._make(cls, handle) for cls in classes}
        plugins = {point: [made[cls] for cls in listed] for point, listed in self.plugins.items()}
        return Profile(self.name, plugins, self.weights, self.percentage, handle)

    def _make(self, plugin: PluginClass, handle: Handle[Any]) -> Plugin[Any]:
        try:
            return plugin(self.args[plugin.name], handle)
        except Exception as error:
            raise UserError(
                f"plugin {plugin.name} of {self.name} cannot start: {error!r}"
            ) from error


def plan_profiles(configuration: Configuration, registry: Registry) -> list[ProfilePlan]:
    """At least one profile, or ConfigError."""
    # One file may serve both daemons.
    other_side = {PROXY_SCHEDULER, CANDIDATE_SCHEDULER} - {registry.scheduler_name}
    plans: dict[str, ProfilePlan] = {}
    for index, profile in enumerate(configuration.profiles or [ProfileConfig()]):
        name = profile.scheduler_name or registry.scheduler_name
        if (name := _RENAMED.get(name, name)) not in other_side:
            plan = _plan(configuration, profile, name, registry, f"profiles[{index}]")
            if plans.setdefault(plan.name, plan) is not plan:
                raise ConfigError(f"profiles[{index}].schedulerName: {plan.name} is given twice")
    if not plans:
        raise ConfigError(f"profiles: none is for {registry.scheduler_name}")
    return list(plans.values())


def _plan(
    configuration: Configuration, profile: ProfileConfig, name: str, registry: Registry, field: str
) -> ProfilePlan:
    if name == DEFAULT_SCHEDULER:
        raise ConfigError(f"{field}.schedulerName: the cluster's own scheduler has this name")
    defaults = {plugin: plugin.weight for plugin in registry.defaults}
    everywhere = _apply(defaults, profile.plugins.multi_point, registry, field, "multi_point")
    plugins = {}
    for point in POINTS:
        inherited = {plugin: w for plugin, w in everywhere.items() if hasattr(plugin, point)}
        plugins[point] = _apply(inherited, getattr(profile.plugins, point), registry, field, point)
    for point, earlier in _NEEDS.items():
        for plugin in plugins[point]:
            if hasattr(plugin, earlier) and plugin not in plugins[earlier]:
                raise ConfigError(
                    f"{field}.plugins.{to_camel(earlier)}: {plugin.name} needs this point for "
                    f"its {point}; enable or disable it under multiPoint"
                )
    # It is the one that takes every pod.
    binder = next(plugin for plugin in registry.defaults if hasattr(plugin, "bind"))
    if binder not in plugins["bind"]:
        raise ConfigError(f"{field}.plugins.bind: {binder.name} must stay enabled")
    if len(plugins["queue_sort"]) != any(hasattr(plugin, "queue_sort") for plugin in defaults):
        raise ConfigError(f"{field}.plugins.queueSort: exactly one plugin must be enabled")
    percentage = profile.percentage_of_nodes_to_score
    in_use = {*registry.defaults, *(plugin for enabled in plugins.values() for plugin in enabled)}
    return ProfilePlan(
        name,
        {point: list(enabled) for point, enabled in plugins.items()},
        {plugin.name: weight for plugin, weight in plugins["score"].items()},
        _args(profile, registry, in_use, field),
        configuration.percentage_of_nodes_to_score if percentage is None else percentage,
    )


def _apply(
    inherited: dict[PluginClass, int],
    change: PluginSet,
    registry: Registry,
    parent: str,
    point: str,
) -> dict[PluginClass, int]:
    """The plugins at a point, with their weights, after disabling and then enabling."""
    field = f"{parent}.plugins.{to_camel(point)}"
    enabled = dict(inherited)
    for index, entry in enumerate(change.disabled):
        if entry.name == "*":
            enabled.clear()
        else:
            enabled.pop(registry.find(entry.name, f"{field}.disabled[{index}].name"), None)
    for index, entry in enumerate(change.enabled):
        place = f"{field}.enabled[{index}].name"
        plugin = registry.find(entry.name, place)
        if point != "multi_point" and not hasattr(plugin, point):
            if point in _BUILT_IN.get(plugin.name, ()):
                continue
            raise ConfigError(f"{place}: {plugin.name} has no {to_camel(point)} point")
        enabled[plugin] = entry.weight or enabled.get(plugin, plugin.weight)
    return enabled


def _args(
    profile: ProfileConfig, registry: Registry, in_use: set[PluginClass], parent: str
) -> dict[str, Section]:
    given: dict[str, Section] = {}
    for index, entry in enumerate(profile.plugin_config):
        field = f"{parent}.pluginConfig[{index}]"
        plugin = registry.find(entry.name, f"{field}.name")
        if plugin.name in given:
            raise ConfigError(f"{field}.name: {plugin.name} is given twice")
        if plugin not in in_use:
            raise ConfigError(
                f"{field}.name: {plugin.name} has args, but is not enabled in plugins"
            )
        given[plugin.name] = _check_args(plugin, dict(entry.args), f"{field}.args")
    for plugin in in_use:
        if plugin.name not in given:
            given[plugin.name] = _check_args(
                plugin, {}, f"{parent}.pluginConfig[{plugin.name}].args"
            )
    return given


def _check_args(plugin: PluginClass, args: dict[str, Any], field: str) -> Section:
    for key, wanted in (("kind", f"{plugin.name}Args"), ("apiVersion", CONFIG_VERSION)):
        if str(as_current(args.pop(key, None)) or wanted).lower() != wanted.lower():
            raise ConfigError(f"{field}.{key}: must be {wanted}")
    try:
        return plugin.args_model.model_validate(args)
    except ValidationError as error:
        raise ConfigError(describe_invalid(error, field)) from None
