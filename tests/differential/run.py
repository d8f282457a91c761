"""The candidate against the real kube-scheduler: `python -m tests.differential.run CASES [SEED]`.

Each world is a fresh cluster. Each pod is first offered to the candidate, then created for
kube-scheduler, whose log gives every feasible node and its score. A pod that it places stays, so
later cases meet a fuller cluster.
"""

import asyncio
import json
import re
import sys
from collections import Counter
from dataclasses import dataclass, field

import msgspec

from berth.framework.listers import Change
from berth.framework.plugin import Cycle
from berth.framework.verdicts import Refusal
from berth.kube.calls import Request, create_pod, patch
from berth.kube.dispatcher import Dispatcher
from berth.kube.objects import Meta, Object, Pod, find_condition
from berth.link.v1 import link_pb2 as wire
from berth.link.version import PROTOCOL_VERSION
from berth.runtime.loop_clock import LoopClock
from berth.settings.config import CONFIG_VERSION
from berthctl import terminal
from berthctl.objects import collection_of, create_all
from berthctl.sandbox.bring_up import Plan, admin_clients, temporary
from candidate.core.scheduler import CandidateScheduler
from candidate.daemon import cluster_watches
from candidate.settings import load_settings
from tests.differential.worlds import World

CASES_PER_WORLD = 200
FINAL_SCORE = re.compile(r'final score for pod".* pod="\w+/([\w-]+)" node="(\w+)" score=(\d+)')


@dataclass
class Tally:
    cases: int = 0
    placed: int = 0
    among_top: int = 0
    # How often each plugin ruled out a node, and told feasible nodes apart.
    vetoed: Counter = field(default_factory=Counter)
    scored: Counter = field(default_factory=Counter)
    disagreements: list = field(default_factory=list)
    misses: list = field(default_factory=list)


async def compare(cases, first_seed, progress=lambda text: None):
    tally = Tally()
    for seed, done in enumerate(range(0, cases, CASES_PER_WORLD), first_seed):
        await _compare_world(seed, min(CASES_PER_WORLD, cases - done), tally)
        progress(f"{tally.cases} cases, {len(tally.disagreements)} disagreements")
    return tally


async def _compare_world(seed, cases, tally):
    world = World(seed)
    profile = {"pluginConfig": world.plugin_config()}
    plan = Plan({"source": []}, berth=False, controllers=False)
    async with (
        temporary(plan, lambda text: None) as (folder, clusters),
        admin_clients(folder, ["source"]) as clients,
        asyncio.TaskGroup() as tasks,
    ):
        client = clients["source"]
        clusters["source"].start_controller_manager("resource-claim-controller")
        await _populate(client, world)
        clusters["source"].start_scheduler(
            rate_limited=False, profile=profile, vmodule="schedule_one=10"
        )
        config = folder.path / "candidate.yaml"
        document = {
            "apiVersion": CONFIG_VERSION,
            "kind": "KubeSchedulerConfiguration",
            "profiles": [profile],
        }
        config.write_text(json.dumps(document))
        rig = _Rig(client, config, folder.log("scheduler-source"))
        running = [tasks.create_task(part.run()) for part in (rig.api, *rig.watches)]
        for watch in rig.watches:
            await watch.synced.wait()
        for number in range(cases):
            async with asyncio.timeout(60):
                await rig.compare(world.pod(f"case-{number}"), f"seed {seed}, case {number}", tally)
        for task in running:
            task.cancel()


async def _populate(client, world):
    for wave in world.objects():
        await create_all(client, wave)
    for number in range(2 * len(world.node_names)):
        pod, status = world.resident(f"resident-{number}")
        await client.call(create_pod(pod))
        path = f"{collection_of(pod)}/{pod['metadata']['name']}"
        if status:
            await client.call(patch(f"{path}/status", {"status": status}))
        elif world.maybe(0.15):
            await client.call(Request("DELETE", path))


