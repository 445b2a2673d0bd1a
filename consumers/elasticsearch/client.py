"""Plain REST through the `elasticsearch` client's transport, since its high-level methods refuse OpenSearch."""

from collections.abc import Container
from typing import Any, NamedTuple

import msgspec
from elasticsearch import Elasticsearch, SerializationError, TransportError

from batchscope.runtime.addresses import parse_http
from batchscope.schemas.errors import BatchscopeError, Unavailable

DEFAULT_PORT = 9200
TIMEOUT_SECONDS = 60
_CHECK_ADDRESS = "Check that the server is up, and that --elasticsearch has its address."


class Reply(NamedTuple):
    status: int
    body: Any


class Client:
    def __init__(self, address: str) -> None:
        parsed = parse_http(address, "--elasticsearch", DEFAULT_PORT)
        self.url = parsed.url
        self._headers = {"accept": "application/json"}
        if parsed.authorization:
            # The transport does not send the credentials that its client was given.
            self._headers["authorization"] = parsed.authorization
        self._client = Elasticsearch(self.url)

    def request(self, method: str, path: str, body: object = None, *, allow: Container[int] = ()) -> Reply:
        """Send JSON, or bytes as JSON lines. An error status that is not allowed raises."""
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
        except SerializationError as error:
            raise Unavailable(self.url, "its answer is not JSON", _CHECK_ADDRESS) from error
        except TransportError as error:
            raise Unavailable(self.url, f"cannot reach it ({_root_cause(error)})", _CHECK_ADDRESS) from error
        if meta.status in allow or (meta.status < 300 and isinstance(reply, dict)):
            return Reply(meta.status, reply)
        raise self.failure(Reply(meta.status, reply))

    def failure(self, reply: Reply) -> BatchscopeError:
        cause = f"it answered {reply.status} ({reason(reply.body)})"
        if reply.status in (408, 429) or reply.status >= 500:
            return Unavailable(self.url, cause, "Check the server's load, free disk space and health.")
        if reply.status == 401:
            return BatchscopeError(
                self.url, cause, "Give the right user and password, as in https://USER:PASSWORD@HOST."
            )
        if reply.status == 403:
            return BatchscopeError(self.url, cause, "Give the user the privileges in docs/elasticsearch.md.")
        return BatchscopeError(self.url, cause, "Check that this is Elasticsearch or OpenSearch, and read its log.")

    def close(self) -> None:
        self._client.close()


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
