"""Bulk requests, in which every action carries a version so that a replay is harmless."""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from batchscope.schemas.dead_letters import DeadLetter, refusal
from batchscope.schemas.errors import BadInput, Unavailable
from batchscope.stores.elasticsearch.client import Client, Reply, reason

REQUEST_BYTES = 4_000_000
# One longer id makes the server refuse the whole request.
MAX_ID_BYTES = 512
_HASHED = "sha256:"
# These come with status 400, though the document is not at fault.
_FAULTS_OF_THE_INDEX = ("index_closed_exception", "validation_exception")


class Action(NamedTuple):
    place: str
    lines: bytes


def bounded_id(id_: str) -> str:
    """The id itself where the server accepts it, otherwise its hash."""
    encoded = id_.encode(errors="surrogatepass")
    if 0 < len(encoded) <= MAX_ID_BYTES and not id_.startswith(_HASHED):
        return id_
    return _HASHED + hashlib.sha256(encoded).hexdigest()


def write(index: str, id_: str, version: int, source: bytes) -> Action:
    return Action(f"{index}/{id_}", b"%b\n%b\n" % (_header("index", index, id_, version), source))


def delete(index: str, id_: str, version: int) -> Action:
    return Action(f"{index}/{id_}", _header("delete", index, id_, version) + b"\n")


def send(client: Client, actions: Iterable[Action]) -> list[DeadLetter]:
    refused: list[DeadLetter] = []
    request: list[Action] = []
    size = 0
    for action in actions:
        if request and size + len(action.lines) > REQUEST_BYTES:
            refused += _post(client, request)
            request, size = [], 0
        request.append(action)
        size += len(action.lines)
    return refused + _post(client, request) if request else refused


def _header(verb: str, index: str, id_: str, version: int) -> bytes:
    return msgspec.json.encode(
        {verb: {"_index": index, "_id": id_, "version": version, "version_type": "external_gte"}}
    )


def _post(client: Client, actions: list[Action]) -> list[DeadLetter]:
    body = b"".join(action.lines for action in actions)
    reply = client.request("POST", "/_bulk?filter_path=errors,items.*.status,items.*.error", body, allow=(413,))
    if reply.status == 413:
        if len(actions) == 1:
            cause = f"at {len(body):,} bytes it is too large for {client.url}"
            return [refusal(BadInput(actions[0].place, cause, "Raise the server's http.max_content_length."))]
        half = len(actions) // 2
        return _post(client, actions[:half]) + _post(client, actions[half:])
    if "errors" not in reply.body:
        raise client.failure(reply)
    if not reply.body["errors"]:
        return []
    refused = []
    for action, item in zip(actions, reply.body["items"], strict=True):
        [(verb, result)] = item.items()
        status = result["status"]
        # 409: the server has a higher version.
        if status < 300 or status == 409 or (verb, status) == ("delete", 404):
            continue
        cause = reason(result)
        if status == 400 and not cause.startswith(_FAULTS_OF_THE_INDEX):
            refused.append(refusal(BadInput(action.place, cause, "Correct the input that it was made from.")))
        elif status < 429 and not cause.startswith("security_exception"):
            raise Unavailable(client.url, cause, "Make that index writable.")
        else:
            raise client.failure(Reply(status, result))
    return refused
