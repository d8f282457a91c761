"""`berthctl explain`: reads the record that the proxy left on the pod."""

import re
from contextlib import suppress

import msgspec

from berth.api import kinds, names
from berth.api.decision import Decision, Verdict, read_decision
from berth.api.wishes import Wishes, gang_wish, label_remarks, read_wishes
from berth.errors import UserError
from berth.kube.calls import resource_path
from berth.kube.client import ApiError
from berth.kube.objects import Object, PodStatus, find_condition
from berth.observability.logs import printable
from berthctl.access.cluster import Cluster
from berthctl.inspection import reading
from berthctl.inspection.text import fields, paragraphs, table
from berthctl.overlap import together
from proxy.core.lifecycle.steps import TARGET_LOST
from proxy.core.pods.source import SourcePod
from proxy.core.targets.fleet import Fleet

_POD = re.compile(r"(?:(?:po|pods?)[/ ])?([a-z0-9][-a-z0-9.]{0,252})")


class Explanation(msgspec.Struct, rename="camel"):
    pod: str
    uid: str
    profile: str
    phase: str
    # TARGET/NODE, once it has a node.
    placed_on: str
    # The pod's condition PodScheduled, while that is false.
    message: str
    decision: Decision | None
    notes: list[str]
    policy_snapshot: str = ""
    # Why it has failed, or is placed and not Ready.
    problems: list[str] = []
    gang: str = ""


async def read_explanation(cluster: Cluster, namespace: str | None, given: str) -> Explanation:
    namespace = reading.checked_namespace(namespace or cluster.namespace)
    if not (named := _POD.fullmatch(given.strip().lower())):
        raise UserError(f"{given[:80]!r} is not a pod's name; give NAME or pod/NAME, and -n")
    title = f"pod {namespace}/{named[1]}"
    if not (found := await cluster.find(resource_path("pods", namespace, named[1]))):
        raise UserError(printable(f"context {cluster.context}: no {title}"))
    pod = SourcePod.parse(msgspec.json.encode(found))
    if cause := why_not_berths(pod):
        raise UserError(printable(f"{title} {cause}"))
    explanation = explanation_of(pod)
    if found["spec"].get("schedulingGates"):
        explanation.notes = ["It has scheduling gates, so it is not offered yet."]
    elif explanation.decision and not pod.placed:
        changes = await together(_changed_wait(cluster, v) for v in explanation.decision.verdicts)
        explanation.notes += filter(None, changes)
    return explanation


def why_not_berths(pod: SourcePod) -> str:
    meta, scheduler = pod.metadata, pod.view.spec.scheduler_name
    if names.LINK in meta.annotations and scheduler != names.PROXY_SCHEDULER:
        name, source = meta.annotations.get(names.SOURCE_NAME), meta.labels.get(names.SOURCE)
        return f"is a delegate; explain its pod {name} in the context of the source {source}"
    if scheduler != names.DEFAULT_SCHEDULER:
        return ""
    if any(key.lower().endswith("/elect") for key in (*meta.annotations, *meta.labels)):
        return (
            f"was not elected: its namespace needs the label {names.ENABLED}=true, and the webhook "
            "must run, when a pod is created"
        )
    return f"is not Berth's: it has neither {names.ELECT} nor a schedulerName of the proxy's"


def explanation_of(pod: SourcePod) -> Explanation:
    meta, spec, status = pod.metadata, pod.view.spec, pod.view.status
    scheduled = find_condition(status.conditions, "PodScheduled")
    message = scheduled.get("message", "") if scheduled.get("status") == "False" else ""
    decision, notes = read_decision(meta), []
    if decision and decision.omitted:
        notes.append(f"{decision.omitted} more targets are left out.")
    if not decision and (spec.node_name or message):
        notes.append("It has no record of a decision: an earlier proxy or someone else handled it.")
    elif not decision:
        notes.append(
            f"No proxy has tried it yet. If this lasts, check that one has the profile "
            f"{spec.scheduler_name}, and run berthctl doctor."
        )
    placed_on = meta.annotations.get(names.PLACED_ON, "") if pod.placed else ""
    title, profile = reading.key_of(meta), spec.scheduler_name
    snapshot = meta.annotations.get(names.POLICY_SNAPSHOT, "") if placed_on else ""
    problems = _problems(status) if pod.placed or pod.finished else []
    if find_condition(status.conditions, "Ready").get("reason") == TARGET_LOST and not pod.finished:
        notes.append("For the outage and its failover, run berthctl status; for its fix, doctor.")
    gang = gang_wish(meta.annotations)
    notes += (f"Note: {remark}." for remark in label_remarks(meta.labels))
    # While it waits, its message says so.
    if decision and not message and (unknown := _unknown_preferred(pod, decision)):
        notes.append(f"Note: {names.PREFER}: no Target or ClusterTarget was named {unknown}.")
    return Explanation(
        title,
        meta.uid,
        profile,
        status.phase,
        placed_on,
        message,
        decision,
        notes,
        snapshot,
        problems,
        f"{gang.name}, whose {gang.size or 'other'} members go to one target" if gang else "",
    )


