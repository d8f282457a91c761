import json
import re
from pathlib import Path

import pytest

from berth.errors import UserError
from berthctl.bench.audit import Audit, audit
from berthctl.bench.trace import read_trace
from berthctl.bench.workloads import BenchNode, BenchPod, Size, Workload
from tests.support.sandbox import berthctl

NODES = "sn,cpu_milli,memory_mib,gpu,model\na,4000,4096,2,T4\nb,4000,4096,0,\n"
PODS = (
    "name,cpu_milli,memory_mib,num_gpu,gpu_spec,qos\np,1000,1024,2,T4|V100,LS\nq,3500,1024,0,,BE\n"
)
LOAD = Workload(
    [BenchNode("a", Size(4000, 4096, 2), "T4"), BenchNode("b", Size(4000, 4096))],
    [BenchPod("p", Size(1000, 1024, 2), ("T4", "V100")), BenchPod("q", Size(3500, 1024))],
)
TRACE = Path(__file__).parents[3] / "shared" / "data" / "alibaba-gpu-2023"


def trace(folder, pods=PODS):
    (folder / "nodes.csv").write_text(NODES)
    (folder / "pods.csv").write_bytes(pods.encode())
    return folder


AS_SAVED = {
    "clean": PODS,
    "CRLF and BOM": "\ufeff" + PODS.replace("\n", "\r\n"),
    "semicolons": PODS.replace(",", ";"),
    "spaces": PODS.replace(",", " , "),
    "title and empty rows": "Pods\n\n" + PODS.replace("\n", "\n,,\n"),
    "header in capitals": PODS.replace("cpu_milli", "CPU Milli"),
}


@pytest.mark.parametrize("name", AS_SAVED)
def test_trace_as_people_save_it(tmp_path, name):
    assert read_trace(trace(tmp_path, AS_SAVED[name])) == LOAD


BAD = {
    "line 3: cpu_milli: '3.500' is not a plain whole number": PODS.replace("3500", "3.500"),
    "line 3: has 7 cells under 6 columns": PODS.replace("3500", "3,500"),
    "line 3: name: p is given twice": PODS.replace("\nq", "\np"),
    "no header line names each of": PODS.replace("num_gpu", "gpus"),
    "line 4: name: this looks like a row of totals": PODS + "Total,4500,2048,2,,\n",
    "has no rows": PODS.splitlines()[0],
}


@pytest.mark.parametrize("expected", BAD)
def test_bad_trace(tmp_path, expected):
    with pytest.raises(UserError, match=re.escape(f"pods.csv: {expected}")):
        read_trace(trace(tmp_path, BAD[expected]))


@pytest.mark.skipif(not TRACE.is_dir(), reason="the Alibaba trace is not beside this checkout")
def test_the_real_trace_is_read_whole():
    load = read_trace(TRACE)
    assert (len(load.nodes), len(load.pods), sum(n.size.gpus for n in load.nodes)) == (
        1523,
        8152,
        6212,
    )


@pytest.mark.parametrize(
    ("placements", "expected"),
    [
        ({"p": ["a"], "q": ["b"]}, Audit(2, 0, 0, 0, 0)),
        ({"p": ["a"], "q": ["a"]}, Audit(2, 1, 0, 0, 0)),
        ({"q": ["a", "b"]}, Audit(0, 0, 1, 0, 0)),
        ({"p": ["b"], "q": ["a"]}, Audit(2, 1, 0, 1, 0)),
        ({"p": ["a"]}, Audit(2, 0, 0, 0, 1)),
    ],
)
def test_audit_finds_each_fault(placements, expected):
    homes = {pod: [("cluster", node) for node in nodes] for pod, nodes in placements.items()}
    assert audit(LOAD, homes, []) == expected


@pytest.mark.parametrize(
    ("rule", "nodes", "devices", "broken"),
    [
        ("spread", "aab", [], 0),
        ("spread", "aaa", [], 1),
        ("anti-affinity", "ab", [], 0),
        ("anti-affinity", "aab", [], 1),
        ("dra", "aab", ["x", "x", "y"], 1),
    ],
)
def test_audit_finds_broken_rules(rule, nodes, devices, broken):
    pods = [BenchPod(f"p{number}", Size(1, 1), app="app") for number in range(3)]
    load = Workload([BenchNode(name, Size(9, 9), zone=name) for name in "ab"], pods, rule)
    homes = {pod.name: [("cluster", node)] for pod, node in zip(pods, nodes, strict=False)}
    assert audit(load, homes, devices) == Audit(0, 0, 0, broken, 0)


def test_bench_replays_a_trace_through_both_schedulers(tmp_path):
    folder = trace(tmp_path, PODS + "huge,9000,1,0,,LS\n")
    report = json.loads(
        berthctl("bench", "--trace", folder, "--only=berth", "--only=lifted", "--json").stdout
    )
    berth, lifted = report["results"]
    assert (berth["placed"], berth["losing_writes"], berth["audit"]["gpus_allocated"]) == (2, 0, 2)
    assert lifted["placed"] == 2
    assert berth["processes"]["proxy"]["peak_mib"] > 0
    assert 0 < berth["idle_p50_ms"] <= berth["idle_p99_ms"]


@pytest.mark.slow
def test_bench_compares_two_targets_with_many():
    report = json.loads(berthctl("bench", "--targets=12", "--pods=240", "--json").stdout)
    ((few, many),) = report["results"]
    assert [(each["targets"], each["placed"]) for each in (few, many)] == [(2, 240), (12, 240)]
    assert many["fewest"] > 0
    assert report["proxy_cpu_ratio"] == many["proxy_cpu_ms_per_pod"] / few["proxy_cpu_ms_per_pod"]


@pytest.mark.slow
def test_bench_times_a_start_on_a_full_cluster():
    report = json.loads(
        berthctl("bench", "--cold-start", "--nodes=6", "--pods=501", "--json").stdout
    )
    (own,), (other,) = report["starts"]["berth"], report["starts"]["lifted"]
    assert min(*own.values(), *other.values()) > 0


@pytest.mark.slow
def test_bench_splits_the_load_over_two_proxies_and_follows_it_to_its_end():
    output = berthctl("bench", "--only=split", "--whole-life", "--pods=400", "--json").stdout
    (result,) = json.loads(output)["results"]
    assert result["placed"] == 400
    assert min(result["seconds_to_run"], result["seconds_to_delete"]) > 0

    assert {"proxy", "proxy-share-second"} <= result["processes"].keys()
