"""Follows PlacementPolicies live, and writes their status."""

import asyncio
import logging

from berth.api.policy import PLACEMENT_POLICY
from berth.api.shares import Share
from berth.kube.calls import patch
from berth.kube.client import Client
from berth.kube.objects import decode_object
from berth.kube.watch import Watch
from berth.runtime.leadership import Term
from berth.tasks import happens_within
from proxy.core.targets.policies import WRITE_SECONDS, Policies
from proxy.shares import scopes

log = logging.getLogger(__name__)

# Pods without a policy must not wait longer for a list that is refused.
_FIRST_LIST_SECONDS = 2.0
_PAUSE_SECONDS = 0.05
_RETRY_SECONDS = 10.0


async def follow_policies(term: Term, policies: Policies, share: Share) -> None:
    readers = decode_object, policies.update, policies.remove
    watches = [
        Watch(term.client, path, *readers, selectors=selectors, optional=True)
        for path, selectors in scopes(share, PLACEMENT_POLICY.path)
    ]
    for watch in watches:
        term.tasks.create_task(watch.run())
    term.tasks.create_task(_keep_statuses(term.client, policies))
    await asyncio.gather(*(happens_within(w.synced, _FIRST_LIST_SECONDS) for w in watches))


async def _keep_statuses(client: Client, policies: Policies) -> None:
    unsettled, last_fault = asyncio.Event(), ""
    policies.on_unsettled = unsettled.set
    while True:
        unsettled.clear()
        fault = ""
        for meta, status in policies.statuses_due():
            # With the version, a deposed leader cannot overwrite its successor's choice.
            body = {"metadata": {"resourceVersion": meta.resource_version}, "status": status}
            path = PLACEMENT_POLICY.path(meta.namespace, meta.name, "status")
            reply = await client.send(patch(path, body))
            if not reply.ok and reply.code not in (404, 409):
                fault = reply.message
            await asyncio.sleep(_PAUSE_SECONDS)
        if fault and fault != last_fault:
            log.warning("a policy's status was not written (`berthctl doctor` may help): %s", fault)
        last_fault = fault
        await asyncio.sleep(_RETRY_SECONDS if fault else _PAUSE_SECONDS)
        await happens_within(unsettled, WRITE_SECONDS)
