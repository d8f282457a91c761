"""The alert rules, the dashboards and the metrics, under the real promtool and Prometheus."""

import asyncio
import json
import shutil
import subprocess

import pytest
import requests
from ruamel.yaml import YAML

from berthctl.sandbox.control_plane import free_port
from berthctl.sandbox.programs import ensure_programs
from tests.support.builders import pod_json
from tests.support.monitoring import (
    CHARTS,
    alert_rules,
    alerts_file,
    dashboard_queries,
    fetch,
    http_address,
)
from tests.support.sandbox import eventually

pytestmark = pytest.mark.slow

SIDES = {"proxy": "proxy", "candidate": "candidate-1"}
HEALTHY = {
    'berth_leader{name="berth-SIDE",pod="a"}': "1+0x60",
    'berth_leader{name="berth-SIDE",pod="b"}': "0+0x60",
    'berth_rest_client_requests_total{code="200",method="GET",pod="a"}': "0+50x60",
    'berth_rest_client_requests_total{code="<error>",method="GET",pod="a"}': "0+1x60",
    'berth_certificate_expiration_timestamp_seconds{origin="s",pod="a"}': "9000000+0x60",
    'berth_proxy_target_ready{target="t",pod="a"}': "1+0x60",
    'berth_proxy_target_answers_total{result="reserved",target="t",pod="a"}': "0+50x60",
    'berth_proxy_target_answers_total{result="timeout",target="t",pod="a"}': "0+1x60",
    'berth_proxy_pending_pods{queue="active",pod="a"}': "9+0x60",
    'berth_proxy_pending_pods{queue="unschedulable",pod="a"}': "0+0x60",
    'berth_proxy_schedule_attempts_total{result="scheduled",profile="p",pod="a"}': "0+50x60",
    'berth_proxy_schedule_attempts_total{result="error",profile="p",pod="a"}': "0+1x60",
    'berth_candidate_source_links{source="s",pod="a"}': "1+0x60",
    'berth_candidate_reservations_expired_total{pod="a"}': "3+0x60",
}
# By the end of an alert's name: which series goes wrong, and how.
FAULTS = {
    "NoLeader": ("berth_leader", "0+0x60"),
    "ApiErrors": ("<error>", "0+20x60"),
    "CertificateExpires": ("certificate", "90000+0x60"),
    "TargetNotReady": ("target_ready", "0+0x60"),
    "TargetSlow": ("timeout", "0+20x60"),
    "PodsUnschedulable": ("unschedulable", "1+0x60"),
    "PlacementErrors": ('"error"', "0+50x60"),
    "SourceDisconnected": ("source_links", "0+0x60"),
    "ReservationsExpire": ("expired", "0+1x60"),
}


def promtool(*arguments, stdin=None):
    if not shutil.which("promtool"):
        pytest.skip("needs promtool on PATH; conda-forge has none, and Debian's prometheus does")
    command = ["promtool", *arguments]
    result = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("side", SIDES)
def test_each_alert_fires_for_its_fault_alone(side, tmp_path):
    def case(alert, word="no series", values=""):
        series = [
            {"series": name.replace("SIDE", side), "values": values if word in name else usual}
            for name, usual in HEALTHY.items()
        ]
        firing = [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else []
        query = 'count by (alertname) (ALERTS{alertstate="firing"})'
        check = {"expr": query, "eval_time": "50m", "exp_samples": firing}
        return {"interval": "1m", "input_series": series, "promql_expr_test": [check]}

    cases = [case(None)]
    for rule in alert_rules(side):
        (fault,) = (fault for end, fault in FAULTS.items() if rule["alert"].endswith(end))
        cases.append(case(rule["alert"], *fault))
    file = tmp_path / "cases.json"
    file.write_text(json.dumps({"rule_files": [str(alerts_file(side))], "tests": cases}))
    promtool("check", "rules", alerts_file(side))
    promtool("test", "rules", file)


@pytest.mark.parametrize("side", SIDES)
def test_the_chart_ships_both_only_if_asked(running_sandbox, side):
    def render(*options):
        command = [running_sandbox.folder.programs / "helm", "template", CHARTS / f"berth-{side}"]
        text = subprocess.check_output([*command, "--set=clusterName=x", *options], text=True)
        return {(o["kind"], o["metadata"]["name"]): o for o in YAML(typ="safe").load_all(text) if o}

    asked = render("--set=prometheusRule.enabled=true,dashboard.enabled=true")
    rules, dashboard = ("PrometheusRule", f"berth-{side}"), ("ConfigMap", f"berth-{side}-dashboard")
    assert asked.keys() - render().keys() == {rules, dashboard}
    assert asked[rules]["spec"]["groups"][0]["rules"] == alert_rules(side)
    assert asked[dashboard]["metadata"]["labels"]["grafana_dashboard"] == "1"
    assert json.loads(asked[dashboard]["data"][f"berth-{side}.json"])["panels"]


@pytest.mark.parametrize("process", SIDES.values())
def test_metrics_follow_the_conventions(running_sandbox, process):
    served = fetch(http_address(running_sandbox, process), "/metrics").text
    promtool("check", "metrics", stdin=served)


def test_prometheus_loads_the_rules_and_fills_every_panel(sandbox, tmp_path):
    programs, jobs = asyncio.run(ensure_programs(print, "prometheus")), []
    for side, process in SIDES.items():
        served = http_address(sandbox, process)
        jobs.append({"job_name": side, "static_configs": [{"targets": [served]}]})
    config, address = tmp_path / "prometheus.json", f"127.0.0.1:{free_port()}"
    settings = {"global": {"scrape_interval": "1s"}, "scrape_configs": jobs}
    config.write_text(json.dumps(settings | {"rule_files": [str(alerts_file(s)) for s in SIDES]}))
    sandbox.source.create(pod_json())
    flags = [f"--config.file={config}", f"--web.listen-address={address}"]

    def has_data(query):
        try:
            answer = fetch(address, "/api/v1/query", query=query)
        except requests.ConnectionError:
            return False
        return (answer.ok and answer.json()["data"]["result"]) or print(query, answer.text)

    with subprocess.Popen([programs / "prometheus", *flags], cwd=tmp_path) as prometheus:
        try:
            for side in SIDES:
                for query in dashboard_queries(side):
                    filled = query.replace("$job", side).replace("$__rate_interval", "1m")
                    eventually(lambda filled=filled: has_data(filled))
            groups = fetch(address, "/api/v1/rules").json()["data"]["groups"]
            assert {g["name"]: len(g["rules"]) for g in groups} == {
                f"berth-{side}": len(alert_rules(side)) for side in SIDES
            }
        finally:
            prometheus.kill()
