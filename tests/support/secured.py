"""A real broker with TLS, SASL and its authorizer on, and a TLS proxy that asks for credentials."""

import re
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
from confluent_kafka import admin as kafka

from deploy.local import Kafka
from tests.support.processes import eventually
from tests.support.release import release_folder

# Every secret of these tests has this word in it, so that one search finds a leak.
MARK = "hunter2"
PASSWORD = f"{MARK} p@ss,=é"
PLAIN_PASSWORD = f"{MARK}-plain"
PAGE = Path(__file__).parents[2] / "docs/security.md"


def documented_acls(role, page=PAGE):
    """(right, kind of resource, name) from the manual's table, so that the table itself is what is tested."""
    rows = re.findall(rf"(?m)^\| {role} \| ([\w, ]+) \| (topics?|groups?) (.+) \|$", page.read_text())
    assert rows, role
    return [
        (right, kind.removesuffix("s"), name)
        for rights, kind, names in rows
        for right in rights.split(", ")
        for name in re.findall(r"`(.+?)`", names)
    ]


def released_acls(role):
    """As release 0.1.0 documented them."""
    return documented_acls(role, release_folder() / "docs/security.md")


def new_acls(role):
    return sorted(set(documented_acls(role)) - set(released_acls(role)))


class SecuredKafka(Kafka):
    """Only the plaintext listener, which the tests themselves use, may do everything."""

    def __init__(self, authority):
        self.authority = authority
        certificate, key, ca = (" ".join(p.read_text().split("\n")) for p in (*authority.issue("broker"), authority.ca))
        scram = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        plain = f'org.apache.kafka.common.security.plain.PlainLoginModule required user_plain="{PLAIN_PASSWORD}";'
        config = [
            "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users=User:ANONYMOUS",
            "ssl.keystore.type=PEM",
            f"ssl.keystore.key={key}",
            f"ssl.keystore.certificate.chain={certificate}",
            "ssl.truststore.type=PEM",
            f"ssl.truststore.certificates={ca}",
            "listener.name.mutual.ssl.client.auth=required",
            "listener.name.sasl.sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
            f"listener.name.sasl.plain.sasl.jaas.config={plain}",
            f"listener.name.sasl.scram-sha-256.sasl.jaas.config={scram}",
            f"listener.name.sasl.scram-sha-512.sasl.jaas.config={scram}",
            "listener.name.clear.sasl.enabled.mechanisms=PLAIN",
            f"listener.name.clear.plain.sasl.jaas.config={plain}",
            # A changed password then ends open sessions too.
            "listener.name.sasl.scram-sha-256.connections.max.reauth.ms=3000",
        ]
        super().__init__(config, listeners={"SASL": "SASL_SSL", "MUTUAL": "SSL", "CLEAR": "SASL_PLAINTEXT"})

    def _launch(self):
        super()._launch()
        self.admin = kafka.AdminClient({"bootstrap.servers": self.bootstrap, "log_level": 0})

    def scram(self, user, mechanism="SCRAM-SHA-512", password=PASSWORD):
        """Set the user's password, and return the settings that log in with it."""
        info = kafka.ScramCredentialInfo(kafka.ScramMechanism[mechanism.replace("-", "_")], 4096)
        change = kafka.UserScramCredentialUpsertion(user, info, password.encode())
        self.admin.alter_user_scram_credentials([change])[user].result()
        return self.sasl(user, mechanism, password)

    def sasl(self, user="plain", mechanism="PLAIN", password=PLAIN_PASSWORD):
        login = {"kafka_sasl_mechanism": mechanism, "kafka_user": user, "kafka_password": password}
        return {"kafka": self.addresses["SASL"], "kafka_security": "sasl_ssl", "kafka_ca": self.authority.ca, **login}

    def mutual(self, name):
        """The settings of the principal CN=name."""
        certificate, key = self.authority.issue(name, PASSWORD)
        pair = {"kafka_certificate": certificate, "kafka_key": key, "kafka_key_password": PASSWORD}
        return {"kafka": self.addresses["MUTUAL"], "kafka_security": "ssl", "kafka_ca": self.authority.ca, **pair}

    def grant(self, user, prefix, acls):
        bindings = [_binding(user, prefix, *acl) for acl in set(acls)]
        for created in self.admin.create_acls(bindings).values():
            created.result()
        anything = kafka.ResourceType.ANY, None, kafka.ResourcePatternType.ANY, f"User:{user}", None
        of_user = kafka.AclBindingFilter(*anything, kafka.AclOperation.ANY, kafka.AclPermissionType.ANY)

        def in_force():
            assert set(bindings) <= set(self.admin.describe_acls(of_user).result())

        eventually(in_force)


def _binding(user, prefix, right, kind, name):
    whole = f"{prefix}.{name}.v1" if kind == "topic" else f"{prefix}.{name}"
    name, pattern = (f"{prefix}.", "prefixed") if name == "*" else (whole, "literal")
    operation = re.sub(r"\B(?=[A-Z])", "_", right)
    return kafka.AclBinding(kind, name, pattern, f"User:{user}", "*", operation, "allow")


def variables(settings):
    return {f"BATCHSCOPE_{name.upper()}": str(value or "") for name, value in settings.items()}


@contextmanager
def tls_proxy(upstream, pair, accepted):
    """Yields its URL. It passes on the requests whose Authorization header is among the accepted."""

    class Handler(BaseHTTPRequestHandler):
        def relay(self):
            sent = self.rfile.read(int(self.headers.get("content-length", 0)))
            reply = httpx.Response(401, json={"error": {"type": "security_exception", "reason": "unknown user"}})
            if self.headers.get("authorization") in accepted:
                headers = {"content-type": self.headers.get("content-type", "application/json")}
                reply = client.request(self.command, self.path, content=sent, headers=headers)
            self.send_response(reply.status_code)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", len(reply.content))
            self.end_headers()
            self.wfile.write(reply.content)

        do_GET = do_PUT = do_POST = do_DELETE = relay

        def log_message(self, *_):
            pass

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*pair)
    with (
        httpx.Client(base_url=upstream, timeout=60) as client,
        ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server,
    ):
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        try:
            yield f"https://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
