"""The command `berth-proxy`."""

import os

import typer

from berth import daemon as shared
from berth.errors import plain_errors
from proxy import daemon

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
def main(
    cluster_name: shared.ClusterName,
    config: shared.ConfigFile = None,
    kubeconfig: shared.Kubeconfig = None,
    namespace: shared.Namespace = "berth-system",
    verbose: shared.Verbose = False,
) -> None:
    """Place this cluster's pods on reserved nodes of other clusters."""
    with plain_errors():
        settings = daemon.load_settings(cluster_name, namespace, config, os.environ)
        shared.run_daemon(daemon.run(settings, kubeconfig), verbose=verbose)


if __name__ == "__main__":
    app()
