"""Runs the real Helm on the charts."""

import asyncio
import os
import subprocess
from functools import cache
from pathlib import Path

from ruamel.yaml import YAML

from berthctl.sandbox.programs import ensure_programs

ROOT = Path(__file__).parents[2]
CHARTS = ("berth-proxy", "berth-candidate")


@cache
def _program():
    return asyncio.run(ensure_programs(print)) / "helm"


def helm(*arguments, cluster=None, kubeconfig=os.devnull, check=True):
    context = [f"--kube-context={cluster}"] if cluster else []
    result = subprocess.run(
        [_program(), *arguments, *context, "--namespace=berth-system"],
        env=os.environ | {"KUBECONFIG": str(kubeconfig)},
        cwd=ROOT / "charts",
        capture_output=True,
        text=True,
        timeout=330,
    )
    assert not check or result.returncode == 0, result.stderr + result.stdout
    return result


@cache
def rendered_text(chart, *values):
    sets = [f"--set={value}" for value in ("clusterName=here", *values)]
    return helm("template", chart, chart, *sets).stdout


def rendered(chart, *values):
    """By (kind, name)."""
    objects = filter(None, YAML(typ="safe").load_all(rendered_text(chart, *values)))
    return {(each["kind"], each["metadata"]["name"]): each for each in objects}
