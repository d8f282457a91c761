import msgspec
import pytest

from berth.api.references import as_mark, from_mark, outline_of, references
from tests.support.builders import container, pod_json

X = {"name": "x"}
MAP, SECRET = "ConfigMap/x", "Secret/x"


def volume(**source):
    return {"volumes": [{"name": "v"} | source]}


def variable(**source):
    return [container(env=[{"name": "A", "value": "x"}, {"name": "B", "valueFrom": source}])]


CASES = {
    "nothing": ({"serviceAccountName": "default"}, ""),
    "account": ({"serviceAccountName": "x"}, "ServiceAccount/x"),
    "pull secret": ({"imagePullSecrets": [X, {}]}, SECRET),
    "variable": ({"containers": variable(configMapKeyRef=X)}, MAP),
    "init container's variable": ({"initContainers": variable(secretKeyRef=X)}, SECRET),
    "ephemeral container's variable": ({"ephemeralContainers": variable(secretKeyRef=X)}, SECRET),
    "all variables": (
        {"containers": [container(envFrom=[{"configMapRef": X}, {"secretRef": X}])]},
        f"{MAP},{SECRET}",
    ),
    "config volume": (volume(configMap=X), MAP),
    "secret volume": (volume(secret={"secretName": "x"}), SECRET),
    "projection": (
        volume(projected={"sources": [{"configMap": X}, {"secret": X}]}),
        f"{MAP},{SECRET}",
    ),
    "empty projection": (volume(projected={"sources": None}), ""),
    "the cluster's CA": (volume(configMap={"name": "kube-root-ca.crt"}), ""),
    "a driver's secret": (volume(csi={"nodePublishSecretRef": X}), SECRET),
    "an in-tree driver's secret": (volume(cephfs={"secretRef": X}), SECRET),
    "volume claim": (volume(persistentVolumeClaim={"claimName": "x"}), ""),
    "impossible name": (volume(configMap={"name": "../a,Secret/b"}), ""),
    "devices": (
        {"resourceClaims": [{"resourceClaimTemplateName": "x"}, {"resourceClaimName": "y"}]},
        "ResourceClaimTemplate/x",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_references(name):
    spec, mark = CASES[name]
    refs = references("batch", outline_of(msgspec.json.encode(pod_json(**spec))))
    assert as_mark(refs) == mark
    assert from_mark("batch", mark) == refs
