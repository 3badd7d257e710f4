"""moto's S3 server on loopback, behind a relay that fails as S3's documents say that it may."""

import contextlib
import http.client
import logging
import os
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

FAULTS = {"SlowDown": 503, "InternalError": 500, "ExpiredToken": 400, "AccessDenied": 403}


class Store(ThreadingHTTPServer):
    """`fault(path)` gives one of `FAULTS`, "stall", "cut" or None."""

    page_size = 3  # Of listings.

    def __init__(self):
        from moto.server import ThreadedMotoServer

        super().__init__(("127.0.0.1", 0), _Relay)
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self._moto = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        self._moto.start()
        self.behind, self.fault, self.requests = self._moto.get_host_and_port()[1], lambda _: None, []
        self.sent = Counter()  # The bytes of each object.
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.server_port}",
            "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{self.server_port}",
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_EC2_METADATA_SERVICE_ENDPOINT": f"http://127.0.0.1:{self.server_port}",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_MAX_ATTEMPTS": "2",
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
        self._moto.stop()

    def ask(self, method, path, body=None, headers=None):
        signed = {"Authorization": "AWS4-HMAC-SHA256 Credential=test/20260101/us-east-1/s3/aws4_request"}
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.behind)) as connection:
            connection.request(method, path, body, headers or signed)
            answer = connection.getresponse()
            return answer, answer.read()

    def fill(self, bucket, objects):
        for path, data in [("", None), *((f"/{key}", data) for key, data in objects)]:
            assert self.ask("PUT", f"/{bucket}{path}", data)[0].status == 200

    def reads(self):
        return [path for path in self.requests if "list-type" not in path]


class _Relay(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.server.requests.append(self.path)
        self.server.payer = self.headers["x-amz-request-payer"]
        fault = self.server.fault(self.path)
        if fault == "stall":
            time.sleep(2)
            return
        if fault in FAULTS:
            body = f"<Error><Code>{fault}</Code><Message>As asked for.</Message></Error>".encode()
            status, headers = FAULTS[fault], [("Content-Length", len(body))]
        else:
            is_unlimited = "list-type" in self.path and "max-keys" not in self.path
            path = self.path + f"&max-keys={self.server.page_size}" * is_unlimited
            answer, body = self.server.ask(self.command, path, None, dict(self.headers))
            status, headers = answer.status, answer.getheaders()
            self.server.sent[self.path] += len(body)
        self.send_response_only(status)
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        with contextlib.suppress(OSError):
            self.wfile.write(body[: len(body) // 2] if fault == "cut" else body)

    def do_POST(self):
        """As STS does, which takes a role's MFA code."""
        self.server.requests.append(body := self.rfile.read(int(self.headers["Content-Length"])).decode())
        headers = {name: value for name, value in self.headers.items() if name != "Content-Length"}
        answer, data = self.server.ask("POST", self.path, body, headers)
        self.send_response_only(answer.status)
        self.end_headers()
        self.wfile.write(data)

    do_HEAD = do_PUT = do_GET
