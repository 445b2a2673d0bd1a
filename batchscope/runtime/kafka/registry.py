"""A Confluent-compatible schema registry, where the site has one."""

import json
import re
from functools import cache
from pathlib import Path
from typing import Any

import fastavro

from batchscope.runtime import tls
from batchscope.runtime.addresses import parse_http
from batchscope.runtime.settings import Settings
from batchscope.schemas.errors import BatchscopeError, Unavailable, WrongUsage

SCHEMA_NOT_FOUND = 40403
# HTTP's answers to a schema that is incompatible, and to one that is invalid.
REFUSED = (409, 422)


def registry_of(settings: Settings) -> "Registry | None":
    if not settings.schema_registry:
        return None
    user, password = settings.schema_registry_user, settings.schema_registry_password
    if password and not user:
        raise WrongUsage("schema_registry_password", "it has no user", "Set schema_registry_user too.")
    login = f"{user}:{password or ''}" if user else ""
    return _shared(settings.schema_registry, settings.kafka_timeout_seconds, login, settings.schema_registry_ca)


@cache
def _shared(urls: str, timeout_seconds: float, login: str, ca: Path | None) -> "Registry":
    return Registry(urls, timeout_seconds, login, ca)


class Registry:
    """Only the registry's own word that it lacks a schema condemns a message. Any other failure is Unavailable."""

    def __init__(self, urls: str, timeout_seconds: float, login: str = "", ca: Path | None = None) -> None:
        # The client gets no password in a URL: it would cut one at a comma, a slash or a #.
        addresses = [parse_http(url, "schema_registry", 8081) for url in re.split(r",\s*(?=https?://)", urls)]
        config: dict[str, Any] = {"url": ",".join(address.url for address in addresses), "max.retries": 0}
        if login := login or addresses[0].login:
            config["basic.auth.user.info"] = login if ":" in login else f"{login}:"
        if ca:
            tls.trusting(ca, "schema_registry_ca")
            config["ssl.ca.location"] = str(ca)
        self._place = f"schema registry at {config['url']}"
        self._schemas: dict[int, Any] = {}
        try:
            from confluent_kafka.schema_registry import SchemaRegistryClient

            self._client = SchemaRegistryClient(config | {"timeout": timeout_seconds})
        except ImportError as error:
            fix = "Install the extra: pip install '.[registry]' in a clone."
            raise WrongUsage(self._place, "its client is not installed", fix) from error
        except ValueError as error:
            raise WrongUsage(self._place, "the URL is not valid", "Correct schema_registry.") from error

    def register(self, topic_name: str, text: str) -> int:
        """The schema's id, under the subject that Confluent's serializers use for the topic's values."""
        from confluent_kafka.schema_registry import Schema

        subject = f"{topic_name}-value"
        try:
            return int(self._client.register_schema(subject, Schema(text, "AVRO")))
        except Exception as error:
            if getattr(error, "http_status_code", None) in REFUSED:
                fix = "Delete what else was registered under that subject, or choose another prefix."
                raise BatchscopeError(self._place, f"it refused the schema of {subject} ({error})", fix) from error
            raise self._unavailable(error) from error

    def schema(self, schema_id: int) -> Any | None:
        """Parsed, or None if the id is not that of an Avro schema."""
        if schema_id in self._schemas:
            return self._schemas[schema_id]
        # An id is a signed 32-bit number, and a registry answers a larger one as it would a wrong URL.
        if schema_id >= 2**31:
            return None
        try:
            text = self._client.get_schema(schema_id).schema_str
        # The client passes on whatever its HTTP library and its parser raise.
        except Exception as error:
            if getattr(error, "error_code", None) == SCHEMA_NOT_FOUND:
                return None
            raise self._unavailable(error) from error
        try:
            self._schemas[schema_id] = fastavro.parse_schema(json.loads(text or ""))
        # A registry also holds Protobuf and JSON schemas, which fail here in many ways.
        except Exception:
            self._schemas[schema_id] = None
        return self._schemas[schema_id]

    def _unavailable(self, error: Exception) -> Unavailable:
        fix = "Start it, or correct schema_registry and its user, password and CA."
        return Unavailable(self._place, f"{type(error).__name__}: {error}"[:200], fix)
