"""The report: one page that holds its data, its script and its charting library."""

import hashlib
from base64 import b64encode
from codecs import BOM_UTF8
from collections.abc import Mapping
from html import escape
from importlib.resources import files
from pathlib import Path
from string import Template

import msgspec
from plotly.offline import get_plotlyjs

from berth.api.scenarios.results import Status
from berth.errors import UserError
from berth.kube.objects import Meta
from berthctl.scenario.report.data import blocks_of


class _Finished(msgspec.Struct):
    metadata: Meta
    status: Status


def read_results(file: Path) -> dict[str, Status]:
    try:
        found = msgspec.json.decode(file.read_bytes().removeprefix(BOM_UTF8), type=_Finished)
    except OSError as error:
        raise UserError(f"{file}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise UserError(f"{file}: not the JSON of a Scenario with results: {error}") from None
    return {found.metadata.name or file.stem: found.status}


def write_report(file: Path, runs: Mapping[str, Status]) -> None:
    """`runs` are by title."""
    try:
        file.write_text(page(runs), encoding="utf-8", errors="replace")
    except OSError as error:
        raise UserError(f"{file}: {error.strerror}") from None


def page(runs: Mapping[str, Status]) -> str:
    scripts = [get_plotlyjs(), _part("page.js")]
    digests = (b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts)
    # Base64 holds nothing that HTML would read as markup.
    blocks = (
        f'<script type="application/gzip" id="{name}">{b64encode(content).decode()}</script>'
        for name, content in blocks_of(runs)
    )
    return Template(_part("page.html")).substitute(
        title=escape(" and ".join(runs)),
        allowed_scripts=" ".join(f"'sha256-{digest}'" for digest in digests),
        style=_part("page.css"),
        data="\n".join(blocks),
        scripts="\n".join(f"<script>{script}</script>" for script in scripts),
    )


def _part(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")
