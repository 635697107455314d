"""An OpenAI-compatible server on loopback that answers, and fails, as a test tells it to."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SILENCE = object()


class _Server(ThreadingHTTPServer):
    request_queue_size = 64


def completion(**message):
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", **message}}
    return 200, {"choices": [choice]}


@contextmanager
def stand_in(answer):
    """`answer(request)` gives text, SILENCE, or (status, body[, headers]). See `url` and `seen`."""
    closing = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.seen.append((self.headers, request))
            given = answer(request)
            if given is SILENCE:
                closing.wait()
                return
            status, body, *more = completion(content=given) if isinstance(given, str) else given
            headers = {"Content-Type": "application/json", "Retry-After-Ms": "1", **(more[0] if more else {})}
            with suppress(ConnectionError):
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

        def log_message(self, *_):
            pass

    with _Server(("127.0.0.1", 0), Handler) as server:
        server.seen, server.url = [], f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            closing.set()
            server.shutdown()
