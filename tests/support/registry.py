"""A stub of the two calls of Confluent's schema registry that batchscope makes. No real registry can be installed."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class StubRegistry(ThreadingHTTPServer):
    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.logins = set()
        self.schemas, self.subjects = [], set()
        # An HTTP status to answer everything with.
        self.failing = None

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        number = self.path.partition("?")[0].removeprefix("/schemas/ids/")
        if not number.isdecimal():
            self.answer(404, {"error_code": 404, "message": "HTTP 404 Not Found"})
        elif 0 < int(number) <= len(self.server.schemas):
            self.answer(200, {"schema": self.server.schemas[int(number) - 1]})
        else:
            self.answer(404, {"error_code": 40403, "message": "Schema not found"})

    def do_POST(self):
        text = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["schema"]
        self.server.subjects.add(self.path.split("/")[2])
        if text not in self.server.schemas:
            self.server.schemas.append(text)
        self.answer(200, {"id": self.server.schemas.index(text) + 1})

    def answer(self, status, body):
        self.server.logins.add(base64.b64decode(self.headers.get("Authorization", "")[6:]).decode())
        if self.server.failing:
            status, body = self.server.failing, {"error_code": self.server.failing, "message": "failing"}
        content = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass
