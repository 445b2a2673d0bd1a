"""One set of settings for both Kafka clients, and what a broker's refusal says about them."""

import re
import socket
import ssl
import struct
from urllib.parse import urlsplit

from confluent_kafka import KafkaError

from batchscope.runtime import tls
from batchscope.runtime.settings import Settings
from batchscope.schemas.errors import Forbidden, WrongUsage

GRANT = "Grant it; docs/security.md lists the ACLs of each role."
PROBE_SECONDS = 2

# librdkafka gives a broker that goes down in mid-handshake the same codes as a refusal, so only its words tell.
_REFUSALS = (
    (
        r"(?i)authentication failed|invalid username or password",
        "it refused the password of user {user} ({mechanism})",
        "Check kafka_user, kafka_password and kafka_sasl_mechanism.",
    ),
    (
        r"Unsupported SASL mechanism.*supported mechanisms: ([\w,-]*)",
        "it does not offer the SASL mechanism {mechanism}",
        "Set kafka_sasl_mechanism to one that it offers: {0}.",
    ),
    (
        r"not valid in current SASL state",
        "this listener does not use SASL",
        "Take sasl_ out of kafka_security, or name the port of the SASL listener.",
    ),
    (
        r"certificate verify failed",
        "its certificate is not signed by {ca}, has expired or is for another host name",
        "Check kafka_ca, and name the brokers as their certificates do.",
    ),
    (
        r"alert (bad certificate|certificate \w+|unknown ca|unsupported certificate)",
        "it wants a client certificate that it trusts, and got {certificate}",
        "Check kafka_certificate and kafka_key.",
    ),
)
_API_VERSIONS = struct.pack("!hhih", 18, 0, 1, -1)
_METADATA_OF_NO_TOPIC = struct.pack("!hhihi?", 3, 4, 2, -1, 0, False)
_TLS_ALERT = b"\x15\x03"


def uses_tls(settings: Settings) -> bool:
    return settings.kafka_security.endswith("ssl")


def uses_sasl(settings: Settings) -> bool:
    return settings.kafka_security.startswith("sasl")


def librdkafka_config(settings: Settings) -> dict[str, str]:
    _check(settings)
    # librdkafka says little about a file that it cannot use.
    tls_context(settings)
    given = {
        "security.protocol": settings.kafka_security,
        "ssl.ca.location": settings.kafka_ca,
        "ssl.certificate.location": settings.kafka_certificate,
        "ssl.key.location": settings.kafka_key,
        "ssl.key.password": settings.kafka_key_password,
        "sasl.mechanism": uses_sasl(settings) and settings.kafka_sasl_mechanism,
        "sasl.username": settings.kafka_user,
        "sasl.password": settings.kafka_password,
    }
    return {name: str(value) for name, value in given.items() if value}


def tls_context(settings: Settings) -> ssl.SSLContext | None:
    if not uses_tls(settings):
        return None
    context = tls.trusting(settings.kafka_ca, "kafka_ca")
    if settings.kafka_certificate:
        files = f"{settings.kafka_certificate} with {settings.kafka_key}"
        try:
            # With no password at all, OpenSSL would ask at the terminal.
            context.load_cert_chain(settings.kafka_certificate, settings.kafka_key, settings.kafka_key_password or "")
        except ssl.SSLError as error:
            if error.reason == "KEY_VALUES_MISMATCH":
                raise WrongUsage("kafka_key", f"cannot use {files} (they are no pair)", "Name a pair.") from None
            fix = "Check that both are PEM files, and kafka_key_password if the key is encrypted."
            raise WrongUsage("kafka_certificate", f"cannot use {files}", fix) from None
        except OSError as error:
            fix = "Name readable files in kafka_certificate and kafka_key."
            raise WrongUsage("kafka_certificate", f"cannot read {files} ({error.strerror})", fix) from None
    return context


