import re
from pathlib import Path

import pytest

from berth.errors import UserError
from berth.settings.durations import parse_duration
from berth.settings.waits import Wait, daemon_wait, filter_wait, pre_bind_wait
from candidate import settings as candidate
from proxy import settings as proxy

CONFIG = Path(__file__).parents[2] / "config"
HEAD = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"
ARGS = HEAD + "profiles:\n- pluginConfig:\n  - name: Proxy\n    args:\n      "

DURATIONS = {
    "30": 30,
    "30s": 30,
    "500ms": 0.5,
    "1m30s": 90,
    " 1M 30 S\r\n": 90,
    "1.5": 1.5,
    "24h": 86400,
}


@pytest.mark.parametrize("text", DURATIONS)
def test_duration(text):
    assert parse_duration(text) == DURATIONS[text]


@pytest.mark.parametrize(
    "text", ["", "soon", "-1", "0", "1m30", "25h", "1,5", "nan", "1e3", True, "1" * 999]
)
def test_not_a_duration(text):
    with pytest.raises(ValueError, match="is not"):
        parse_duration(text)


def test_precedence_of_the_waits():
    pod, cluster, daemon = Wait(9, "pod"), Wait(5, "cluster"), Wait(7, "daemon")
    assert daemon_wait({}, "X", None) == (30, "default")
    assert daemon_wait({"X": " "}, "X", 3) == (3, "plugin args")
    assert daemon_wait({"X": "4"}, "X", 3) == (4, "X")
    assert [filter_wait(*w, daemon) for w in [(pod, cluster), (None, cluster), (None, None)]] == [
        pod,
        cluster,
        daemon,
    ]
    assert pre_bind_wait(pod, cluster, daemon) == cluster
    assert pre_bind_wait(pod, None, daemon) == daemon
    assert pre_bind_wait(pod, Wait(60, "cluster"), daemon) == pod
    with pytest.raises(UserError, match="environment variable X: 'never' is not a duration"):
        daemon_wait({"X": "never"}, "X", 3)


def load(tmp_path, content):
    file = tmp_path / "config.yaml"
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return proxy.load_settings("here", "berth-system", file, {})


SEVEN = ARGS + "filterWaitDurationSeconds: 7\n"
AS_SAVED = {
    "clean": SEVEN,
    "CRLF and BOM": "\ufeff" + SEVEN.replace("\n", "\r\n"),
    "UTF-16": SEVEN.encode("utf-16"),
    "empty documents": f"---\n# note\n---\n{SEVEN}---\n",
    "lower-case plugin": SEVEN.replace("Proxy", "proxy"),
    "quoted, with a unit": SEVEN.replace("7", '" 7s"'),
    "kind of the args": SEVEN + "      kind: ProxyArgs\n",
    "empty section": SEVEN + "  plugins:\n",
    "kube-scheduler's own settings": SEVEN + "leaderElection: {leaderElect: true}\n",
    "the other daemon's profile": SEVEN
    + "- schedulerName: berth-candidate\n  pluginConfig: [{name: Candidate}]\n",
}


@pytest.mark.parametrize("name", AS_SAVED)
def test_file_as_people_save_it(tmp_path, name):
    assert load(tmp_path, AS_SAVED[name]).filter_waits == {"berth-proxy": (7, "plugin args")}


PLUGINS = HEAD + "profiles:\n- plugins:\n    "
BAD = {
    "empty": ("", "holds 0 documents"),
    "two documents": (f"{HEAD}---\n{HEAD}", "holds 2 documents"),
    "syntax": (HEAD + "profiles: [\n", "line 4"),
    "repeated key": (SEVEN + "      filterWaitDurationSeconds: 8\n", "line 8: found duplicate key"),
    "not a mapping": ("- 1\n", "the document: must be a mapping"),
    "wrong kind": (HEAD.replace("KubeS", "S"), "kind: must be 'KubeSchedulerConfiguration'"),
    "backoff above its limit": (
        HEAD + "podInitialBackoffSeconds: 20\n",
        "must be at least podInitial",
    ),
    "bad name": (
        HEAD + "profiles: [{schedulerName: A b}]\n",
        "schedulerName: 'A b' is not a valid name",
    ),
    "bad wait": (
        ARGS + "filterWaitDurationSeconds: -1\n",
        "profiles[0].pluginConfig[0].args.filterWaitDurationSeconds: '-1' is not a duration",
    ),
    "unknown arg": (
        ARGS + "filterWait: 1\n",
        "profiles[0].pluginConfig[0].args.filterWait: unknown field",
    ),
    "wrong kind of args": (ARGS + "kind: CandidateArgs\n", "args.kind: must be ProxyArgs"),
    "unknown plugin": (
        PLUGINS + "filter: {enabled: [{name: Nope}]}\n",
        "filter.enabled[0].name: berth-proxy has no plugin 'Nope'",
    ),
    "point that it lacks": (
        PLUGINS + "permit: {enabled: [{name: Proxy}]}\n",
        "Proxy has no permit point",
    ),
    "no binder": (
        PLUGINS + "bind: {disabled: [{name: '*'}]}\n",
        "plugins.bind: Proxy must stay enabled",
    ),
    "filter without its state": (
        PLUGINS + "preFilter: {disabled: [{name: '*'}]}\n",
        "TargetNames needs this point",
    ),
    "profile twice": (
        HEAD + "profiles: [{}, {}]\n",
        "profiles[1].schedulerName: berth-proxy is given twice",
    ),
    "too large": ("#" * (2**20 + 1), "larger than the limit"),
    "too deep": ("[" * 5000, "nested too deeply"),
    "not text": (b"\x80\x81", "not YAML"),
}


@pytest.mark.parametrize("name", BAD)
def test_bad_file_names_file_field_and_cause(tmp_path, name):
    content, expected = BAD[name]
    with pytest.raises(UserError, match=f"config.yaml: .*{re.escape(expected)}"):
        load(tmp_path, content)


def test_shipped_files_spell_out_the_defaults():
    def essence(settings):
        return [(plan.name, plan.plugins, plan.weights) for plan in settings.plans]

    for side, file, waits in (
        (proxy, "proxy", "filter_waits"),
        (candidate, "candidate", "pre_bind_waits"),
    ):
        shipped = side.load_settings("here", "ns", CONFIG / f"{file}.yaml", {})
        assert essence(shipped) == essence(side.load_settings("here", "ns", None, {}))
        assert getattr(shipped, waits) == {f"berth-{file}": (30, "plugin args")}
