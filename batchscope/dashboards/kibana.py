"""The import of saved objects into Kibana or OpenSearch Dashboards."""

import http.client
import json
import re
import uuid
from contextlib import closing

from batchscope.dashboards.searches import Json, ndjson
from batchscope.runtime.addresses import HttpAddress
from batchscope.schemas.errors import BatchscopeError, Unavailable, WrongUsage

TIMEOUT_SECONDS = 60
_CHECK_ADDRESS = "Give the address of Kibana itself, with its base path, and --opensearch for OpenSearch Dashboards."
_CREDENTIALS = "Use https://USER:PASSWORD@HOST or kibana_api_key, with the right to manage saved objects."


def install(address: HttpAddress, api_key: str | None, objects: list[Json], opensearch: bool) -> None:
    headers = {"osd-xsrf" if opensearch else "kbn-xsrf": "true"}
    if api_key:
        if address.authorization:
            raise WrongUsage("kibana_api_key", "the address has a user too", "Give one of the two.")
        if not re.fullmatch(r"[!-~]+", api_key.strip()):
            raise WrongUsage("kibana_api_key", "it is not an API key", "Give the key in its encoded form.")
        headers["Authorization"] = f"ApiKey {api_key.strip()}"
    elif address.authorization:
        headers["Authorization"] = address.authorization
    status, reply = _upload(address, headers, ndjson(objects))
    cause = f"it answered {status} ({str(reply.get('message') or 'no result of an import')[:300]})"
    if status in (401, 403):
        raise BatchscopeError(address.url, cause, _CREDENTIALS)
    if status == 429 or status >= 500:
        raise Unavailable(address.url, cause, "Wait until it has started, and try again.")
    if status != 200 or "success" not in reply:
        raise BatchscopeError(address.url, cause, _CHECK_ADDRESS)
    if not reply["success"]:
        refused = [f"{item.get('id')}: {item.get('error', {}).get('type')}" for item in reply.get("errors", ())]
        cause = f"it refused {len(refused)} of {len(objects)} objects ({', '.join(refused)})"
        raise BatchscopeError(address.url, cause, "Read its log for the reason.")


def _upload(address: HttpAddress, headers: dict[str, str], text: str) -> tuple[int, Json]:
    """Follows no redirect, so the credentials go to this server only."""
    boundary = uuid.uuid4().hex
    body = (
        f'--{boundary}\r\nContent-Disposition: form-data; name="file"; filename="batchscope.ndjson"\r\n'
        f"Content-Type: application/ndjson\r\n\r\n{text}\r\n--{boundary}--\r\n"
    )
    headers = {**headers, "Content-Type": f"multipart/form-data; boundary={boundary}"}
    path = f"{address.path}/api/saved_objects/_import?overwrite=true"
    connect = http.client.HTTPSConnection if address.scheme == "https" else http.client.HTTPConnection
    try:
        with closing(connect(address.server, timeout=TIMEOUT_SECONDS)) as connection:
            connection.request("POST", path, body.encode(), headers)
            response = connection.getresponse()
            content = response.read()
    except (OSError, http.client.HTTPException) as error:
        cause = f"cannot reach it ({getattr(error, 'strerror', None) or error})"
        raise Unavailable(address.url, cause, "Check that it is up, and that this is its address.") from error
    try:
        reply = json.loads(content)
    except ValueError:
        reply = None
    return response.status, reply if isinstance(reply, dict) else {}
