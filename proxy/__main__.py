"""The command `berth-proxy`."""

import os
from dataclasses import replace
from typing import Annotated

import typer

from berth.errors import UserError, plain_errors
from berth.observability.logs import set_up_logs
from berth.runtime import process
from proxy import daemon
from proxy.kubelet.server import Options
from proxy.settings import load_settings
from proxy.shares import read_share

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
def main(
    cluster_name: process.ClusterName,
    config: process.ConfigFile = None,
    kubeconfig: process.Kubeconfig = None,
    namespace: process.Namespace = "berth-system",
    listen: Annotated[
        str | None, typer.Option(help="HOST:PORT for candidates that dial in. Default: off.")
    ] = None,
    tls_dir: process.TlsDir = None,
    http_listen: process.HttpListen = None,
    log_format: process.LogFormat = "text",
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
    scenarios: process.Scenarios = False,
    share: Annotated[
        str | None, typer.Option(help="Serve only --namespaces, as the share of this name.")
    ] = None,
    namespaces: Annotated[str | None, typer.Option(help="The share's, as a,b.")] = None,
    except_namespaces: Annotated[
        str | None, typer.Option(help="For the main proxy: those of all shares.")
    ] = None,
    verbose: process.Verbose = False,
) -> None:
    """Place this cluster's pods on reserved nodes of other clusters."""
    set_up_logs(log_format, verbose=verbose)
    with plain_errors():
        settings = load_settings(cluster_name, namespace, config, os.environ)
        lease, own = read_share(share, namespaces, except_namespaces)
        if not own.rest and (webhook_listen or kubelet_listen):
            raise UserError("--share: only the main proxy serves the webhook, logs and exec")
        settings = replace(settings, scenarios=scenarios and own.rest, lease=lease, share=own)
        kubelet = (
            Options.parse(kubelet_listen, kubelet_ip, kubelet_approve) if kubelet_listen else None
        )
        process.run_daemon(
            daemon.run(settings, kubeconfig, http_listen, webhook_listen, listen, tls_dir, kubelet)
        )


if __name__ == "__main__":
    app()
