"""Alerts to deliver, and real servers on loopback that keep what they are sent."""

import email.policy
import json
import threading
from contextlib import contextmanager
from email import message_from_bytes
from http.server import BaseHTTPRequestHandler, HTTPServer

from aiosmtpd.controller import Controller

from batchscope.schemas.alerts import Alert
from deploy.local.network import HOST, free_port


def alert(user="ana", job="7", rule="idle_cores", time=0, **fields):
    usual = {"subject": f"alpha/{job}", "cluster": "alpha", "evidence": "It idles.", "fix": "Cancel it."}
    return Alert(time=time, rule=rule, user=user, job=job, **usual | fields)


class MailServer:
    """`replies` has the answer to give for a recipient, in place of taking the mail."""

    def __init__(self):
        self._port, self._controller = free_port(), None
        self.url, self.mails, self.replies = f"smtp://{HOST}:{self._port}", [], {}

    def start(self):
        self._controller = Controller(self, HOST, self._port, ready_timeout=30)
        self._controller.start()
        return self

    def close(self):
        if self._controller:
            self._controller.stop()

    async def handle_RCPT(self, server, session, envelope, address, options):
        envelope.rcpt_tos.append(address)
        return self.replies.get(address, "250 OK")

    async def handle_DATA(self, server, session, envelope):
        self.mails.append((envelope.rcpt_tos, message_from_bytes(envelope.content, policy=email.policy.default)))
        return "250 OK"


@contextmanager
def webhook():
    """Yields a server with the `url` to post to, its `posts`, and the `status` that it answers with."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if server.status == 200:
                server.posts.append(body)
            self.send_response(server.status)
            self.end_headers()

    with HTTPServer((HOST, 0), Handler) as server:
        server.url, server.posts, server.status = f"http://{HOST}:{server.server_port}/hooks/hush", [], 200
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()
