"""Which delegate a tunnel may reach, and for how long."""

from berth.link.tunnel_terms import LOG, TunnelError
from berth.link.v1 import link_pb2 as wire
from candidate.core.delegates.ledger import Ledger
from candidate.core.delegates.manifest import Identity
from candidate.core.sources.grants import Grants
from candidate.core.sources.session import Sessions


class Access:
    def __init__(self, sessions: Sessions, ledger: Ledger, grants: Grants) -> None:
        self._sessions = sessions
        self._ledger = ledger
        self._grants = grants

    def admit(self, source: str, request: wire.TunnelRequest) -> Identity:
        """`source` is the authenticated name. Raises TunnelError.

        The main proxy opens the tunnels of every share.
        """
        for session in self._sessions:
            link = session.link
            if link.source == source and str(session.id) == request.session:
                if not (identity := self._ledger.existing(link, request.attempt)):
                    raise TunnelError(404, "the pod has no delegate there any more")
                self.check(identity, request.subresource)
                return identity
        raise TunnelError(503, "the link has just been replaced; try again")

    def check(self, identity: Identity, subresource: str) -> None:
        source, namespace = identity.link.source, identity.namespace
        if not (grant := self._grants.find(source, namespace)):
            raise TunnelError(403, self._grants.why_not(source, namespace))
        # The owner of a namespace cannot allow what the owner of the cluster forbids.
        for each in (grant, self._grants.cluster_wide(source) or grant):
            if not (each.allow_logs if subresource == LOG else each.allow_exec):
                title = f"Source {each.scope}/" if each.scope else "ClusterSource "
                field = "allowLogs" if subresource == LOG else "allowExec"
                raise TunnelError(403, f"its {title}{source} has {field}: false")
