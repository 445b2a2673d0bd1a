"""The chart as text, and on a real API server."""

import json
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version

import pytest
import yaml

from batchscope.runtime import settings
from deploy.local import Kubernetes
from tests.conftest import running
from tests.support.helm import CHART, Rendered, examples, template
from tests.support.processes import eventually

pytestmark = pytest.mark.slow
FORMS = {
    "default": [],
    "minimal": examples("minimal"),
    "everything": examples("everything"),
    "privileged": examples("everything", "privileged"),
}
POOL = {"name": "grid", "collector": "cm.example.org"}


def output(done):
    assert done.returncode == 0, done.stderr
    return done.stdout


def operator_resource(kind):
    """Stands in for a definition of the Prometheus Operator's, and accepts any fields."""
    group, plural = "monitoring.coreos.com", f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    versions = [{"name": "v1", "served": True, "storage": True, "schema": schema}]
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": versions,
        },
    }


@pytest.fixture(scope="module")
def cluster():
    with running(Kubernetes()) as server:
        definitions = "\n".join(json.dumps(operator_resource(kind)) for kind in ("ServiceMonitor", "PrometheusRule"))
        output(server.kubectl("create", "-f-", stdin=definitions))
        output(server.kubectl("wait", "--for=condition=established", "crd", "--all"))
        yield server


def namespace(cluster, name, level):
    labels = {f"pod-security.kubernetes.io/{mode}": level for mode in ("enforce", "warn")}
    made = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}
    output(cluster.kubectl("create", "-f-", stdin=json.dumps(made)))
    return f"--namespace={name}"


def strict_dry_run(cluster, where, form):
    strictly = ("--dry-run=server", "--validate=strict", "--warnings-as-errors")
    return cluster.kubectl("apply", where, *strictly, "-f-", stdin=Rendered(*FORMS[form]).text)


@pytest.mark.parametrize("form", FORMS)
def test_installs_and_upgrades(cluster, form):
    where = namespace(cluster, f"form-{form}", "privileged" if form == "privileged" else "restricted")
    output(strict_dry_run(cluster, where, form))

    def pod_templates():
        found = json.loads(output(cluster.kubectl("get", "deployments,statefulsets,daemonsets", where, "-ojson")))
        return {item["metadata"]["name"]: item["spec"]["template"] for item in found["items"]}

    release = ("site", CHART, where, "--no-hooks", *FORMS[form])
    assert "batchscope doctor" in output(cluster.helm("install", *release))
    before = pod_templates()
    output(cluster.helm("upgrade", *release, "--set=settings.horizon_days=14,processor.replicas=4"))
    after = pod_templates()
    assert before.keys() == after.keys() and "site-batchscope-processor" in after
    assert [name for name in before if before[name] == after[name]] == [], "a changed setting must restart each pod"


def test_the_dry_run_notices_a_breach_of_restricted(cluster):
    done = strict_dry_run(cluster, namespace(cluster, "too-strict", "restricted"), "privileged")
    assert done.returncode == 1
    assert "would violate PodSecurity" in done.stderr


def test_setup_runs_with_its_settings_before_an_install_and_an_upgrade(cluster):
    where = namespace(cluster, "hooks", "restricted")
    now = "2030-01-01T00:00:00Z"
    conditions = [{"type": kind, "status": "True"} for kind in ("SuccessCriteriaMet", "Complete")]
    succeeded = json.dumps({"status": {"startTime": now, "completionTime": now, "conditions": conditions}})

    def settings_of(component):
        return cluster.kubectl("get", "configmap", f"site-batchscope-{component}", where, "-oyaml").stdout

    for verb, prefix in (("install", "first"), ("upgrade", "second")):
        with ThreadPoolExecutor(1) as thread:
            helm = thread.submit(
                cluster.helm, verb, "site", CHART, where, f"--set=settings.prefix={prefix}", "--timeout=90s"
            )
            eventually(lambda: output(cluster.kubectl("get", "job/site-batchscope-setup", where)))
            assert prefix in settings_of("setup") and prefix not in settings_of("processor")
            # No controller runs here, so the test reports the Job's end.
            ending = ("--subresource=status", "--type=merge", f"--patch={succeeded}")
            output(cluster.kubectl("patch", "job/site-batchscope-setup", where, *ending))
            output(helm.result())
        assert prefix in settings_of("processor")


