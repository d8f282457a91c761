"""What a person gets for each mistake that keeps berthctl from a cluster."""

import json
import os
import socket
import subprocess
import sys
from importlib.metadata import version

import pytest

from berthctl.access.kubeconfig import choose_context, read_kubeconfig
from berthctl.habits import command_first
from tests.support.commands import one_line, run
from tests.support.sandbox import BIN


def kubeconfig(server, name="east", user=None, **cluster):
    return {
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "clusters": [{"name": name, "cluster": {"server": server} | cluster}],
        "users": [{"name": name, "user": user or {"token": "s3cret"}}],
    }


@pytest.fixture
def closed():
    """An address of the test's own, where nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"https://127.0.0.1:{held.getsockname()[1]}"


def plugin(*command):
    api = "client.authentication.k8s.io/v1"
    return {"exec": {"apiVersion": api, "command": command[0], "args": list(command[1:])}}


MISTAKES = {
    "unreachable": (kubeconfig, [], "context east: cannot reach https://127.0.0.1:"),
    "wrong context": (kubeconfig, ["--context=west"], "named 'west'; the kubeconfig has east"),
    "none current": (lambda s: kubeconfig(s) | {"current-context": ""}, [], "set --context"),
    "no such cluster": (lambda s: kubeconfig(s) | {"clusters": []}, [], "context east: "),
    "no server": (lambda s: kubeconfig("east"), [], "no server of the form https://"),
    "missing CA": (lambda s: kubeconfig(s, **{"certificate-authority": "gone"}), [], "gone"),
    "missing plugin": (lambda s: kubeconfig(s, user=plugin("./gone")), [], "plugin failed"),
    "failing plugin": (
        lambda s: kubeconfig(s, user=plugin("sh", "-c", "printf 'log\\nin' >&2; exit 3")),
        [],
        "its credential plugin failed: exec: process returned 3",
    ),
    "not a mapping": (lambda s: ["east"], [], "not a valid kubeconfig"),
    "bad YAML": (lambda s: "users:\n- token: s3cret: x\n", [], "line 2: not a valid kubeconfig"),
    "empty": (lambda s: "", [], "is empty"),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_mistake(name, tmp_path, closed):
    make, options, expected = MISTAKES[name]
    content, file = make(closed), tmp_path / "config"
    file.write_text(content if isinstance(content, str) else json.dumps(content))
    line = one_line(run("status", "--kubeconfig", file, *options))
    assert expected in line
    assert "s3cret" not in line


def test_missing_file(tmp_path):
    assert "no kubeconfig at" in one_line(run("doctor", env={"KUBECONFIG": str(tmp_path / "x")}))
    assert "Is a directory" in one_line(run("doctor", "--kubeconfig", tmp_path))


@pytest.fixture
def two_files(tmp_path, closed, monkeypatch):
    for name in ("east", "west"):
        text = json.dumps(kubeconfig(closed, name), indent=1).replace("\n", "\r\n")
        (tmp_path / name).write_text(text, encoding="utf-8-sig")
    listed = os.pathsep.join(str(tmp_path / name) for name in ("gone", "east", "west"))
    monkeypatch.setenv("KUBECONFIG", listed)


def test_the_first_files_current_context_counts(two_files):
    assert choose_context(read_kubeconfig(None), None) == "east"
    assert choose_context(read_kubeconfig(None), "west") == "west"


def test_contexts_are_completed(two_files):
    words = {"COMP_WORDS": "berthctl status --context w", "COMP_CWORD": "3"}
    command = [BIN / "berthctl"]
    environment = os.environ | words | {"_BERTHCTL_COMPLETE": "complete_bash"}
    assert subprocess.check_output(command, env=environment, text=True).split() == ["west"]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("--context source status", "status --context source"),
        ("--context=status -n doctor explain web", "explain --context=status -n doctor web"),
        ("-A -ojson status", "status -A -ojson"),
        ("sandbox up --nodes 1", "sandbox up --nodes 1"),
        ("--context", "--context"),
    ],
)
def test_options_before_the_command(typed, meant):
    assert command_first(typed.split()) == meant.split()


def test_version_and_formats(two_files):
    assert run("--version").stdout == f"berthctl {version('berth-scheduler')}\n"
    assert "west: cannot reach" in one_line(run("--context", "west", "status", "-o", "wide"))
    assert "west: cannot reach" in one_line(run("--context", "west", "scenario", "clean"))
    wrong = run("status", "-o", "name")
    assert wrong.exit_code == 2 and "': 'name' is not json, yaml or wide" in wrong.output


@pytest.mark.parametrize("words", [[], ["explain"]])
def test_help_imports_nothing_heavy(words):
    command = [sys.executable, "-X", "importtime", "-m", "berthctl", *words, "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "explain" in result.stdout and "typer" in imported
    assert not imported & {"aiohttp", "asyncio", "grpc", "kubernetes", "numpy", "pydantic", "rich"}
