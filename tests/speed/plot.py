"""Draws the plot of docs/performance.md from the files that `berthctl bench --json` printed.

.venv/bin/uv run --no-project --with matplotlib tests/speed/plot.py docs/cpu.png FILE...
"""

import json
import sys
from pathlib import Path
from statistics import median

from matplotlib import pyplot

CONTENDERS = {"berth": "Berth", "lifted": "kube-scheduler, limit lifted"}
# How the names of its processes begin, and its colour.
PARTS = {
    "Source's API server, etcd": (("apiserver-source", "etcd-source"), "#8a96a3"),
    "Targets' API servers, etcd": (("apiserver-target", "etcd-target"), "#c5ccd3"),
    "Proxy": (("proxy",), "#0072b2"),
    "Candidates": (("candidate",), "#56b4e9"),
    "kube-scheduler": (("scheduler",), "#e69f00"),
}


def cpu(result, prefixes):
    used = (usage for name, usage in result["processes"].items() if name.startswith(prefixes))
    return sum(usage["cpu_ms_per_pod_in_burst"] for usage in used)


def main(picture, *files):
    bars = {
        f"{label}, {report['nodes']:,} nodes": [
            result for result in report["results"] if result["contender"] == contender
        ]
        for report in (json.loads(Path(file).read_text()) for file in files)
        for contender, label in CONTENDERS.items()
    }
    figure, axes = pyplot.subplots(figsize=(9, 3), layout="constrained")
    ends = [0] * len(bars)
    for part, (prefixes, colour) in PARTS.items():
        widths = [median(cpu(result, prefixes) for result in runs) for runs in bars.values()]
        drawn = axes.barh(list(bars), widths, left=ends, label=part, color=colour)
        axes.bar_label(drawn, [f"{w:.1f}" * (w > 0.5) for w in widths], label_type="center")
        ends = [end + width for end, width in zip(ends, widths, strict=True)]
    axes.invert_yaxis()
    axes.set_xlabel("CPU per pod until the last placement, ms")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(PARTS), frameon=False, fontsize=9)
    figure.savefig(picture, dpi=110)


if __name__ == "__main__":
    main(*sys.argv[1:])
