"""A site's values for the release's chart give the same site with the current chart."""

import tomllib

import pytest
import yaml

from tests.released.compare import assert_kept
from tests.support import helm

pytestmark = pytest.mark.slow

CHART = "deploy/helm/batchscope"


def essentials(rendered):
    """Of each object, what Kubernetes refuses to change in an upgrade, and what the values asked for."""
    found = {}
    for each in rendered.objects:
        spec = each.get("spec", {})
        kept = ("selector", "serviceName", "volumeClaimTemplates", "replicas", "schedule", "type", "rules", "tls")
        found[each["kind"], each["metadata"]["name"]] = {name: spec[name] for name in kept if name in spec} | {
            "ports": {port["name"]: port for port in spec.get("ports", ())},
            "settings": tomllib.loads(each.get("data", {}).get("batchscope.toml", "")),
        }
    for component, pod in rendered.pods.items():
        container = pod["spec"]["containers"][0]
        found[component] = {
            "repository": container["image"].rpartition(":")[0],
            "args": container["args"],
            "volumes": {volume["name"]: volume for volume in pod["spec"]["volumes"]},
            **{name: pod["spec"].get(name) for name in ("nodeSelector", "tolerations", "imagePullSecrets")},
        }
    return found


@pytest.mark.parametrize(
    "files",
    [
        [],
        ["batchscope/values.yaml"],
        ["examples/minimal.yaml"],
        ["examples/everything.yaml"],
        ["batchscope/values.yaml", "examples/everything.yaml", "examples/privileged.yaml"],
    ],
    ids=str,
)
def test_the_releases_values_render_the_same_objects(old, files, monkeypatch):
    values = [f"--values={old.folder}/deploy/helm/{name}" for name in files]
    after = helm.Rendered(*values)
    monkeypatch.setattr(helm, "CHART", old.folder / CHART)
    assert_kept(essentials(helm.Rendered(*values)), essentials(after))


def test_values_keep_their_defaults(old, new):
    assert_kept(*(yaml.safe_load((side.folder / CHART / "values.yaml").read_text()) for side in (old, new)))
