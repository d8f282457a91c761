"""The command `berthctl snapshot`. `--help` imports this, so it must stay light."""

import sys
from typing import Annotated

from berthctl.access.options import Clusters, Context, Kubeconfig, connect, output_option

Output = Annotated[str | None, output_option("Default: yaml, or json if it is large.")]


def snapshot(
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    cluster: Clusters = None,
    output: Output = None,
) -> None:
    """Print a source and its targets as a scenario's first step, with nothing secret in it."""
    from berthctl import terminal
    from berthctl.scenario.contexts import Contexts
    from berthctl.scenario.snapshot.taking import take_snapshot
    from berthctl.scenario.snapshot.writing import as_text

    def warn(text: str) -> None:
        print(f"warning: {text}", file=sys.stderr)

    async def work() -> bytes:
        contexts = Contexts.parse(kubeconfig, cluster or ())
        async with connect(kubeconfig, context) as source:
            return as_text(await take_snapshot(source, contexts, warn), output, warn)

    sys.stdout.buffer.write(terminal.run(work(), interrupted="Nothing was changed."))
