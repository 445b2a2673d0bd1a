"""Renders the Helm chart, and runs what a rendered pod describes as a plain process."""

import json
import re
import subprocess
import tempfile
import tomllib
from pathlib import Path

import httpx
import pytest
import yaml

from deploy.local import Unavailable
from deploy.local.kubernetes import helm_program
from tests.support.processes import Service

CHART = Path(__file__).resolve().parents[2] / "deploy/helm/batchscope"


def examples(*names):
    return [f"--values={CHART.parent}/examples/{name}.yaml" for name in names]


def template(*arguments, values=None):
    try:
        helm = helm_program()
    except Unavailable as error:
        pytest.skip(str(error))
    with tempfile.TemporaryDirectory() as home:
        kubeconfig = Path(home, "kubeconfig")
        kubeconfig.touch(0o600)
        command = [helm, "--kubeconfig", kubeconfig, "template", "site", CHART, *arguments, "--values=-"]
        return subprocess.run(
            command, env={"HOME": home}, input=json.dumps(values or {}), capture_output=True, text=True
        )


class Rendered:
    def __init__(self, *arguments, values=None):
        done = template(*arguments, values=values)
        assert done.returncode == 0, done.stderr
        self.text = done.stdout
        self.objects = [found for found in yaml.safe_load_all(self.text) if found]
        self.pods = {}
        for found in self.objects:
            spec = found.get("spec", {})
            if pod := spec.get("jobTemplate", {"spec": spec})["spec"].get("template"):
                self.pods[pod["metadata"]["labels"]["app.kubernetes.io/component"]] = pod

    def named(self, kind):
        return {o["metadata"]["name"].removeprefix("site-batchscope-"): o for o in self.objects if o["kind"] == kind}

    def settings(self, component):
        return tomllib.loads(self.named("ConfigMap")[component]["data"]["batchscope.toml"])


class Pod:
    """Each volume becomes a folder, and each bind address loopback. `secrets` is {name: {key: text}}."""

    def __init__(self, rendered, component, folder, secrets, claims):
        self._spec = rendered.pods[component]["spec"]
        self._folder = folder / component
        (self._container,) = self._spec["containers"]
        self.ports = {port["name"]: port["containerPort"] for port in self._container.get("ports", ())}
        for volume in self._spec["volumes"]:
            place = self._folder / volume["name"]
            self._folder.mkdir(exist_ok=True)
            if claim := volume.get("persistentVolumeClaim"):
                place.symlink_to(claims[claim["claimName"]])
            elif host := volume.get("hostPath"):
                place.symlink_to(host["path"])
            else:
                place.mkdir()
            if config := volume.get("configMap"):
                files = rendered.named("ConfigMap")[config["name"].removeprefix("site-batchscope-")]["data"]
                for name, text in files.items():
                    (place / name).write_text(self._local(text, self._container))
            for source in volume.get("projected", {}).get("sources", ()):
                for item in source["secret"]["items"]:
                    (place / item["path"]).write_text(secrets[source["secret"]["name"]][item["key"]])
                    (place / item["path"]).chmod(volume["projected"]["defaultMode"])

    def _local(self, text, container):
        mounts = {mount["mountPath"]: self._folder / mount["name"] for mount in container["volumeMounts"]}
        mounted = rf"(?<![^\"])({'|'.join(mounts)})(?=[/\"]|$)"
        return re.sub(mounted, lambda found: str(mounts[found[1]]), text).replace("0.0.0.0", "127.0.0.1")

    def start(self):
        for first in self._spec.get("initContainers", ()):
            subprocess.run([self._local(word, first) for word in first["command"]], check=True)
        env = {variable["name"]: self._local(variable["value"], self._container) for variable in self._container["env"]}
        arguments = [self._local(word, self._container) for word in self._container["args"]]
        self.service = Service(arguments, {**env, "TMPDIR": str(self._folder / "tmp")}, self._folder / "log")
        return self

    def get(self, port, path, **options):
        try:
            return httpx.get(f"http://127.0.0.1:{self.ports[port]}{path}", timeout=30, **options)
        except httpx.TransportError as error:
            if self.service.process.poll() is not None:
                raise RuntimeError(f"{self._folder.name} ended:\n{self.service.log}") from error
            raise AssertionError(f"{self._folder.name}: {error}") from error

    def assert_probes_pass(self):
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            answer = self.get(**self._container[probe]["httpGet"])
            assert answer.is_success, f"{probe} of {self._folder.name}: {answer.text}"
