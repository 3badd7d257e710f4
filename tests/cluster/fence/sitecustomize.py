"""Loaded by every process of these tests, through PYTHONPATH. It keeps them to loopback.

FENCE_LOG notes each attempt to leave it. FENCE_HIDDEN names a package that is to seem uninstalled.
FENCE_PORT is the only port that may be connected to, as behind a firewall.
"""

import os
import sys


def _watch(event, arguments):
    if event in ("socket.connect", "socket.bind", "socket.sendto") and isinstance(arguments[1], tuple):
        host, port = arguments[1][:2]
        if host not in ("127.0.0.1", "::1"):
            with open(os.environ["FENCE_LOG"], "a") as log:
                print(event, host, port, sys.orig_argv, file=log)
            raise PermissionError(f"{host} is not loopback")
        if event == "socket.connect" and os.environ.get("FENCE_PORT", str(port)) != str(port):
            raise ConnectionRefusedError(f"port {port} is closed")


sys.addaudithook(_watch)
if "FENCE_HIDDEN" in os.environ:
    sys.modules[os.environ["FENCE_HIDDEN"]] = None
