"""A loopback server that answers as the Hugging Face hub does: a listing, then a redirect to a file store."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

from huggingface_hub import constants

COMMIT = "c0ffee" * 6 + "abcd"


class Hub(ThreadingHTTPServer):
    """``faults`` are used up one a transfer: ``cut`` stops half way, ``damage`` changes a byte."""

    def __init__(self, repository, files):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.repository, self.files = repository, files
        self.faults, self.transfers, self.status = [], [], 200
        self.url = f"http://127.0.0.1:{self.server_port}"


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, body=b"", sent=None, **headers):
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:sent])

    def do_GET(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        digests = {name: hashlib.sha256(content).hexdigest() for name, content in hub.files.items()}
        resolved = re.fullmatch(rf"(?:/datasets)?/{hub.repository}/resolve/{COMMIT}/(.+)", path)
        if hub.status != 200:
            self.reply(hub.status)
        elif re.fullmatch(rf"/api/(models|datasets)/{hub.repository}", path):
            sizes = {name: len(content) for name, content in hub.files.items()}
            siblings = [
                {"rfilename": name, "size": size, "lfs": {"size": size, "sha256": digests[name], "pointerSize": 130}}
                for name, size in sizes.items()
            ]
            self.reply(200, json.dumps({"id": hub.repository, "sha": COMMIT, "siblings": siblings}).encode())
        elif resolved:
            digest, size = digests[resolved[1]], len(hub.files[resolved[1]])
            store = f"http://localhost:{hub.server_port}/store/{digest}"
            self.reply(302, Location=store, X_Repo_Commit=COMMIT, X_Linked_Etag=f'"{digest}"', X_Linked_Size=size)
        elif path.startswith("/store/"):
            self.transfer(next(name for name, digest in digests.items() if path.endswith(digest)))
        else:
            self.reply(404)

    do_HEAD = do_GET

    def transfer(self, name):
        hub, content = self.server, self.server.files[name]
        start = int(re.search(r"\d+", self.headers.get("Range", "0"))[0])
        hub.transfers.append(name)
        fault = hub.faults.pop(0) if hub.faults else None
        body = content[start:-1] + bytes([content[-1] ^ (fault == "damage")])
        partial = {"Content_Range": f"bytes {start}-{len(content) - 1}/{len(content)}"} if start else {}
        self.reply(206 if start else 200, body, len(body) // 2 if fault == "cut" else None, **partial)


@contextmanager
def serving_hub(repository, files, monkeypatch, folder):
    """Point this process and its children at a new hub, with an empty cache."""
    hub = Hub(repository, files)
    threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
    environment = {"HF_ENDPOINT": hub.url, "HF_HOME": folder / "hf", "HF_HUB_DISABLE_IMPLICIT_TOKEN": 1}
    environment |= {"MARSDEM_OFFLINE": 0, "MARSDEM_CACHE": folder / "cache", "NO_PROXY": "127.0.0.1,localhost"}
    for name, value in environment.items():
        monkeypatch.setenv(name, str(value))
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, hub.url)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "ENDPOINT", hub.url)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    try:
        yield hub
    finally:
        hub.shutdown()
        hub.server_close()
