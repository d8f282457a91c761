"""The command `berth-candidate`."""

import os
from dataclasses import replace
from typing import Annotated

import typer

from berth.errors import plain_errors
from berth.observability.logs import set_up_logs
from berth.runtime import process
from candidate import daemon
from candidate.link.server import load_identity
from candidate.settings import load_settings

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
def main(
    cluster_name: process.ClusterName,
    config: process.ConfigFile = None,
    kubeconfig: process.Kubeconfig = None,
    namespace: process.Namespace = "berth-system",
    listen: Annotated[str, typer.Option(help="HOST:PORT for proxies to dial.")] = "[::]:7443",
    tls_dir: process.TlsDir = None,
    http_listen: process.HttpListen = None,
    log_format: process.LogFormat = "text",
    scenarios: process.Scenarios = False,
    verbose: process.Verbose = False,
) -> None:
    """Reserve this cluster's nodes for the pods of other clusters, and run them there."""
    set_up_logs(log_format, verbose=verbose)
    with plain_errors():
        settings = load_settings(cluster_name, namespace, config, os.environ)
        settings = replace(settings, scenarios=scenarios)
        identity = load_identity(tls_dir, namespace)
        process.run_daemon(daemon.run(settings, kubeconfig, listen, identity, http_listen))


if __name__ == "__main__":
    app()
