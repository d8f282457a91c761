"""The charts' alert rules and dashboards, and what a sandbox's daemons serve."""

import json
from pathlib import Path

import requests
from prometheus_client.parser import text_string_to_metric_families
from ruamel.yaml import YAML

CHARTS = Path(__file__).parents[2] / "charts"


def alerts_file(side):
    return CHARTS / f"berth-{side}" / "files" / "alerts.yaml"


def alert_rules(side):
    return YAML(typ="safe").load(alerts_file(side))["groups"][0]["rules"]


def dashboard_queries(side):
    dashboard = json.loads(alerts_file(side).with_name("dashboard.json").read_text())
    return [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]


def http_address(sandbox, process):
    return sandbox.folder.listens(process)["http"]


def fetch(address, path, **params):
    with requests.Session() as http:
        http.trust_env = False
        return http.get(f"http://{address}{path}", params=params, timeout=10)


def scrape(sandbox, process):
    text = fetch(http_address(sandbox, process), "/metrics").text
    return [s for family in text_string_to_metric_families(text) for s in family.samples]


def total(samples, name, /, **labels):
    found = [s.value for s in samples if s.name == name and labels.items() <= s.labels.items()]
    assert found, (name, labels)
    return sum(found)
