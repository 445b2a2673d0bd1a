"""A real `batchscope serve` on a free port."""

import json
import re
import tempfile
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.support.processes import Service


@contextmanager
def serving(*arguments, command="serve", **settings):
    """Yields an HTTP client, whose `base_url` is the server's: `serving("--data", folder, serve_keys={"a": "b"})`."""
    env = {
        f"BATCHSCOPE_{name.upper()}": value if isinstance(value, str) else json.dumps(value)
        for name, value in settings.items()
    }
    with tempfile.TemporaryDirectory() as folder:
        service = Service([command, *arguments, "--port", 0], env, Path(folder) / "log")
        try:
            service.wait_for("Serving on")
            url = re.search(r"Serving on (\S+)/", service.log)[1]
            with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
                yield client
            service.stop()
        finally:
            service.kill()
            print(service.log)