def _unknown_preferred(pod: SourcePod, decision: Decision) -> str:
    """Only a record of all targets can tell."""
    wishes = read_wishes(pod.metadata.annotations)
    if not isinstance(wishes, Wishes) or decision.omitted or not decision.verdicts:
        return ""
    known = {verdict.target.rpartition("/")[2] for verdict in decision.verdicts}
    return ", ".join(name for name in wishes.prefer if name not in known)


def _problems(status: PodStatus) -> list[str]:
    """In the pod's own words: the whole, its conditions, and then each container."""
    if status.phase == "Succeeded":
        return []

    def said(subject: str, *words: object) -> str:
        return ": ".join(map(str, filter(None, (subject, *words))))

    problems = [said(status.reason, status.message)]
    disrupted = find_condition(status.conditions, "DisruptionTarget")
    if disrupted.get("status") == "True" and disrupted.get("message") != status.message:
        problems.append(said("disrupted", disrupted.get("reason"), disrupted.get("message")))
    ready = find_condition(status.conditions, "Ready")
    if ready.get("status", "True") != "True" and not status.finished:
        problems.append(said("not Ready", ready.get("reason"), ready.get("message")))
    for container in (*status.init_container_statuses, *status.container_statuses):
        subject = f"container {container.name}"
        if waiting := container.state.get("waiting"):
            problems.append(said(f"{subject} waits", waiting.get("reason"), waiting.get("message")))
        elif (ended := container.state.get("terminated", {})).get("exitCode"):
            subject += f" exited with {ended['exitCode']}"
            problems.append(said(subject, ended.get("reason"), ended.get("message")))
    return list(filter(None, problems))


async def _changed_wait(cluster: Cluster, verdict: Verdict) -> str:
    """The record is written only with a new reason, so a Target's edit may be missing from it."""
    namespace, _, name = verdict.target.rpartition("/")
    kind = kinds.TARGET if namespace else kinds.CLUSTER_TARGET
    with suppress(ApiError):
        found = await cluster.find(kind.path(namespace, name))
        if found and "annotation" not in verdict.filter_wait:
            now = Fleet().update(msgspec.convert(found, Object)).filter_wait
            if str(now) != verdict.filter_wait and (now or kind.name in verdict.filter_wait):
                return f"The filter wait for {name} is now {now or 'that of the proxy'}."
    return ""


def describe(explanation: Explanation) -> str:
    decision = explanation.decision or Decision("")
    # The message says it already.
    refusal = "" if decision.refusal[:100] in explanation.message else decision.refusal
    head = fields(
        [
            ("Pod", explanation.pod),
            ("UID", explanation.uid),
            ("Profile", explanation.profile),
            ("Gang", explanation.gang),
            ("Phase", explanation.phase),
            *(("Problem", problem) for problem in explanation.problems),
            ("Placed on", explanation.placed_on),
            ("Policy snapshot", explanation.policy_snapshot),
            ("Waits because", explanation.message),
            ("Refused", refusal),
        ]
    )
    tables = [_verdicts(decision), _plugins(decision), _waits(decision)]
    notes = "\n".join(map(printable, explanation.notes))
    return paragraphs(head, *(tables if decision.verdicts else ()), notes)


def _verdicts(decision: Decision) -> str:
    rows = [[v.target, v.outcome, v.node, v.score, v.reason] for v in decision.verdicts]
    return table(["TARGET", "VERDICT", "NODE", "SCORE", "REASON"], rows)


def _plugins(decision: Decision) -> str:
    verdicts = decision.verdicts
    rows: list[list[object]] = [
        [name, "Filter", *(v.vetoes.get(name, "passed") for v in verdicts)]
        for name in decision.filters
    ]
    rows += [[name, "Filter", *("skipped" for _ in verdicts)] for name in decision.skipped]
    rankers = dict.fromkeys(name for verdict in verdicts for name in verdict.ranks)
    rows += [[name, "Rank", *(v.ranks.get(name) for v in verdicts)] for name in rankers]
    # There are none unless several reservations had the best prospect.
    if scorers := list(dict.fromkeys(name for verdict in verdicts for name in verdict.points)):
        rows += [[name, "Score", *(v.points.get(name) for v in verdicts)] for name in scorers]
        totals = (round(sum(v.points.values()), 2) if v.points else None for v in verdicts)
        rows.append(["(total)", "Score", *totals])
    return table(["PLUGIN", "POINT", *(v.target for v in verdicts)], rows) if rows else ""


def _waits(decision: Decision) -> str:
    rows = [
        [v.target, v.filter_wait, v.pre_bind_wait or "unknown until it answers"]
        for v in decision.verdicts
    ]
    return table(["TARGET", "FILTER WAIT", "PRE-BIND WAIT"], rows)
