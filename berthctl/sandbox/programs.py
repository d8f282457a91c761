"""Installs Kubernetes' own programs from conda-forge into the user's cache."""

import asyncio
import fcntl
import os
import sys
from collections.abc import Callable
from pathlib import Path

from berth.errors import UserError, plain_errors

# The newest release of each minor version on conda-forge.
KUBERNETES = {
    "1.30": "1.30.3",
    "1.31": "1.31.4",
    "1.32": "1.32.3",
    "1.33": "1.33.4",
    "1.34": "1.34.3",
}
KUBERNETES_VERSION = KUBERNETES["1.34"]
_SETS = {
    f"kubernetes-{version}": [
        f"kubernetes-server=={version}",
        f"kubernetes-client=={version}",
        "kubernetes-helm>=3.17",
        "etcd>=3.4.16",
    ]
    for version in KUBERNETES.values()
} | {"buf": ["buf>=1.47"], "prometheus": ["prometheus>=2.34"]}
_INSTALL_SECONDS = 900


def parse_versions(text: str, clusters: int) -> list[str]:
    """One release per cluster, from text such as `1.34,1.30`. The last stands for the rest."""
    known = KUBERNETES | {release: release for release in KUBERNETES.values()}
    wanted = [word.strip().lower().removeprefix("v") for word in text.split(",")]
    if unknown := [word for word in wanted if word not in known]:
        raise UserError(f"--kubernetes: {unknown[0]!r} is not one of {', '.join(KUBERNETES)}")
    if len(wanted) > clusters:
        raise UserError(f"--kubernetes: {len(wanted)} versions for {clusters} clusters")
    return [known[word] for word in wanted + wanted[-1:] * (clusters - len(wanted))]


async def ensure_programs(
    progress: Callable[[str], None], name: str = f"kubernetes-{KUBERNETES_VERSION}"
) -> Path:
    """The folder that holds the programs."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "berth"
    prefix = cache / name
    complete = prefix / ".complete"
    if not complete.exists():
        progress(f"Downloading {name} into {cache} (once)")
        try:
            cache.mkdir(parents=True, exist_ok=True)
            with (cache / f"{name}.lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                async with asyncio.timeout(_INSTALL_SECONDS):
                    await _install(_SETS[name], prefix)
                complete.touch()
        # rattler's exceptions share no base class.
        except Exception as error:
            raise UserError(f"cannot install {name} into {cache}: {error!r}") from error
    return prefix / "bin"


async def _install(specs: list[str], prefix: Path) -> None:
    from rattler import VirtualPackage, install, solve

    records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    await install(records, prefix, show_progress=False)


if __name__ == "__main__":
    with plain_errors():
        folder = asyncio.run(
            ensure_programs(lambda text: print(text, file=sys.stderr), sys.argv[1])
        )
        print(folder / sys.argv[1])
