"""The command `berth-proxy`."""

import os
from typing import Annotated

import typer

from berth import daemon as shared
from berth.errors import plain_errors
from berth.observability.logs import set_up_logs
from proxy import daemon

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
def main(
    cluster_name: shared.ClusterName,
    config: shared.ConfigFile = None,
    kubeconfig: shared.Kubeconfig = None,
    namespace: shared.Namespace = "berth-system",
    listen: Annotated[
        str | None, typer.Option(help="HOST:PORT for candidates that dial in. Default: off.")
    ] = None,
    tls_dir: shared.TlsDir = None,
    http_listen: shared.HttpListen = None,
    log_format: shared.LogFormat = "text",
    webhook_listen: Annotated[
        str | None, typer.Option(help="HOST:PORT for the election webhook. Default: off.")
    ] = None,
    verbose: shared.Verbose = False,
) -> None:
    """Place this cluster's pods on reserved nodes of other clusters."""
    set_up_logs(log_format, verbose=verbose)
    with plain_errors():
        settings = daemon.load_settings(cluster_name, namespace, config, os.environ)
        shared.run_daemon(
            daemon.run(settings, kubeconfig, http_listen, webhook_listen, listen, tls_dir)
        )


if __name__ == "__main__":
    app()
