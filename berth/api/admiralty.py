"""The names by which workloads written for Admiralty speak."""

PREFIX = "multicluster.admiralty.io/"

PROXY_SCHEDULER = "admiralty-proxy"
CANDIDATE_SCHEDULER = "admiralty-candidate"
NODE_PREFIX = "admiralty-"

# Annotations of pods.
ELECT = f"{PREFIX}elect"
NO_RESERVATION = f"{PREFIX}no-reservation"
CONSTRAINTS = f"{PREFIX}proxy-pod-scheduling-constraints"
CONSTRAINTS_FROM_SPEC = f"{PREFIX}use-constraints-from-spec-for-proxy-pod-scheduling"
# Berth prefixes no label.
WITHOUT_EFFECT = (f"{PREFIX}no-prefix-label-regexp", f"{PREFIX}label-keys-to-skip-prefixing")

# The label and the taint of its virtual nodes.
PROVIDER = "virtual-kubelet.io/provider"
# Real nodes may have these keys too, with other values.
ROLE_LABELS = {"type": "virtual-kubelet", "kubernetes.io/role": "cluster"}


def node_labels(target: str, namespace: str) -> dict[str, str]:
    """What a virtual node counts as having.

    They are not written, since an Admiralty in the same cluster would take the node for its own.
    """
    labels = ROLE_LABELS | {PROVIDER: "admiralty"}
    if namespace:
        return labels | {f"{PREFIX}target-namespace": namespace, f"{PREFIX}target-name": target}
    return labels | {f"{PREFIX}cluster-target-name": target}