def _check(settings: Settings) -> None:
    if "@" in settings.kafka:
        raise WrongUsage("kafka", "it takes no credentials", "Give HOST:PORT, and set kafka_user and kafka_password.")
    place = f"kafka_security is {settings.kafka_security}"
    if not uses_tls(settings) and (settings.kafka_ca or settings.kafka_certificate):
        raise WrongUsage(place, "certificates are set, but nothing would be encrypted", "Set it to ssl or sasl_ssl.")
    if not uses_sasl(settings) and (settings.kafka_user or settings.kafka_password):
        raise WrongUsage(place, "a user or password is set, but would not be used", "Set it to sasl_ssl.")
    if uses_sasl(settings) and not (settings.kafka_user and settings.kafka_password):
        raise WrongUsage(place, "that needs a user and a password", "Set kafka_user and kafka_password.")
    if bool(settings.kafka_certificate) != bool(settings.kafka_key):
        raise WrongUsage("kafka_certificate", "it goes together with kafka_key", "Set both or neither.")


def refusal(settings: Settings, error: KafkaError) -> Forbidden | None:
    """The error in plain words, if waiting will not cure it."""
    place = f"Kafka at {settings.kafka}"
    if error.name().endswith("_AUTHORIZATION_FAILED"):
        return Forbidden(place, f"{who(settings)} lacks a right ({error.str()})", GRANT)
    facts = {
        "user": settings.kafka_user,
        "mechanism": settings.kafka_sasl_mechanism,
        "ca": f"the CA in {settings.kafka_ca}" if settings.kafka_ca else "a CA that this system trusts",
        "certificate": settings.kafka_certificate or "none",
    }
    for pattern, cause, fix in _REFUSALS:
        if found := re.search(pattern, error.str()):
            return Forbidden(place, cause.format(**facts), fix.format(*found.groups()))
    return None


def lacking(settings: Settings, right: str, resource: str) -> Forbidden:
    return Forbidden(f"Kafka at {settings.kafka}", f"{who(settings)} lacks the right {right} on {resource}", GRANT)


def who(settings: Settings) -> str:
    if settings.kafka_user:
        return f"user {settings.kafka_user}"
    return f"the holder of {settings.kafka_certificate}" if settings.kafka_certificate else "an anonymous client"


def wrong_protocol(settings: Settings) -> Forbidden | None:
    """A listener of another protocol only hangs up, as a dying broker does. Two harmless requests tell them apart."""
    try:
        first = urlsplit("//" + settings.kafka.split(",")[0].strip().rpartition("://")[2])
        address = (first.hostname or "localhost", first.port or 9092)
        cause = _mismatch(settings, address)
    except (OSError, ValueError):
        return None
    fix = f"Correct kafka_security, which is {settings.kafka_security}, or name another port."
    return Forbidden(f"Kafka at {settings.kafka}", cause, fix) if cause else None


def _mismatch(settings: Settings, address: tuple[str, int]) -> str | None:
    with socket.create_connection(address, PROBE_SECONDS) as plain:
        answer = _ask(plain, _API_VERSIONS)
    if answer.startswith(_TLS_ALERT) and not uses_tls(settings):
        return "this listener wants TLS"
    if _is_kafka(answer) and uses_tls(settings):
        return "this listener does not use TLS"
    if uses_sasl(settings):
        return None
    context = tls_context(settings)
    with (
        socket.create_connection(address, PROBE_SECONDS) as plain,
        context.wrap_socket(plain, server_hostname=address[0]) if context else plain as connection,
    ):
        # Before SASL, a broker tells its versions and nothing else.
        if _is_kafka(_ask(connection, _API_VERSIONS)) and not _ask(connection, _METADATA_OF_NO_TOPIC):
            return "this listener wants SASL"
    return None


def _ask(connection: socket.socket, request: bytes) -> bytes:
    connection.sendall(struct.pack("!i", len(request)) + request)
    with connection.makefile("rb") as answer:
        head = answer.read(4)
        return head if head.startswith(_TLS_ALERT) else head + answer.read(min(int.from_bytes(head), 2**16))


def _is_kafka(answer: bytes) -> bool:
    return answer[4:8] == _API_VERSIONS[4:8]
