import pytest

from berth.api.crds import KINDS, definition


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.name)
def test_a_crd_is_stored_as_written_so_that_kubectl_and_helm_can_both_apply_it(sandbox, kind):
    cluster = sandbox.targets[0] if kind.chart == "berth-candidate" else sandbox.source
    written = definition(kind)
    path = f"/apis/{written['apiVersion']}/customresourcedefinitions/{written['metadata']['name']}"
    assert cluster.get(path)["spec"]["versions"] == written["spec"]["versions"]
