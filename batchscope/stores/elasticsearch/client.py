"""Plain REST through the `elasticsearch` client's transport, since its high-level methods refuse OpenSearch."""

import base64
import re
from collections.abc import Container
from typing import Any, NamedTuple

import msgspec
from elasticsearch import Elasticsearch, JsonSerializer, SerializationError, SSLError, TransportError

from batchscope.runtime import tls
from batchscope.runtime.addresses import parse_http
from batchscope.runtime.settings import Settings
from batchscope.schemas.errors import BatchscopeError, Unavailable, WrongUsage

DEFAULT_URL = "http://localhost:9200"
DEFAULT_PORT = 9200
TIMEOUT_SECONDS = 60
_CHECK_ADDRESS = "Check that the server is up, and that --elasticsearch has its address."


class Reply(NamedTuple):
    status: int
    body: Any


class _Undecoded(JsonSerializer):
    """Leaves the decoding to `request`, whose library is several times as quick."""

    def loads(self, data: bytes) -> Any:
        return data


class Client:
    def __init__(self, settings: Settings) -> None:
        parsed = parse_http(settings.elasticsearch or DEFAULT_URL, "--elasticsearch", DEFAULT_PORT)
        self.url = parsed.url
        self._headers = {"accept": "application/json"}
        if authorization := _authorization(settings) or parsed.authorization:
            # The transport does not send the credentials that its client was given.
            self._headers["authorization"] = authorization
        if not settings.elasticsearch_ca:
            self._client = Elasticsearch(self.url, serializer=_Undecoded())
        elif parsed.scheme == "https":
            context = tls.trusting(settings.elasticsearch_ca, "elasticsearch_ca")
            self._client = Elasticsearch(self.url, serializer=_Undecoded(), ssl_context=context)
        else:
            cause = f"it is set, but nothing sent to {self.url} would be encrypted"
            raise WrongUsage("elasticsearch_ca", cause, "Begin the address with https://.")

    def request(
        self, method: str, path: str, body: object = None, *, allow: Container[int] = (), shape: Any = dict
    ) -> Reply:
        """Send JSON, or bytes as JSON lines. An error status that is not allowed raises. A success has this shape."""
        content_type = "application/x-ndjson" if isinstance(body, bytes) else "application/json"
        try:
            meta, reply = self._client.transport.perform_request(
                method,
                path,
                headers=self._headers if body is None else {**self._headers, "content-type": content_type},
                body=body if body is None or isinstance(body, bytes) else msgspec.json.encode(body),
                request_timeout=TIMEOUT_SECONDS,
                max_retries=0,
            )
            if is_json := isinstance(reply, bytes) and bool(reply):
                reply = msgspec.json.decode(reply, type=shape if meta.status < 300 else Any)
        except msgspec.ValidationError as error:
            raise self.failure(Reply(meta.status, {"error": str(error)})) from error
        except (SerializationError, msgspec.DecodeError) as error:
            raise Unavailable(self.url, "its answer is not JSON", _CHECK_ADDRESS) from error
        except TransportError as error:
            if isinstance(error, SSLError) and (refused := self._tls_failure(_root_cause(error))):
                raise refused from error
            raise Unavailable(self.url, f"cannot reach it ({_root_cause(error)})", _CHECK_ADDRESS) from error
        if meta.status in allow or (meta.status < 300 and is_json):
            return Reply(meta.status, reply)
        raise self.failure(Reply(meta.status, reply))

    def _tls_failure(self, cause: str) -> BatchscopeError | None:
        """None for a handshake that was merely cut off, as by a server that is stopping."""
        if found := re.search(r"certificate verify failed: (.*?)\.? \(_ssl|(hostname .* doesn't match.*)", cause):
            fix = "Check elasticsearch_ca, and name the server as its certificate does."
            return BatchscopeError(self.url, f"its certificate is not trusted ({found[1] or found[2]})", fix)
        if re.search("WRONG_VERSION_NUMBER|record layer failure", cause):
            return BatchscopeError(self.url, "it does not use TLS", "Begin the address with http://.")
        return None

    def failure(self, reply: Reply) -> BatchscopeError:
        cause = f"it answered {reply.status} ({reason(reply.body)})"
        if reply.status in (408, 429) or reply.status >= 500:
            return Unavailable(self.url, cause, "Check the server's load, free disk space and health.")
        if reply.status == 401:
            fix = "Give the right user and password (elasticsearch_user, elasticsearch_password)."
            if self._headers.get("authorization", "").startswith("ApiKey"):
                fix = "Give a valid elasticsearch_api_key, in its encoded form."
            return BatchscopeError(self.url, cause, fix)
        if reply.status == 403:
            return BatchscopeError(self.url, cause, "Give the user the privileges in docs/elasticsearch.md.")
        return BatchscopeError(self.url, cause, "Check that this is Elasticsearch or OpenSearch, and read its log.")

    def close(self) -> None:
        self._client.close()


def _authorization(settings: Settings) -> str | None:
    user, password, key = settings.elasticsearch_user, settings.elasticsearch_password, settings.elasticsearch_api_key
    if bool(user) != bool(password):
        raise WrongUsage("elasticsearch_user", "it goes together with elasticsearch_password", "Set both or neither.")
    if key and user:
        raise WrongUsage("elasticsearch_api_key", "elasticsearch_user is set as well", "Keep one of the two.")
    if key:
        # The HTTP library would quote a header that it cannot send.
        if not re.fullmatch(r"[\w+/=-]+", key.strip(), re.ASCII):
            raise WrongUsage("elasticsearch_api_key", "it is not base64", "Give the key's `encoded` form.")
        return f"ApiKey {key.strip()}"
    basic = base64.b64encode(f"{user}:{password}".encode(errors="surrogateescape")).decode()
    return f"Basic {basic}" if user else None


def reason(body: object) -> str:
    """The server's explanation, from a reply or from one item of a bulk reply."""
    error = body.get("error") if isinstance(body, dict) else None
    if not isinstance(error, dict):
        return str(error or "no reason given")[:300]
    error = (error.get("root_cause") or [error])[0]
    return f"{error.get('type')}: {error.get('reason')}"[:300]


def _root_cause(error: TransportError) -> str:
    cause: BaseException = error.errors[0] if error.errors else error
    while deeper := cause.__cause__ or cause.__context__:
        cause = deeper
    return getattr(cause, "strerror", None) or str(cause)
