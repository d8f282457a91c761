from pathlib import Path

import pytest
import requests

from berth.api import names
from berth.errors import UserError
from berthctl.sandbox.containers import expand, localize
from berthctl.sandbox.programs import parse_versions
from candidate import settings as candidate
from proxy import settings as proxy
from tests.support.helm import CHARTS, ROOT, helm, rendered, rendered_text

EVERYTHING = ("serviceMonitor.enabled=true", "networkPolicy.enabled=true", "uninstall.hook=always")
each_chart = pytest.mark.parametrize("chart", CHARTS)


def template_of(objects, chart):
    return objects["Deployment", chart]["spec"]["template"]


@each_chart
def test_lint(chart):
    helm("lint", "--strict", chart, "--set=clusterName=here," + ",".join(EVERYTHING))


def test_shared_templates_are_the_same():
    texts = {(ROOT / "charts" / chart / "templates/_daemon.tpl").read_text() for chart in CHARTS}
    assert len(texts) == 1, "run make generate"


def test_both_fit_in_one_namespace():
    first, second = (rendered(chart, *EVERYTHING) for chart in CHARTS)
    assert not first.keys() & second.keys()


@each_chart
def test_a_render_has_nothing_fresh_and_nothing_that_apply_would_run(chart):
    assert rendered_text(chart) == rendered_text.__wrapped__(chart)
    assert not {"Secret", "Job"} & {kind for kind, _ in rendered(chart)}


@each_chart
def test_selectors_and_port_names_meet_the_daemon_and_not_its_hook(chart):
    objects = rendered(chart, *EVERYTHING)
    pod, hook = (
        template_of(objects, chart),
        objects["Job", f"{chart}-uninstall"]["spec"]["template"],
    )
    ports = {port["name"] for port in pod["spec"]["containers"][0]["ports"]}
    services = [each for (kind, _), each in objects.items() if kind == "Service"]
    policy = objects["NetworkPolicy", chart]["spec"]
    selectors = [service["spec"]["selector"] for service in services]
    selectors += [objects["PodDisruptionBudget", chart]["spec"]["selector"]["matchLabels"]]
    for selector in [*selectors, policy["podSelector"]["matchLabels"]]:
        assert selector.items() <= pod["metadata"]["labels"].items()
        assert not selector.items() <= hook["metadata"]["labels"].items()
    served = {port["targetPort"] for s in services for port in s["spec"]["ports"]}
    # API servers reach that one at the leading pod's own address.
    assert served == ports - {"kubelet"}
    assert {port["port"] for rule in policy["ingress"] for port in rule["ports"]} >= ports
    wanted = objects["ServiceMonitor", chart]["spec"]["selector"]["matchLabels"].items()
    scraped = [s["metadata"] for s in services if wanted <= s["metadata"].get("labels", {}).items()]
    assert [each["name"] for each in scraped] == [f"{chart}-metrics"]


@pytest.mark.parametrize(
    ("chart", "daemon", "value", "waits"),
    [
        ("berth-proxy", proxy, "Proxy.filterWaitDurationSeconds", "filter_waits"),
        ("berth-candidate", candidate, "Candidate.preBindWaitDurationSeconds", "pre_bind_waits"),
    ],
)
def test_plugin_args_reach_the_daemon_and_replace_its_pods(tmp_path, chart, daemon, value, waits):
    objects = rendered(chart, f"pluginArgs.{value}=7", r"podAnnotations.berth\.dev/elect=yes")
    config = tmp_path / "config.yaml"
    config.write_text(objects["ConfigMap", chart]["data"]["config.yaml"])
    settings = daemon.load_settings("here", "berth-system", config, {})
    assert {name: wait.seconds for name, wait in getattr(settings, waits).items()} == {chart: 7}
    before, after = (template_of(o, chart)["metadata"] for o in (rendered(chart), objects))
    assert before != after
    assert after["annotations"][names.ELECT] == "false"


