"""A model hub and a proxy on loopback, and `prepare_model` in a process of its own that talks to them."""

import contextlib
import hashlib
import json
import os
import select
import socket
import socketserver
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock

from indexer.models.obtain import obtain_model

PREPARE = """
import json, os, sys
from indexer.models.prepare import prepare_model
from indexer.report.errors import IndexerError
if constants := json.loads(os.environ.get("DOWNLOAD_CONSTANTS", "{}")):
    from indexer.models import download
    vars(download).update(constants)
report = {"notices": []}
try:
    name, may_fall_back = sys.argv[1], sys.argv[2] == "True"
    model = prepare_model(name, may_fall_back=may_fall_back, notify=report["notices"].append)
    report |= {"name": model.name, "fingerprint": model.fingerprint}
except IndexerError as error:
    report |= {"error": error.code, "message": str(error)}
print(json.dumps(report | {"imported_torch": "torch" in sys.modules}))
"""


class Hub(ThreadingHTTPServer):
    """Serves `repos`. `fault` is an HTTP status, "silence", or for weights alone "break", "stall" or "flip".

    `script` has a fault for each next request for weights: one of those, or (status, headers).
    With `storage`, another `Hub`, weights are redirected there and offered through Xet, as on the real one.
    """

    def __init__(self, home):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.repos, self.fault, self.script, self.requests = {}, None, [], []
        self.commit, self.history = "1" * 40, {}  # The newest, and the folders of earlier ones.
        self.token, self.is_private, self.storage, self.xet, self.knows_ranges = None, False, None, None, True
        self.downloads, self.tokens_seen = [], set()  # Where each download of weights began, and when.
        self.closing, self.stalled = threading.Event(), threading.Event()
        self.home, self.url = home, f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *error):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def environment(self, constants=None, **variables):
        """A user's, who has none of this machine's settings for the hub and for proxies."""
        ours = {"HF_ENDPOINT": self.url, "HF_HOME": str(self.home / "hub")}
        ours["DOWNLOAD_CONSTANTS"] = json.dumps({"PAUSES": [0.01] * 2} | (constants or {}))
        ours |= {"XDG_DATA_HOME": str(self.home / "data"), **variables}
        return {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("HF_") and not name.lower().endswith("_proxy")
        } | ours

    def start_preparing(self, name, may_fall_back=False, **variables):
        command = [sys.executable, "-c", PREPARE, name, str(may_fall_back)]
        return subprocess.Popen(
            command, env=self.environment(**variables), stdout=subprocess.PIPE, stderr=subprocess.PIPE
        )

    def prepare(self, *arguments, **variables):
        return report_of(self.start_preparing(*arguments, **variables))

    def obtain(self, name, **options):
        """For a model that must be converted: its process is a warm one, which has imported torch already."""
        environment = self.environment(HF_HUB_DISABLE_TELEMETRY="1")  # A fork does not import indexer anew.
        with mock.patch.dict(os.environ, environment, clear=True):
            return obtain_model(name, **options)


def report_of(process):
    output, errors = process.communicate()
    assert errors == b""
    return json.loads(output)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, is_weights = self.server, self.path.endswith(".safetensors")
        hub.requests.append(self.path)
        hub.tokens_seen.add(token := self.headers.get("Authorization"))
        fault = hub.script.pop(0) if is_weights and hub.script else hub.fault
        if fault == "silence":
            return hub.closing.wait()
        if isinstance(fault, int | tuple):
            return self._answer(*fault) if isinstance(fault, tuple) else self._answer(fault)
        if token != f"Bearer {hub.token}" and (token or hub.is_private):
            return self._answer(401, {"X-Error-Message": "Invalid credentials in Authorization header"})
        if "/xet-read-token/" in self.path:
            access = {"X-Xet-Cas-Url": hub.xet.url, "X-Xet-Access-Token": "none"}
            return self._answer(200, access | {"X-Xet-Token-Expiration": 4_000_000_000}, b"{}")
        repo, _, rest = self.path[1:].partition("/resolve/")
        if repo not in hub.repos:
            return self._answer(404)
        commit, _, file = rest.partition("/")
        commit = hub.commit if commit == "main" else commit
        if (folder := (hub.history | {hub.commit: hub.repos[repo]}).get(commit)) is None:
            return self._answer(404, {"X-Error-Code": "RevisionNotFound"})
        if not (path := folder / file).is_file():
            return self._answer(404, {"X-Error-Code": "EntryNotFound"})
        content = path.read_bytes()
        headers = {"ETag": f'"{hashlib.sha256(content).hexdigest()}"', "X-Repo-Commit": commit}
        if not is_weights:
            name = hashlib.sha1(b"blob %d\0%s" % (len(content), content)).hexdigest()
            return self._answer(200, headers | {"ETag": f'"{name}"'}, content)
        if hub.storage:
            headers |= {
                "X-Linked-Etag": headers["ETag"],
                "X-Linked-Size": len(content),
                "X-Xet-Hash": "2" * 64,
            }
            headers["X-Xet-Refresh-Route"] = f"{hub.url}/api/models/{repo}/xet-read-token/main"
            return self._answer(302, headers | {"Location": hub.storage.url + self.path})
        return self._send_weights(content, headers, fault)

    do_HEAD = do_GET

    def _send_weights(self, content, headers, fault):
        hub, start = self.server, 0
        if hub.knows_ranges and (asked := self.headers.get("Range")):
            start = int(asked.removeprefix("bytes=").partition("-")[0])
            headers["Content-Range"] = f"bytes {start}-{len(content) - 1}/{len(content)}"
        if fault == "flip":
            content = content[:-1] + bytes([content[-1] ^ 0x40])
        if self.command == "GET":
            hub.downloads.append((start, time.monotonic()))
        end = len(content) // 2 if fault in ("break", "stall") else None
        self._answer(
            206 if start else 200, headers | {"Content-Length": len(content) - start}, content[start:end]
        )
        if fault == "stall" and self.command == "GET":
            hub.stalled.set()
            hub.closing.wait()

    def _answer(self, status, headers=None, content=b""):
        with contextlib.suppress(OSError):
            self.send_response(status)
            for name, value in ({"Content-Length": len(content)} | (headers or {})).items():
                self.send_header(name, str(value))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(content)

    def log_message(self, *arguments):
        pass


class SocksProxy(socketserver.ThreadingTCPServer):
    """SOCKS 5, which leads to the hub whatever address is asked for."""

    daemon_threads = True

    def __init__(self, hub):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.hub, self.address, self.connections = hub, f"127.0.0.1:{self.server_address[1]}", 0
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        self.server.connections += 1
        for reply in (b"\5\0", b"\5\0\0\1" + bytes(6)):  # To the greeting, and to the address.
            self.request.recv(512)
            self.request.sendall(reply)
        with socket.create_connection(self.server.hub.server_address) as hub, contextlib.suppress(OSError):
            other = {hub: self.request, self.request: hub}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(1 << 16):
                other[ready].sendall(data)
