"""Kubernetes' API server with its etcd, and the clients helm and kubectl, from conda-forge. Nothing runs pods."""

import json
import secrets
import subprocess
from collections.abc import Sequence
from pathlib import Path

from deploy.local import conda, process
from deploy.local.network import HOST, accepts, free_port
from deploy.local.server import Server, write_lines

HELM = ("kubernetes-helm ==4.2.0",)
SPECS = ("kubernetes-server ==1.34.3", "kubernetes-client ==1.34.3", "etcd ==3.4.16", "openssl")


def helm_program() -> Path:
    return conda.provide("helm", HELM) / "bin/helm"


class Kubernetes(Server):
    """`config` is extra flags of kube-apiserver."""

    name = "kubernetes"

    def __init__(self, config: Sequence[str] = ()) -> None:
        super().__init__(config)
        self.port = free_port()
        self._etcd_port = free_port()
        self._peer_port = free_port()

    @property
    def kubeconfig(self) -> Path:
        return self.folder / "kubeconfig"

    def variables(self) -> dict[str, str]:
        return {"KUBECONFIG": str(self.kubeconfig)}

    def helm(self, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
        return self._client(self._helm, arguments, "")

    def kubectl(self, *arguments: str | Path, stdin: str = "") -> subprocess.CompletedProcess[str]:
        return self._client(self._programs / "kubectl", arguments, stdin)

    def _client(self, program: Path, arguments: Sequence[str | Path], stdin: str) -> subprocess.CompletedProcess[str]:
        # Nothing is inherited, so that a client cannot reach a cluster of the caller's.
        return subprocess.run(
            [program, "--kubeconfig", self.kubeconfig, *arguments],
            env={"HOME": str(self.folder / "clients")},
            input=stdin,
            capture_output=True,
            text=True,
        )

    def _install(self) -> None:
        self._helm = helm_program()
        self._programs = conda.provide("kubernetes", SPECS) / "bin"

    def _configure(self) -> None:
        token = secrets.token_hex(16)
        write_lines(self.folder / "tokens.csv", f"{token},admin,1,system:masters")
        cluster = {"server": f"https://{HOST}:{self.port}", "certificate-authority": "certs/apiserver.crt"}
        kubeconfig = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "local", "cluster": cluster}],
            "users": [{"name": "admin", "user": {"token": token}}],
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": "admin"}}],
            "current-context": "local",
        }
        write_lines(self.kubeconfig, json.dumps(kubeconfig))
        self.kubeconfig.chmod(0o600)

    def _initialise(self) -> None:
        process.run([self._programs / "openssl", "genrsa", "-out", "accounts.key", "2048"], {}, self.folder)

    def _launch(self) -> None:
        clients, peers = f"http://{HOST}:{self._etcd_port}", f"http://{HOST}:{self._peer_port}"
        etcd = [
            "--data-dir=etcd",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
        ]
        self._spawn([self._programs / "etcd", *etcd], {})
        self._wait_until(lambda: accepts(self._etcd_port))
        api_server = [
            f"--etcd-servers={clients}",
            f"--bind-address={HOST}",
            f"--advertise-address={HOST}",
            f"--secure-port={self.port}",
            "--endpoint-reconciler-type=none",
            "--cert-dir=certs",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
            f"--service-account-issuer=https://{HOST}:{self.port}",
            "--service-cluster-ip-range=10.96.0.0/24",
            # No controller runs that would give a namespace its default account.
            "--disable-admission-plugins=ServiceAccount",
        ]
        self._spawn([self._programs / "kube-apiserver", *api_server, *self._config], {})
        self._wait_until(lambda: accepts(self.port) and self.kubectl("get", "--raw=/readyz").returncode == 0)
