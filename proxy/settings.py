"""Reads the proxy's settings."""

from collections.abc import Mapping
from pathlib import Path

from berth.runtime.process import load_profiles, profile_waits
from berth.settings.waits import FILTER_WAIT_VARIABLE
from proxy.core.scheduler import Settings
from proxy.plugins import REGISTRY


def load_settings(
    cluster_name: str, namespace: str, config: Path | None, environment: Mapping[str, str]
) -> Settings:
    configuration, plans = load_profiles(config, REGISTRY)
    waits = profile_waits(
        plans,
        environment,
        FILTER_WAIT_VARIABLE,
        lambda args: args["Proxy"].filter_wait_duration_seconds,
    )
    backoff = (configuration.pod_initial_backoff_seconds, configuration.pod_max_backoff_seconds)
    return Settings(cluster_name, namespace, plans, waits, backoff)
