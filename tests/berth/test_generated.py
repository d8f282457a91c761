"""Generated files are up to date. `make generate` mends a failure."""

import subprocess
import sys
from pathlib import Path

from berth.api import crds

ROOT = Path(__file__).parents[2]


def assert_same_as_committed(fresh, committed):
    files = [file for file in fresh.rglob("*") if file.is_file()]
    assert files
    for file in files:
        assert file.read_text() == (committed / file.relative_to(fresh)).read_text()


def test_crds(tmp_path):
    crds.write(tmp_path)
    assert_same_as_committed(tmp_path, ROOT / "charts")


def test_messages(tmp_path):
    protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{ROOT / 'protos'}"]
    outputs = [f"--python_out={tmp_path}", f"--pyi_out={tmp_path}"]
    subprocess.run([*protoc, *outputs, "berth/link/v1/link.proto"], check=True)
    assert_same_as_committed(tmp_path, ROOT)
