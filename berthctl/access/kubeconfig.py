"""Finds and merges kubeconfig files, as kubectl does."""

import os
from pathlib import Path

from kubernetes.aio.config.kube_config import ConfigNode, KubeConfigMerger

from berth.errors import UserError


def read_kubeconfig(file: Path | str | None) -> ConfigNode:
    listed = os.environ.get("KUBECONFIG") or "~/.kube/config"
    paths = [str(file)] if file else [path for path in listed.split(os.pathsep) if path]
    existing = [path for path in map(Path, paths) if path.expanduser().exists()]
    if not existing:
        raise UserError(f"no kubeconfig at {', '.join(paths)}; set --kubeconfig or KUBECONFIG")
    filled = [str(path) for path in existing if path.expanduser().stat().st_size]
    if not filled:
        raise UserError(f"{existing[0]} is empty")
    try:
        merger = KubeConfigMerger(os.pathsep.join(filled))
    except OSError as error:
        raise UserError(f"{error.filename}: {error.strerror}") from None
    except Exception as error:
        # The library checks nothing, and a YAML error quotes the file, which holds secrets.
        mark = getattr(error, "problem_mark", None)
        where = f"{mark.name}, line {mark.line + 1}" if mark else ", ".join(filled)
        raise UserError(f"{where}: not a valid kubeconfig") from None
    config: ConfigNode = merger.config
    # For kubectl the first file's counts, and for the library the last's.
    currents = (each.get("current-context") for each in merger.config_files.values())
    config.value["current-context"] = next(filter(None, currents), None)
    return config


def context_names(config: ConfigNode) -> list[str]:
    return [str(context.value.get("name")) for context in config.value["contexts"]]


def choose_context(config: ConfigNode, wanted: str | None) -> str:
    name, known = wanted or config.value["current-context"], context_names(config)
    if name not in known:
        problem = f"no context named {name!r}" if name else "no current context; set --context"
        listed = ", ".join(known[:20]) + (", ..." if len(known) > 20 else "")
        raise UserError(f"{problem}; the kubeconfig has {listed or 'none'}")
    return str(name)
