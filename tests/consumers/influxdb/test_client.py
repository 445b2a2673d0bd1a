"""InfluxDB 3 cannot be installed here, so a stand-in gives the answer that its source has for /write."""

import json

from batchscope.consumers.influxdb.client import Client
from batchscope.runtime.settings import Settings


def test_a_server_that_refuses_whole_requests_still_gets_every_good_line(monkeypatch):
    stored = []

    class Version3:
        def __init__(self, *_, **__):
            self.status, self.reason = 204, ""

        def request(self, _method, _target, body, _headers):
            if b"bad" in body:
                self.status = 400
            else:
                stored.extend(body.decode().splitlines())

        def getresponse(self):
            return self

        def read(self):
            detail = {"line_number": 1, "error_message": "invalid column type"}
            return json.dumps({"error": "parsing failed for write_lp endpoint", "data": detail}).encode()

        def close(self):
            pass

    monkeypatch.setattr("http.client.HTTPConnection", Version3)
    lines = [f"{'bad' if number in (7, 60) else 'good'} value={number}" for number in range(100)]
    [letter] = Client(Settings()).send(lines)
    assert stored == [line for line in lines if "good" in line]
    assert "invalid column type), and refused 1 more" in letter.reason
