"""A collector whose answers a test chooses."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class FakeCollector:
    """`answer(events)` may return (status, headers, body) in place of taking the events."""

    def __init__(self, port=0):
        self.events = []
        self.requests = []
        self.answer = lambda events: None
        collector = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                events = [json.loads(line) for line in body.split(b"\n")]
                collector.requests.append((time.monotonic(), self.path, self.headers))
                if (answer := collector.answer(events)) is None:
                    collector.events += events
                    answer = (200, {}, {"accepted": len(events), "rejected": []})
                status, headers, reply = answer
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(json.dumps(reply).encode())

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
        self._server.handle_error = lambda *_: None  # Tests kill its clients.
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def of_type(self, kind):
        return [event for event in self.events if event["type"] == kind]

    @property
    def finished(self):
        return [event for event in self.of_type("call") if event["status"] != "running"]
