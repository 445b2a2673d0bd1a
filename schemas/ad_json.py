"""A whole ClassAd as JSON text.

orjson is faster than msgspec over an object with a hundred keys. It refuses huge integers, which a file of ads can
hold, so those go to msgspec. One of over 64 bits, and so beyond HTCondor, may be read back as a float.
"""

from typing import Any

import msgspec
import orjson


def encode(attributes: dict[str, Any]) -> bytes:
    try:
        return orjson.dumps(attributes)
    except orjson.JSONEncodeError:
        return msgspec.json.encode(attributes)


def decode(text: str | bytes) -> dict[str, Any]:
    """Raises msgspec.DecodeError or RecursionError unless the text is a JSON object."""
    try:
        if type(attributes := orjson.loads(text)) is dict:
            return attributes
    except orjson.JSONDecodeError:
        pass
    return msgspec.json.decode(text, type=dict[str, Any])
