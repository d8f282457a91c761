"""The labels, annotations and finalizers that Berth reads and writes."""

GROUP = "berth.dev"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"

PROXY_SCHEDULER = "berth-proxy"
CANDIDATE_SCHEDULER = "berth-candidate"
DEFAULT_SCHEDULER = "default-scheduler"

# Set by users.
ENABLED = f"{GROUP}/enabled"
ELECT = f"{GROUP}/elect"
TARGETS = f"{GROUP}/targets"
TARGET_SELECTOR = f"{GROUP}/target-selector"
PREFER = f"{GROUP}/prefer"
POLICY = f"{GROUP}/policy"
HANDOVER = f"{GROUP}/handover"
GANG = f"{GROUP}/gang"
GANG_SIZE = f"{GROUP}/gang-size"
FAILOVER = f"{GROUP}/failover"
FILTER_WAIT = f"{GROUP}/filter-wait"
PRE_BIND_WAIT = f"{GROUP}/pre-bind-wait"
# On an object that pods use: "false" keeps it in the source.
FOLLOW = f"{GROUP}/follow"

# Written on source pods.
CHOICE = f"{GROUP}/choice"
DECISION = f"{GROUP}/decision"
PLACED_ON = f"{GROUP}/placed-on"
POLICY_SNAPSHOT = f"{GROUP}/policy-snapshot"
PLACING_FINALIZER = f"{GROUP}/placing"

# Never written. For counting, a pod that has a policy has this label too.
WORKLOAD = f"{GROUP}/workload"

# Written on delegates.
SOURCE = f"{GROUP}/source"
SOURCE_UID = f"{GROUP}/source-uid"
SOURCE_NAME = f"{GROUP}/source-name"
LINK = f"{GROUP}/link"
ATTEMPT = f"{GROUP}/attempt"
HANDOVER_REASON = f"{GROUP}/handover-reason"
PINNED_TO = f"{GROUP}/pinned-to"
TEMPLATE = f"{GROUP}/template"
USES = f"{GROUP}/uses"
PARTS = f"{GROUP}/parts"
HISTORY_FINALIZER = f"{GROUP}/history"

# Written on copies, beside SOURCE: the original as CLUSTER_UID/NAMESPACE/NAME, and the keys of the
# annotations that came from it.
COPY_OF = f"{GROUP}/copy-of"
COPIED_ANNOTATIONS = f"{GROUP}/copied-annotations"

# The label and the taint of virtual nodes.
VIRTUAL_NODE = f"{GROUP}/virtual-node"

# On a virtual node: the keys of the labels that it has from its Target.
TARGET_LABELS = f"{GROUP}/target-labels"
# On a virtual node: its Target's spec, for reaching its pods once the Target is deleted.
TARGET_SPEC = f"{GROUP}/target-spec"

# Each daemon's own Secret, with its CA, for the peers that dial it.
PROXY_LINK = "berth-proxy-link"
CANDIDATE_LINK = "berth-candidate-link"
# The CA for the Targets that have `self` alone, and the name in their candidate's certificate.
SELF_LINK = "berth-self-link"
SELF_HOST = "self.berth.invalid"
# The sources that these are: for a ClusterTarget one that needs no grant, and that no object can
# be named after, and for a Target one that does.
CLUSTER_SELF = "berth:self"
NAMESPACE_SELF = "berth-self"
# On a dialer's Secret: "true" lets Berth renew the certificate in it.
RENEW = f"{GROUP}/renew"
# On what `berthctl link` made: the source's UID, and the target's UID with the Target's name.
LINKED_FROM = f"{GROUP}/linked-from"
LINKED_TO = f"{GROUP}/linked-to"
# The endpoint as link found it, and the CA as link stored it. A difference is a person's edit.
FOUND_ENDPOINT = f"{GROUP}/found-endpoint"
LINK_CA = f"{GROUP}/link-ca"

# On all that a live scenario made: its UID. Delegates keep it, and its nodes have it as a taint.
SCENARIO = f"scenario.{GROUP}/uid"
SCENARIO_FINALIZER = f"scenario.{GROUP}/clean-up"

# On a daemon's Lease.
EPOCH = f"{GROUP}/epoch"
# On a proxy's Lease: its epoch and its namespaces. On a share's Deployment, a label with its name.
SHARE = f"{GROUP}/share"
# With its name, the Lease and the Deployment of a share.
SHARE_PREFIX = f"{PROXY_SCHEDULER}-share-"

# The one Anchor of a target cluster.
ANCHOR = "delegates"
# On the Anchor, one for each delegate that was let go without its source having recorded it.
LET_GO_PREFIX = f"let-go.{GROUP}/"
# On the Anchor, followed by a source's name. It changes when that source's marks are dropped.
ERA_PREFIX = f"era.{GROUP}/"

# The longest name that an object can have.
MAX_NAME = 253
DNS_LABEL = r"^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$"