def test_no_selector_mixes_a_share_with_the_main_proxy():
    objects = rendered("berth-proxy", "shares.x.namespaces={b,a}")
    pods = {name: template_of(objects, name) for name in ("berth-proxy", "berth-proxy-share-x")}
    main, share = (pod["spec"]["containers"][0]["args"] for pod in pods.values())
    assert (main[0], share[:2]) == ("--except-namespaces=a,b", ["--share=x", "--namespaces=a,b"])
    for (_, name), each in objects.items():
        if selector := each.get("spec", {}).get("selector"):
            wanted = selector.get("matchLabels", selector).items()
            met = ["share" in n for n in pods if wanted <= pods[n]["metadata"]["labels"].items()]
            assert met == ["share" in name], name


MISTAKES = {
    "clusterName=": "set clusterName",
    "clusterName=a,shares.x.namespaces={a},shares.y.namespaces={a,b}": "a is in both x and y",
    "clusterName=East": "clusterName",
    "clusterName=a,replica=3": "replica",
    "clusterName=a,image.repository=example.com/berth:1": "repository",
    "clusterName=a,extraEnv[0].name=A,extraEnv[0].value=5": "extraEnv",
    "clusterName=a,pluginArgs.Proxy.a=1,config.profiles[0].schedulerName=b": "cannot be combined",
}


@pytest.mark.parametrize("values", MISTAKES)
def test_bad_values_are_named(values):
    result = helm("template", "x", "berth-proxy", f"--set={values}", check=False)
    assert (result.returncode, MISTAKES[values] in result.stderr) == (1, True), result.stderr


@each_chart
def test_pods_are_restricted(sandbox, chart):
    cluster = sandbox.source
    level = {"pod-security.kubernetes.io/enforce": "restricted"}
    cluster.patch(f"/api/v1/namespaces/{cluster.namespace}", {"metadata": {"labels": level}})
    objects = rendered(chart, *EVERYTHING)
    for key in (("Deployment", chart), ("Job", f"{chart}-uninstall")):
        spec = objects[key]["spec"]["template"]["spec"] | {"serviceAccountName": "default"}
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "own"}, "spec": spec}
        cluster.call("POST", "pods", pod, dryRun="All", fieldValidation="Strict")


def test_probes_answer_and_the_charts_take_no_room(sandbox):
    for name, chart in zip(("proxy", "candidate-1"), CHARTS, strict=True):
        container = template_of(rendered(chart), chart)["spec"]["containers"][0]
        for kind in ("startup", "liveness", "readiness"):
            probe = container[f"{kind}Probe"]["httpGet"]
            url = f"http://{sandbox.folder.listens(name)[probe['port']]}{probe['path']}"
            assert requests.get(url, timeout=10, proxies={"http": ""}).status_code == 200
    for cluster in sandbox.clusters:
        assert cluster.get("/api/v1/namespaces/berth-system/pods")["items"] == []


WORDS = {
    "--listen=[::]:7443": "--listen=127.0.0.1:1",
    "--http-listen=:7443": "--http-listen=127.0.0.1:1",
    "--config=/etc/a/b": "--config=/root/etc/a/b",
    "/etc/a": "/root/etc/a",
    "--config=/etc/ab": "--config=/etc/ab",
    "--verbose": "--verbose",
}


@pytest.mark.parametrize("word", WORDS)
def test_only_mounted_paths_and_addresses_change(word):
    assert localize(word, Path("/root"), ["/etc/a"], {7443: "127.0.0.1:1"}) == WORDS[word]


@pytest.mark.parametrize("word", ["--listen=:7444", "--listen=localhost:7443", "--listen"])
def test_an_address_that_would_not_work_in_a_pod_is_refused(word):
    with pytest.raises(UserError, match=word):
        localize(word, Path("/root"), [], {7443: "127.0.0.1:1"})


def test_variables_expand_as_in_a_pod():
    assert expand("$(A)-$$(A)-$(B)", {"A": "a"}) == "a-$(A)-$(B)"


def test_versions():
    assert parse_versions(" V1.34 , 1.30.3", 3) == ["1.34.3", "1.30.3", "1.30.3"]
    for text, cause in {"1.3": "not one of", "": "not one of", "1.30,1.30": "2 versions"}.items():
        with pytest.raises(UserError, match=cause):
            parse_versions(text, 1)
