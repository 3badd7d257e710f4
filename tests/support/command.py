"""The `indexer` command, run as a user runs it."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np

from tests.support import warm

EXECUTABLE = Path(sys.executable).with_name("indexer.exe" if sys.platform == "win32" else "indexer")
LIKE_MACOS = {"LIKE_MACOS": "1", "PYTHONPATH": str(Path(__file__).with_name("saboteur"))}


class Command:
    def __init__(self, index, model):
        self.index = Path(index)
        self.environment = os.environ | {"INDEXER_INDEX": str(index), "INDEXER_MODEL": model}
        self.environment |= LIKE_MACOS if os.environ.get("LIKE_MACOS") else {}
        self._started = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._started:
            if process.poll() is None:
                with contextlib.suppress(ProcessLookupError):
                    process.kill() if sys.platform == "win32" else os.killpg(process.pid, signal.SIGKILL)
                process.wait()

    def start(self, *arguments, env=None, **options):
        """In a process group of its own, as a shell starts it."""
        options = {
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "errors": "surrogateescape",
        } | options
        command = [EXECUTABLE, *(os.fspath(a) if isinstance(a, os.PathLike) else str(a) for a in arguments)]
        options |= {} if sys.platform == "win32" else {"process_group": 0}
        process = warm.popen(warm.COMMAND, command, env=self.environment | (env or {}), **options)
        self._started.append(process)
        return process

    def __call__(self, *arguments, expect=0, **options):
        process = self.start(*arguments, **options)
        stdout, stderr = process.communicate()
        assert "Traceback" not in str(stderr), stderr
        assert process.returncode == expect, f"exit {process.returncode}\n{stdout}\n{stderr}"
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def quarantine(self):
        """Each quarantined file's reason, by name."""
        return {Path(entry["path"]).name: entry["reason"] for entry in self.json("quarantine", "list")}

    def vectors(self):
        """Each searchable path's vector."""
        exported = self.index.with_name(f"{self.index.name}.npz")
        self("export", exported)
        with np.load(exported) as arrays:
            return dict(zip(map(str, arrays["paths"]), arrays["vectors"].astype(np.float32), strict=True))
