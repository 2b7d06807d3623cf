"""An HTTP client and a webhook receiver, on loopback."""

import json
import socket
import threading
import time
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def fetch_url(url, headers=None):
    """Return the status and body of a GET request; status 0 if the connection fails."""
    try:
        with _OPENER.open(
            urllib.request.Request(url, headers=headers or {}), timeout=30
        ) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError:
        return 0, ""


class WebhookReceiver:
    """Record webhooks. Respond with each (status, headers) in `replies`, then with `status`.

    A request whose body contains `rejected_text` gets the status 400.
    """

    rejected_text = None

    def __init__(self):
        self.requests, self.accepted, self.replies, self.status = [], [], [], 200
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                self.time = time.monotonic()
                status, headers = (receiver.replies or [(receiver.status, {})]).pop(0)
                if receiver.rejected_text and receiver.rejected_text.encode() in self.body:
                    status = 400
                receiver.requests.append(self)
                if status == 200 and self.body:
                    receiver.accepted.append(json.loads(self.body))
                self.send_response(status)
                for name, value in ({"Content-Length": "0"} | headers).items():
                    self.send_header(name, value)
                self.end_headers()

            do_GET = do_POST

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.address = f"127.0.0.1:{self._server.server_port}"
        self.url = f"http://{self.address}/hook"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
