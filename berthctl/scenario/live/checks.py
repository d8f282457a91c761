"""What can be told of a live run before anything is made."""

from collections.abc import Iterator
from contextlib import suppress

import msgspec

from berth.api.names import DEFAULT_SCHEDULER, PROXY_SCHEDULER
from berth.api.scenarios.spec import SOURCE_CLUSTER, ScenarioSpec
from berthctl.scenario.live.marks import pod_of
from berthctl.scenario.live.objects import not_ours
from berthctl.scenario.plan import actions, clusters_for, mistake, plan
from proxy.webhook.election import NewPod, elect


def check_live(spec: ScenarioSpec) -> None:
    made: set[tuple[str, str]] = set()
    for operation in (operation for step in plan(spec) for operation in step.operations):
        if operation.link_operation:
            cause = "a real link carries other pods too, so only `berthctl simulate` changes one"
            raise mistake(operation, f"linkOperation: {cause}")
        if create := operation.create_operation:
            kinds = {create.object["kind"], *(["Pod"] if pod_of(create.object) else [])}
            made.update((cluster, kind) for cluster in clusters_for(operation) for kind in kinds)
            continue
        for action in actions(operation):
            if (action.cluster, action.kind) not in made:
                raise mistake(operation, f"{operation.verb}Operation: {not_ours(action)}")


def schedulers_of(spec: ScenarioSpec) -> Iterator[tuple[str, str]]:
    """Those that the source's pods ask for, but for the default, each with the pod's namespace."""
    for operation in spec.operations:
        create = operation.create_operation
        if not create or operation.cluster != SOURCE_CLUSTER or not (pod := pod_of(create.object)):
            continue
        namespace = create.object["metadata"].get("namespace") or "default"
        # The API server will say what is wrong with one that cannot be read.
        with suppress(msgspec.ValidationError):
            new = msgspec.convert({"metadata": {}, "spec": {}} | pod, NewPod)
            if elect(new, [PROXY_SCHEDULER]).patch:
                yield PROXY_SCHEDULER, namespace
            elif new.spec.scheduler_name != DEFAULT_SCHEDULER:
                yield new.spec.scheduler_name, namespace
