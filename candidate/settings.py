"""Reads the candidate's settings."""

from collections.abc import Mapping
from pathlib import Path

from berth.runtime.process import load_profiles, profile_waits
from berth.settings.waits import PRE_BIND_WAIT_VARIABLE
from candidate.core.scheduler import Settings
from candidate.plugins import REGISTRY


def load_settings(
    cluster_name: str, namespace: str, config: Path | None, environment: Mapping[str, str]
) -> Settings:
    _, plans = load_profiles(config, REGISTRY)
    waits = profile_waits(
        plans,
        environment,
        PRE_BIND_WAIT_VARIABLE,
        lambda args: args["Candidate"].pre_bind_wait_duration_seconds,
    )
    return Settings(cluster_name, namespace, plans, waits)