def test_the_product_accepts_every_settings_file(tmp_path):
    tables = {
        "host_sample_seconds": 30,
        "publish_seconds": 0.5,
        "serve_teams": {"vision": ["alice"]},
        "team": "a = 1.0",
    }
    rendered = Rendered(*FORMS["privileged"], values={"settings": tables})
    for component, config in rendered.named("ConfigMap").items():
        path = tmp_path / component
        path.write_text(config["data"]["batchscope.toml"])
        loaded = settings.load(path)
        assert (loaded.host_sample_seconds, loaded.publish_seconds, loaded.team) == (30, 0.5, "a = 1.0")
        assert loaded.serve_teams == {"vision": ("alice",)}
        assert loaded.history == (component != "condor-campus")


def test_a_pod_gets_only_the_secrets_that_it_uses():
    def secrets(pod):
        sources = [s for volume in pod["spec"]["volumes"] for s in volume.get("projected", {}).get("sources", ())]
        return {source["secret"]["name"] for source in sources}

    own = {"processor": {"secrets": {"kafka_password": {"name": "worker", "key": "password"}}}}
    pods = Rendered(*FORMS["privileged"], values=own).pods
    assert secrets(pods["api"]) == {"api", "elasticsearch"}
    assert secrets(pods["host-agent"]) == {"kafka"}
    assert secrets(pods["condor-grid"]) == {"kafka", "grid-token"}
    assert secrets(pods["processor"]) == {"kafka", "worker"}


def test_without_a_key_the_api_stays_on_loopback():
    rendered = Rendered()
    assert rendered.settings("api")["serve_bind"] == "127.0.0.1"
    assert "api" not in rendered.named("Service")


def test_a_port_with_no_peers_is_closed():
    (policy,) = Rendered(values={"networkPolicy": {"enabled": True}}).named("NetworkPolicy").values()
    assert policy["spec"]["policyTypes"] == ["Ingress"] and not policy["spec"]["ingress"]


def test_the_alert_rules_and_the_version_are_the_products():
    rendered = Rendered(*FORMS["everything"])
    (rule,) = rendered.named("PrometheusRule").values()
    assert rule["spec"] == yaml.safe_load((CHART / "files/alerts.yaml").read_text())
    assert rendered.pods["api"]["spec"]["containers"][0]["image"].endswith(f":{version('batchscope')}")


@pytest.mark.parametrize(
    ("values", "said"),
    [
        ({"procesor": {}}, "procesor"),
        ({"processor": {"replica": 2}}, "replica"),
        ({"processor": {"replicas": -1}}, "/processor/replicas"),
        ({"slurmListener": {"replicas": 2}}, "replicas"),
        ({"condor": {"pools": [{"name": "grid"}]}}, "collector"),
        ({"condor": {"pools": [POOL, POOL]}}, "two pools are named grid"),
        ({"condor": {"pools": [{**POOL, "name": "g" * 40}]}}, "over 52 characters"),
        ({"settings": {"kafka_password": "hunter2"}}, "secrets.kafka_password"),
        ({"settings": {"elasticsearch": "https://me:hunter2@es"}}, "secrets.elasticsearch"),
        ({"consumers": {"influxdb": {"enabled": True}}}, "settings.influxdb"),
        ({"api": {"ingress": {"enabled": True, "host": "example.org"}}}, "secrets.serve_keys"),
        ({"slurmProfiles": {"enabled": True}}, "its claim is empty"),
    ],
)
def test_wrong_values_are_refused_by_name(values, said):
    done = template(values=values)
    assert done.returncode == 1
    assert said in done.stderr and "hunter2" not in done.stderr
