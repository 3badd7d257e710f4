"""Faults that no file can cause, put into a command's processes from outside."""

import contextlib
import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.support import warm

SABOTEUR = Path(__file__).with_name("saboteur")


class Sabotage:
    """Gives environments that load `saboteur/sitecustomize.py`, and counts what fired there."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(exist_ok=True)

    def env(self, **faults):
        return {
            "PYTHONPATH": str(SABOTEUR),
            "SABOTAGE_FOLDER": str(self.folder),
            "SABOTAGE_FAULTS": json.dumps(faults),
        }

    def fired(self, name):
        path = self.folder / f"{name}.fired"
        return path.stat().st_size if path.exists() else 0

    def chunks(self):
        """With `log_chunks`, the paths in each chunk that a decoder has begun."""
        return [
            list(map(Path, json.loads(line))) for line in (self.folder / "chunks").read_text().splitlines()
        ]

    def system_files(self, *, mount_type, mount_point, options="rw", cgroup="0::/\n"):
        """Stand-ins for /proc's lists, with one mount besides the root."""
        if os.environ.get("LIKE_MACOS"):
            pytest.skip("macOS has no /proc")
        mountinfo = (
            f"1 0 8:1 / / rw - ext4 /dev/sda rw\n2 1 0:9 / {mount_point} rw - {mount_type} x {options}\n"
        )
        replacements = {}
        for name, text in {"mountinfo": mountinfo, "cgroup": cgroup}.items():
            (self.folder / name).write_text(text)
            replacements[f"/proc/self/{name}"] = str(self.folder / name)
        return replacements


class FailingDisk(contextlib.ExitStack):
    """See `saboteur/failing_disk.c`."""

    def __init__(self, folder):
        super().__init__()
        library, self._log = folder / "failing_disk.so", folder / "calls"
        command = ["cc", "-shared", "-fPIC", "-o", library, SABOTEUR / "failing_disk.c", "-ldl"]
        subprocess.run(command, check=True)
        self._preload = {"LD_PRELOAD": str(library)}
        self._preload[warm.FOLDER_VARIABLE] = self.enter_context(warm.servers(**self._preload))

    def env(self, index, fault="kill", at=10**9):
        self._log.write_text("")
        names = {"FOLDER": index, "FAULT": fault, "AT": at, "LOG": self._log}
        return self._preload | {f"DISK_{name}": str(value) for name, value in names.items()}

    @property
    def calls(self):
        return self._log.read_text()