class _Rig:
    def __init__(self, client, config, log):
        self.client, self.api = client, Dispatcher(client)
        settings = load_settings("here", "berth-system", config, {})
        self.core = core = CandidateScheduler(settings, LoopClock(), self.api, "cluster", "process")
        core.anchor.update(Object(Meta(uid="anchor")))
        core.grants.update(Object(Meta("source", uid="source"), {"namespaces": ["*"]}))
        self.messages, self.pods = asyncio.Queue(), asyncio.Queue()
        hello = wire.Hello(protocol_version=PROTOCOL_VERSION, cluster_uid="c", target="t")
        self.session = core.open("source", hello, self.messages.put_nowait, print)
        take_in = core.ledger.pod_changed
        core.ledger.pod_changed = lambda pod: (take_in(pod), self.pods.put_nowait(pod))
        self.watches = cluster_watches(client, core)
        self.log, self.log_read = log, 0

    async def compare(self, manifest, title, tally):
        feasible = await self._feasible(manifest, tally)
        answer = await self._offer(manifest)
        oracle, says = await self._ask_oracle(manifest)
        node = answer.reservation.node
        tally.cases += 1
        if feasible != oracle.keys() or node not in (oracle or {""}) or answer.reservation.prospect:
            berth = f"{sorted(feasible)} {answer.refusal.reason}{answer.reservation.handover}"
            tally.disagreements.append(
                f"{title}: Berth {berth}; kube-scheduler {sorted(oracle)} {says}"
            )
        elif oracle:
            tally.placed += 1
            if oracle[node] == max(oracle.values()):
                tally.among_top += 1
            else:
                tally.misses.append(
                    f"{title}: {node} has {oracle[node]}, the best {max(oracle.values())}"
                )

    async def _feasible(self, manifest, tally):
        pod = msgspec.convert(await self.client.call(create_pod(manifest, dry_run=True)), Pod)
        ((profile, _),) = self.core.profiles.values()
        snapshot, template = self.core.snapshot, profile.prepare(pod)
        filtered = profile.filter(template, snapshot.present)
        if isinstance(filtered, Refusal):
            return set()
        for plugin, vetoes in filtered.vetoes:
            tally.vetoed[plugin.name] += any(
                (veto.rows & snapshot.present).any() for veto in vetoes
            )
        if filtered.feasible.any():
            for name, scores in profile.rank(Cycle("", template), filtered.feasible).raw.items():
                tally.scored[name] += (
                    not isinstance(scores, float) and len(set(scores[filtered.feasible])) > 1
                )
        return {snapshot.name_of(row) for row in filtered.feasible.nonzero()[0]}

    async def _offer(self, manifest):
        meta = manifest["metadata"]
        attempt = wire.Attempt(pod_uid=meta["name"], number=1)
        offer = wire.Offer(
            attempt=attempt,
            namespace=meta["namespace"],
            pod_name=meta["name"],
            template=json.dumps(manifest).encode(),
        )
        self.core.receive(self.session, wire.ProxyMessage(offer=offer))
        while not (message := await self.messages.get()).HasField("answer"):
            pass
        self.core.receive(self.session, wire.ProxyMessage(release=attempt))
        return message.answer

    async def _ask_oracle(self, manifest):
        """The score of each feasible node, and the reason if there is none."""
        name, namespace = manifest["metadata"]["name"], manifest["metadata"]["namespace"]
        await self.client.call(create_pod(manifest))
        while True:
            pod = await self.pods.get()
            verdict = find_condition(pod.status.conditions, "PodScheduled")
            if pod.metadata.name == name and verdict:
                break
        if not pod.spec.node_name:
            await self.client.call(Request("DELETE", f"{collection_of(manifest)}/{name}"))
            return {}, verdict["message"]

        def allocated():
            claims = self.core.snapshot.objects.all(Change.RESOURCE_CLAIM, namespace)
            return sum(
                c.metadata.name.startswith(f"{name}-") and "allocation" in c.status for c in claims
            )

        for _ in range(1000):
            if allocated() == len(pod.spec.resource_claims):
                break
            await asyncio.sleep(0.005)
        with self.log.open() as log:
            log.seek(self.log_read)
            scores = {node: int(n) for of, node, n in FINAL_SCORE.findall(log.read()) if of == name}
            self.log_read = log.tell()
        # With one feasible node nothing is scored.
        return scores or {pod.spec.node_name: 0}, ""


if __name__ == "__main__":
    seed = int(sys.argv[2]) if sys.argv[2:] else 1000
    result = terminal.run(compare(int(sys.argv[1]), seed, terminal.progress_printer()))
    print(*result.disagreements, *result.misses, sep="\n")
    print(f"Cases where each filter ruled out a node: {dict(result.vetoed)}")
    print(f"Cases where each score told nodes apart: {dict(result.scored)}")
    print(
        f"{result.cases} cases, {result.placed} placed, {len(result.disagreements)} disagreements."
    )
    print(f"Berth's node was among the top scorers in {result.among_top} of {result.placed}.")
    sys.exit(bool(result.disagreements))
