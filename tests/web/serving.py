"""Real servers on loopback, and a client that sends exactly what it is told to."""

import base64
import contextlib
import http.client
import json
import os
import queue
import threading
from urllib.parse import parse_qs, urlencode, urlsplit

from indexer.web import server
from indexer.web.access import Access

HOSTILE_NAME = "<img src=x onerror=window.attacked=1>.jpg"


class Client:
    def __init__(self, address):
        self.address = address
        self.port = urlsplit(address).port
        self.token = parse_qs(urlsplit(address).query).get("token", [None])[0]
        self.headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)

    def request(self, path, /, *, method="GET", body=None, headers=None, **values):
        query = urlencode(values, doseq=True, errors="surrogateescape")
        with contextlib.closing(self.connect()) as connection:
            connection.request(
                method, f"{path}?{query}" if query else path, body, self.headers | (headers or {})
            )
            response = connection.getresponse()
            response.body = response.read()
        return response

    def json(self, path, /, *, expect=200, **options):
        response = self.request(path, **options)
        assert response.status == expect, response.body
        return json.loads(response.body)

    def post(self, path, /, *, expect=200, headers=None, **values):
        body = json.dumps(values, default=_in_json)
        return self.json(path, method="POST", body=body, expect=expect, headers=headers)

    def search(self, **values):
        answer = self.post("/v1/search", **values)
        return answer.get("hits", answer)

    def window(self, **values):
        return self.json("/api/window", **values)

    def refs(self, **values):
        """Each photo's name in a link, by its file's name."""
        hits = self.window(reach=500, **values)["hits"]
        return {os.path.basename(hit["path"]): f"{hit['id']}-{hit['digest'][:16]}" for hit in hits}

    def originals(self, *refs, headers=None):
        return self.request(self.post("/api/originals", refs=refs)["address"], headers=headers)


def _in_json(value):
    return base64.b64encode(value).decode() if isinstance(value, bytes) else os.fspath(value)


class _FinishedError(Exception):
    pass


@contextlib.contextmanager
def served(index, host="127.0.0.1", port=0, **allowed):
    """Behaves as it would on `host`, but listens on loopback alone. Only another `host` has a token."""
    addresses, finished = queue.Queue(), threading.Event()

    def ready(address):
        addresses.put(address)
        finished.wait()
        raise _FinishedError

    def run():
        with contextlib.suppress(_FinishedError), server.listen("127.0.0.1", port) as listener:
            server.run(
                index, listener, Access(host, None if host == "127.0.0.1" else "t" * 32, **allowed), ready
            )

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield Client(addresses.get(timeout=60))
    finally:
        finished.set()
        thread.join()
