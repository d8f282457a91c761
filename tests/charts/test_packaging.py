"""Berth outside its checkout. These install its dependencies from the package index."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.helm import CHARTS, ROOT, rendered
from tests.support.sandbox import BIN

pytestmark = pytest.mark.slow


def run(*command, cwd, env=None):
    result = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=900)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_demo_runs_from_an_installed_package(tmp_path, origin):
    uv, url = BIN / "uv", f"git+{ROOT.as_uri()}"
    if origin == "wheel":
        # By way of the source distribution.
        run(uv, "build", "--out-dir", tmp_path, cwd=ROOT)
        url = next(tmp_path.glob("*.whl")).as_uri()
    run(uv, "venv", "--python", sys.executable, "env", cwd=tmp_path)
    run(uv, "pip", "install", "--python=env", f"berth-scheduler[sandbox] @ {url}", cwd=tmp_path)
    shown = run(tmp_path / "env/bin/berthctl", "demo", cwd=tmp_path)
    assert (shown.count("Running"), shown.count("Succeeded")) == (6, 4)


def test_the_images_build_step_gives_every_command_of_the_charts(tmp_path):
    """No engine: the RUN line is run here, on the files that .dockerignore lets in."""
    context, prefix = tmp_path / "src", tmp_path / "opt"
    context.mkdir()
    for name in re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE):
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, context / name, symlinks=True)
        else:
            shutil.copy(ROOT / name, context)
    dockerfile = (ROOT / "Dockerfile").read_text().replace("\\\n", " ")
    (step,) = re.findall(r"^RUN (.+)", dockerfile, re.MULTILINE)
    step = step.replace("/opt/berth", shlex.quote(str(prefix)))
    run("sh", "-c", step, cwd=context, env=os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"})
    shutil.rmtree(context)

    assert re.search(r"^USER [1-9]\d*:", dockerfile, re.MULTILINE)
    for chart in CHARTS:
        objects = rendered(chart, "uninstall.hook=always")
        for key in (("Deployment", chart), ("Job", f"{chart}-uninstall")):
            (container,) = objects[key]["spec"]["template"]["spec"]["containers"]
            words = [*container["command"], *container["args"], "--help"]
            assert "Usage" in run(*words, cwd=Path("/"), env={"PATH": str(prefix / "bin")})
