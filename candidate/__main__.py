"""The command `berth-candidate`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from berth import daemon as shared
from berth.errors import plain_errors
from candidate import daemon
from candidate.server import load_credentials

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
def main(
    cluster_name: shared.ClusterName,
    config: shared.ConfigFile = None,
    kubeconfig: shared.Kubeconfig = None,
    namespace: shared.Namespace = "berth-system",
    listen: Annotated[str, typer.Option(help="HOST:PORT for proxies to dial.")] = "[::]:7443",
    tls_dir: Annotated[
        Path, typer.Option(help="Holds tls.crt, tls.key, and the ca.crt that signs sources.")
    ] = Path("/etc/berth/tls"),
    verbose: shared.Verbose = False,
) -> None:
    """Reserve this cluster's nodes for the pods of other clusters, and run them there."""
    with plain_errors():
        settings = daemon.load_settings(cluster_name, namespace, config, os.environ)
        credentials = load_credentials(tls_dir)
        shared.run_daemon(daemon.run(settings, kubeconfig, listen, credentials), verbose=verbose)


if __name__ == "__main__":
    app()
