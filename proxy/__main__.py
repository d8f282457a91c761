"""The command `berth-proxy`."""

import os
from dataclasses import replace
from typing import Annotated

import typer

from berth import daemon as shared
from berth.errors import plain_errors
from berth.observability.logs import set_up_logs
from proxy import daemon
from proxy.kubelet.server import Options
from proxy.settings import load_settings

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
    kubelet_listen: Annotated[
        str | None, typer.Option(help="HOST:PORT for logs and exec. Default: off.")
    ] = None,
    kubelet_ip: Annotated[
        str, typer.Option(help="Where API servers reach that port. Default: HOST.")
    ] = "",
    kubelet_approve: Annotated[
        bool, typer.Option("--kubelet-approve", help="Approve that port's certificate request.")
    ] = False,
    scenarios: shared.Scenarios = False,
    verbose: shared.Verbose = False,
) -> None:
    """Place this cluster's pods on reserved nodes of other clusters."""
    set_up_logs(log_format, verbose=verbose)
    with plain_errors():
        settings = load_settings(cluster_name, namespace, config, os.environ)
        settings = replace(settings, scenarios=scenarios)
        kubelet = (
            Options.parse(kubelet_listen, kubelet_ip, kubelet_approve) if kubelet_listen else None
        )
        shared.run_daemon(
            daemon.run(settings, kubeconfig, http_listen, webhook_listen, listen, tls_dir, kubelet)
        )


if __name__ == "__main__":
    app()
