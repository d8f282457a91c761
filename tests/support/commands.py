"""Runs berthctl in the test's own process, which spares its imports."""

import json

from typer.testing import CliRunner

from berthctl.__main__ import app


def run(*arguments, env=None):
    """A traceback fails the test."""
    return CliRunner().invoke(app, list(map(str, arguments)), env=env, catch_exceptions=False)


def run_in(sandbox, *arguments, context="source"):
    return run(*arguments, "--kubeconfig", sandbox.folder.kubeconfig, "--context", context)


def read_in(sandbox, *arguments, context="source"):
    result = run_in(sandbox, *arguments, "-o", "json", context=context)
    assert result.stdout.startswith("{"), result.output
    return json.loads(result.stdout)


def one_line(result):
    assert result.exit_code == 1
    (line,) = result.output.splitlines()
    assert line.startswith("error: ")
    return line
