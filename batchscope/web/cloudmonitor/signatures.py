"""Checks who signed a request, under the classic SDK's scheme or the current one's."""

import base64
import hashlib
import heapq
import hmac
import re
import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import NamedTuple
from urllib.parse import parse_qsl, quote

from batchscope.query.times import iso
from batchscope.schemas.errors import WrongUsage
from batchscope.web.cloudmonitor.errors import Refused

MAX_SKEW_SECONDS = 15 * 60
MAX_NONCES_PER_KEY = 100_000

_ACS3 = "ACS3-HMAC-SHA256"
_AUTHORIZATION = re.compile(rf"{_ACS3} Credential=(.+), ?SignedHeaders=([\w;-]+), ?Signature=(\w+)")
_MUST_BE_SIGNED = ("x-acs-action", "x-acs-version", "x-acs-date", "x-acs-signature-nonce")
_CLASSIC_NEEDS = ("Action", "Version", "AccessKeyId", "Timestamp", "SignatureNonce", "Signature")


class Received(NamedTuple):
    method: str
    query: str
    # By lower-case name.
    headers: Mapping[str, str]
    body: bytes


class Call(NamedTuple):
    """Only what the signature covers."""

    key_id: str
    action: str
    version: str
    timestamp: str
    nonce: str
    parameters: Mapping[str, str]


class Nonces:
    """Each key's nonces, kept until their requests would be refused as stale anyway."""

    def __init__(self, capacity: int = MAX_NONCES_PER_KEY) -> None:
        self._capacity = capacity
        self._lock = threading.Lock()
        self._seen: defaultdict[str, set[bytes]] = defaultdict(set)
        self._by_expiry: defaultdict[str, list[tuple[float, bytes]]] = defaultdict(list)

    def use(self, key_id: str, nonce: str, expires: float, now: float) -> None:
        # A digest, so that a long nonce takes no more room.
        digest = hashlib.blake2b(nonce.encode(), digest_size=16).digest()
        with self._lock:
            seen, by_expiry = self._seen[key_id], self._by_expiry[key_id]
            while by_expiry and by_expiry[0][0] < now:
                seen.remove(heapq.heappop(by_expiry)[1])
            if digest in seen:
                raise Refused("SignatureNonceUsed", "This request was already made. Sign it again with a new nonce.")
            # Making room would let the forgotten request be repeated.
            if len(seen) >= self._capacity:
                cause = f"This key made {self._capacity} requests within {MAX_SKEW_SECONDS // 60} minutes"
                raise Refused("Throttling.User", f"{cause}. Wait, and ask less often.")
            seen.add(digest)
            heapq.heappush(by_expiry, (expires, digest))


def authenticate(received: Received, keys: Mapping[str, str], nonces: Nonces, now: float) -> Call:
    if not keys:
        fix = "Set serve_keys on the server, and use a key's name as the AccessKeyId and its value as the secret."
        raise Refused("AccessForbidden", f"This server has no access keys. {fix}")
    is_current = received.headers.get("authorization", "").startswith("ACS3-")
    call = _verify_current(received, keys) if is_current else _verify_classic(received, keys)
    try:
        signed_at = datetime.strptime(call.timestamp, "%Y-%m-%dT%H:%M:%SZ").replace(tzinfo=UTC).timestamp()
    except ValueError:
        raise Refused("InvalidTimeStamp.Format", f"Write the request's time in UTC, as {iso(now)}.") from None
    if abs(now - signed_at) > MAX_SKEW_SECONDS:
        cause = f"The request is dated {call.timestamp}, over {MAX_SKEW_SECONDS // 60} minutes from {iso(now)}"
        raise Refused("InvalidTimeStamp.Expired", f"{cause}. Check both clocks, and sign it again.")
    nonces.use(call.key_id, call.nonce, signed_at + MAX_SKEW_SECONDS, now)
    return call


def _verify_classic(received: Received, keys: Mapping[str, str]) -> Call:
    given = _parameters(received)
    if missing := [name for name in _CLASSIC_NEEDS if not given.get(name)]:
        raise Refused("IncompleteSignature", f"The request lacks {', '.join(missing)}. Send it with an Alibaba SDK.")
    if given.get("SignatureMethod") != "HMAC-SHA1":
        raise Refused("IncompleteSignature", "SignatureMethod must be HMAC-SHA1.")
    signature = given.pop("Signature")
    text = f"{received.method}&%2F&{quote(_canonical(given.items()), safe='')}"
    digest = hmac.digest(f"{_secret(keys, given['AccessKeyId'])}&".encode(), text.encode(), "sha1")
    _compare(signature, base64.b64encode(digest).decode(), text)
    return Call(
        given["AccessKeyId"], given["Action"], given["Version"], given["Timestamp"], given["SignatureNonce"], given
    )


def _verify_current(received: Received, keys: Mapping[str, str]) -> Call:
    headers = received.headers
    match = _AUTHORIZATION.fullmatch(headers["authorization"])
    if not match:
        form = f"{_ACS3} Credential=ID,SignedHeaders=NAMES,Signature=HEX"
        raise Refused("IncompleteSignature", f"The Authorization header must read {form}.")
    key_id, signed_names, signature = match.groups()
    names = signed_names.split(";")
    if missing := [name for name in _MUST_BE_SIGNED if name not in names or not headers.get(name)]:
        raise Refused("IncompleteSignature", f"Send and sign the headers {', '.join(missing)}.")
    lines = [
        received.method,
        "/",  # also behind a proxy's path prefix, which the SDK takes for part of the host
        _canonical(parse_qsl(received.query, keep_blank_values=True)),
        "".join(f"{name}:{headers.get(name, '').strip()}\n" for name in names),
        signed_names,
        hashlib.sha256(received.body).hexdigest(),
    ]
    canonical_request = "\n".join(lines)
    text = f"{_ACS3}\n{hashlib.sha256(canonical_request.encode()).hexdigest()}"
    _compare(signature, hmac.digest(_secret(keys, key_id).encode(), text.encode(), "sha256").hex(), text)
    action, version, timestamp, nonce = (headers[name] for name in _MUST_BE_SIGNED)
    return Call(key_id, action, version, timestamp, nonce, _parameters(received))


def _parameters(received: Received) -> dict[str, str]:
    is_form = received.headers.get("content-type", "").startswith("application/x-www-form-urlencoded")
    form = received.body.decode(errors="replace") if is_form else ""
    parameters: dict[str, str] = {}
    for name, value in parse_qsl(f"{received.query}&{form}", keep_blank_values=True):
        if parameters.setdefault(name, value) != value:
            raise WrongUsage(name, "it is given twice", "Give it once.")
    return parameters


def _canonical(parameters: Iterable[tuple[str, str]]) -> str:
    return "&".join(f"{quote(name, safe='')}={quote(value, safe='')}" for name, value in sorted(parameters))


def _secret(keys: Mapping[str, str], key_id: str) -> str:
    if key_id not in keys:
        raise Refused("InvalidAccessKeyId.NotFound", "There is no such AccessKeyId. Use a name from serve_keys.")
    return keys[key_id]


def _compare(given: str, expected: str, text: str) -> None:
    if not hmac.compare_digest(given.encode(), expected.encode()):
        # The classic SDK takes what follows the first colon for the signed text, and crashes if there is none.
        raise Refused("SignatureDoesNotMatch", f"The signature is wrong. Check the secret. The text to sign is:{text}")
