"""Where a pod's persistent volumes let it run."""

from collections.abc import Iterator
from itertools import chain

from msgspec.structs import replace

from berth.framework.indexes import tally
from berth.framework.listers import Change, NodeLister, ObjectLister, Occupant, special_kind
from berth.framework.plugin import Handle, Plugin
from berth.framework.selection import node_selector, select_nodes
from berth.framework.verdicts import SKIP, Handover, Mask, Refusal, Skip, Veto
from berth.kube.objects import Json, NodeSelector, Object, Pod
from berth.settings.config import Section

# Volumes that kube-scheduler translates for their CSI drivers before it judges them.
MIGRATED_DRIVERS = {
    "awsElasticBlockStore": "ebs.csi.aws.com",
    "azureDisk": "disk.csi.azure.com",
    "azureFile": "file.csi.azure.com",
    "cinder": "cinder.csi.openstack.org",
    "gcePersistentDisk": "pd.csi.storage.gke.io",
    "portworxVolume": "pxd.portworx.com",
    "vsphereVolume": "csi.vsphere.vmware.com",
}
STORAGE_CHANGES = frozenset({Change.VOLUME_CLAIM, Change.VOLUME, Change.STORAGE_CLASS})
# Each with the label that stands in for it on a node.
_ZONE_LABELS = {
    f"{prefix}/{scope}": f"topology.kubernetes.io/{scope}"
    for prefix in ("topology.kubernetes.io", "failure-domain.beta.kubernetes.io")
    for scope in ("zone", "region")
}

Claims = tuple[str, ...]


def claim_names(volumes: tuple[Json, ...]) -> Claims:
    names = (
        v["persistentVolumeClaim"]["claimName"] for v in volumes if "persistentVolumeClaim" in v
    )
    return tuple(dict.fromkeys(names))


def volume_of(objects: ObjectLister, claim: Object | None) -> Object | None:
    return objects.get(Change.VOLUME, claim.spec.get("volumeName", "")) if claim else None


def class_of(objects: ObjectLister, claim: Object) -> Object | None:
    old_style = claim.metadata.annotations.get("volume.beta.kubernetes.io/storage-class")
    return objects.get(Change.STORAGE_CLASS, old_style or claim.spec.get("storageClassName", ""))


class ClaimPlugin(Plugin[NodeLister]):
    """A filter that has nothing to say about pods without claims."""

    wakes_on = STORAGE_CHANGES

    def pre_filter(self, pod: Pod) -> Claims | Skip:
        return claim_names(pod.spec.volumes) or SKIP

    def claims(self, pod: Pod, names: Claims) -> Iterator[Object]:
        objects, namespace = self.snapshot.objects, pod.metadata.namespace
        return filter(None, (objects.get(Change.VOLUME_CLAIM, name, namespace) for name in names))


class VolumeBindingArgs(Section):
    without_effect = frozenset({"bindTimeoutSeconds", "shape"})


class VolumeBinding(ClaimPlugin):
    name = "VolumeBinding"
    args_model = VolumeBindingArgs

    def pre_filter(self, pod: Pod) -> Claims | Skip:
        return claim_names(pod.spec.volumes) if any(map(special_kind, pod.spec.volumes)) else SKIP

    def filter(self, pod: Pod, state: Claims) -> Iterator[Veto | Handover | Refusal]:
        for kind in map(special_kind, pod.spec.volumes):
            if kind == "ephemeral":
                yield Handover("its ephemeral volume is not yet bound")
            elif kind and kind != "persistentVolumeClaim":
                yield Handover(f"Berth does not judge {kind} volumes")
        for name in state:
            claim = self.snapshot.objects.get(Change.VOLUME_CLAIM, name, pod.metadata.namespace)
            yield from self._judge(f'persistentvolumeclaim "{name}"', claim)

    def _judge(self, title: str, claim: Object | None) -> Iterator[Veto | Handover | Refusal]:
        objects = self.snapshot.objects
        if not claim:
            yield Refusal(f"{title} not found")
        elif claim.metadata.deletion_timestamp:
            yield Refusal(f"{title} is being deleted")
        elif not claim.spec.get("volumeName"):
            storage_class = class_of(objects, claim)
            if storage_class and storage_class.volume_binding_mode == "WaitForFirstConsumer":
                yield Handover(f"{title} is not yet bound")
            else:
                yield Refusal(f"{title} is not yet bound")
        elif "pv.kubernetes.io/bind-completed" not in claim.metadata.annotations:
            yield Refusal(f"{title} is not yet bound")
        elif claim.status.get("phase") == "Lost" or not (volume := volume_of(objects, claim)):
            yield Refusal(f"{title} is bound to a volume that does not exist")
        else:
            if kinds := sorted(MIGRATED_DRIVERS.keys() & volume.spec.keys()):
                yield Handover(f"Berth does not judge {kinds[0]} volumes")
            if required := volume.spec.get("nodeAffinity", {}).get("required"):
                reason = "node(s) didn't match PersistentVolume's node affinity"
                yield Veto(reason, ~self._reachable(node_selector(required)))

    def _reachable(self, selector: NodeSelector) -> Mask:
        """kube-scheduler matches a volume against a node's labels, and skips matchFields."""
        terms = selector.node_selector_terms or ()
        if any(term.match_fields and not term.match_expressions for term in terms):
            return self.snapshot.present
        by_labels = tuple(replace(term, match_fields=()) for term in terms)
        return select_nodes(self.snapshot, NodeSelector(by_labels))


class VolumeZone(ClaimPlugin):
    name = "VolumeZone"

    def filter(self, pod: Pod, state: Claims) -> Iterator[Veto]:
        nodes = self.snapshot
        for claim in self.claims(pod, state):
            volume = volume_of(nodes.objects, claim)
            for key, text in volume.metadata.labels.items() if volume else ():
                # A malformed list counts for nothing.
                if key in _ZONE_LABELS and all(zones := tuple(text.split("__"))):
                    yield Veto("node(s) had no available volume zone", self._outside(key, zones))

    def _outside(self, key: str, zones: tuple[str, ...]) -> Mask:
        nodes = self.snapshot

        def within(label: str) -> Mask:
            index = nodes.rows_by_label(label)
            return nodes.mask(chain.from_iterable(index.get(zone, ()) for zone in zones))

        def compute() -> Mask:
            zoned = nodes.mask(())
            for label in _ZONE_LABELS:
                zoned |= nodes.domains(label).labelled
            inside = within(key) | (within(_ZONE_LABELS[key]) & ~nodes.domains(key).labelled)
            return zoned & ~inside

        return nodes.memo((self.name, key, zones), compute)


class VolumeRestrictions(ClaimPlugin):
    name = "VolumeRestrictions"
    wakes_on = STORAGE_CHANGES | {Change.POD_REMOVED}

    def __init__(self, args: object, handle: Handle[NodeLister]) -> None:
        super().__init__(args, handle)
        self._users: dict[tuple[str, str], int] = {}
        self.snapshot.add_indexer(self._index)

    def filter(self, pod: Pod, state: Claims) -> Iterator[Veto]:
        for claim in self.claims(pod, state):
            exclusive = "ReadWriteOncePod" in claim.spec.get("accessModes", ())
            if exclusive and (pod.metadata.namespace, claim.metadata.name) in self._users:
                reason = f"node(s) found the ReadWriteOncePod claim {claim.metadata.name} in use"
                yield Veto(reason, self.snapshot.present, True)

    def _index(self, occupant: Occupant, row: int, sign: int) -> None:
        for name in claim_names(occupant.volumes) if occupant.volumes else ():
            tally(self._users, (occupant.namespace, name), sign)
