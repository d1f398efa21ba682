"""A loopback server of one file, by ranges of bytes."""

import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Ranges(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self._begin(200, {"Content-Length": len(self.server.content), "Accept-Ranges": "bytes"})

    def do_GET(self):
        content = self.server.content
        first, last = map(int, re.findall(r"\d+", self.headers["Range"]))
        shift = 2 if self.server.is_lying and last - first > len(content) // 100 else 0
        body = content[first - shift : last + 1 - shift]
        sent = f"bytes {first - shift}-{first - shift + len(body) - 1}/{len(content)}"
        self._begin(206, {"Content-Length": len(body), "Content-Range": sent})
        self.wfile.write(body)

    def log_message(self, *_):
        pass

    def _begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()


@contextmanager
def serving(path):
    """Yields the server, with its ``url``. Once ``is_lying`` is set, its large replies start two bytes early."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Ranges) as server:
        server.content = path.read_bytes()
        server.is_lying = False
        server.url = f"http://127.0.0.1:{server.server_port}/{path.name}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
