"""Runs the manual's examples on a terminal, page after page, as one reader would.

A `console` block is commands with their output. A `sh` block is commands alone, and a `python` block is a
program, whose output may follow in a `text` block. Each must succeed, unless `echo $?` follows it.

`python -m tests.docs.examples` writes the output into the pages, with the real weights of `siglip`.
"""

import contextlib
import os
import re
import select
import shlex
import signal
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tests.docs import home
from tests.support import faults, warm
from tests.support.cluster import Dask
from tests.support.command import EXECUTABLE
from tests.support.store import Store

REPOSITORY = Path(__file__).parents[2]
_FIRST = ["first-index", "search", "duplicates", "troubleshooting", "web", "nas", "datasets", "cluster"]
_FIRST_PAGES = [REPOSITORY / "docs" / f"{name}.md" for name in _FIRST]
PAGES = [*_FIRST_PAGES, *sorted({*REPOSITORY.glob("docs/*.md")} - {*_FIRST_PAGES}), REPOSITORY / "README.md"]

_BLOCK = re.compile(
    r"^```(console|sh|python)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.DOTALL | re.MULTILINE
)
_PROMPT = re.compile(r"^(\w*)\$ (.*)\n((?:(?!\w*\$ ).*\n)*)", re.MULTILINE)
_OUR_PATHS = re.compile(r"(?<![\w:/~])(?=/(?:home|volume1|mnt|data)\b)")
# `make test-small` runs the installation. `Reader` starts Dask, on loopback. tests/web runs the curl.
NOT_RUN = re.compile(r"^(python3 -m venv|pip|micromamba|dask|docker|curl) |sbatch ")
_SECONDS_TO_WAIT = 120


@dataclass
class Example:
    page: Path
    command: str
    machine: str = ""  # The name in its prompt. Each machine has a default index of its own.
    shown: str | None = None
    span: tuple[int, int] = (0, 0)  # Of `shown`, in the page.


def examples(page):
    for block in _BLOCK.finditer(page.read_text()):
        language, code, start = block[1], block[2], block.start(2)
        if language == "python":
            yield Example(page, f"python -c {shlex.quote(code)}", "", block[3], block.span(3))
        elif language == "console":
            for step in _PROMPT.finditer(code):
                yield Example(page, step[2], step[1], step[3], (start + step.start(3), start + step.end(3)))
        else:
            yield from (Example(page, line) for line in ([code] if "sbatch" in code else code.splitlines()))


class Terminal:
    """One command, with stdout and stderr on a terminal."""

    def __init__(self, command, environment):
        self._screen, device = os.openpty()
        self._written = b""
        module, words = None, ["bash", "-o", "pipefail", "-c", command]
        if command.startswith("indexer ") and "|" not in command:  # Without a shell, it can start warm.
            split = subprocess.check_output(["bash", "-c", f"printf '%s\\0' {command}"], env=environment)
            module, words = warm.COMMAND, [EXECUTABLE, *split.split(b"\0")[1:-1]]
        self.process = warm.popen(
            module,
            words,
            env=environment,
            cwd=environment["HOME"],
            stdin=subprocess.DEVNULL,
            stdout=device,
            stderr=device,
            process_group=0,
        )
        os.close(device)

    @property
    def text(self):
        """What is left on the screen, so not the progress bar."""
        lines = self._written.decode(errors="replace").split("\r\n")
        return "\n".join(line.rpartition("\r")[2].rstrip() for line in lines)

    def _read(self):
        assert select.select([self._screen], [], [], _SECONDS_TO_WAIT)[0], f"Stuck after:\n{self.text}"
        with contextlib.suppress(OSError):  # Linux's way to say that the last writer has gone.
            self._written += (more := os.read(self._screen, 1 << 16))
            return bool(more)
        return False

    def wait_for(self, words):
        while not re.search(f"{words}.*\n", self.text):
            assert self._read(), f"It ended without {words!r}:\n{self.text}"

    def finish(self):
        while self._read():
            pass
        return self.process.wait()

    def close(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        os.close(self._screen)


class Reader(contextlib.ExitStack):
    """Has the files of `home`, below `top`, and does what the text between the examples says."""

    def __init__(self, top, model, cache):
        super().__init__()
        self.top, self.home, self._status = top, top / "home/you", 0
        self._stand_ins = {"indexer serve": "indexer serve --port 0"}
        home.write_all(top)
        trash = home.write(top / "bin/trash", b'#!/bin/sh\nexec rm -- "$@"\n')
        trash.chmod(0o755)
        self._environment = {name: value for name, value in os.environ.items() if name != "INDEXER_INDEX"} | {
            "HOME": str(self.home),
            "HF_HOME": os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface")),
            "PATH": os.pathsep.join([str(trash.parent), str(EXECUTABLE.parent), os.environ["PATH"]]),
            "INDEXER_MODEL": model,
            "INDEXER_CACHE": str(cache),
            "TERM": "dumb",
            "COLUMNS": "110",
            "TZ": "UTC",
        }

    def follow(self):
        """Each example, with what it printed."""
        for page in PAGES:
            steps = [step for step in examples(page) if not NOT_RUN.search(step.command)]
            for step, following in zip(steps, [*steps[1:], None], strict=False):
                printed = self._run(step)
                may_fail = following is not None and following.command == "echo $?"
                assert may_fail or not self._status, f"{page.name}: {step.command}\n{printed}"
                yield step, printed

    def _run(self, step):
        if step.command == "echo $?":
            status, self._status = self._status, 0
            return f"{status}\n"
        self._set_the_scene(step)
        with contextlib.closing(self._start(step.command, step.machine)) as terminal:
            if "--watch" in step.command:
                terminal.wait_for("watching")
                home.write(self.top / "volume1/photo/new.jpg", home.jpeg(home.sample("moon.png")))
                terminal.wait_for("watching(?s:.*)1 encoded")
                self._status = 0
            elif step.command.startswith("indexer serve"):
                terminal.wait_for("Ctrl-C")
                self._status = 0
            else:
                self._status = terminal.finish()
            printed = terminal.text.replace(str(self.top), "")
            if terminal.process.poll() is None:
                os.killpg(terminal.process.pid, signal.SIGINT)
                assert terminal.finish() == 130, terminal.text
        for shown, real in self._stand_ins.items():
            printed = printed.replace(real, shown)
        return re.sub(r"127\.0\.0\.1:\d+/\?token=\S+", "127.0.0.1:8765/?token=…", printed)

    def _start(self, command, machine=""):
        command = _OUR_PATHS.sub(str(self.top), command)
        for shown, real in self._stand_ins.items():
            command = command.replace(shown, real)
        data = self.top / "home" / (machine or "you") / ".local/share"
        return Terminal(command, self._environment | {"XDG_DATA_HOME": str(data)})

    def _set_the_scene(self, step):
        if (step.page.stem, step.command) == ("troubleshooting", "indexer status"):
            self._kill_a_build()
        if step.machine == "laptop" and not (self.top / "mnt").exists():
            (self.top / "mnt").mkdir()
            (self.top / "volume1/photo").rename(self.top / "mnt/photo")  # The NAS now misses it, too.
        if "s3://" in step.command:
            store = self.enter_context(Store())
            store.fill(
                "my-bucket", [("train/shard-00.tar", (self.top / "data/train/shard-00.tar").read_bytes())]
            )
            self._environment |= store.environment
        if "--cluster" in step.command:
            self._start_cluster()

    def _kill_a_build(self):
        photo = home.write(self.home / "photos/2023/tripod.jpg", home.jpeg(home.sample("camera.png")))
        with photo.open("rb") as file:
            faults.hold(file)
            with contextlib.closing(self._start("indexer build")) as build:
                faults.wait_until(lambda: _is_being_opened(file))
            faults.wait_until(lambda: not faults.tree(build.process))

    def _start_cluster(self):
        (folder := self.top / "dask").mkdir()
        self._environment |= {
            "PYTHONPATH": str(REPOSITORY / "tests/cluster/fence"),
            "FENCE_LOG": str(folder / "outward.log"),
        }
        dask = self.enter_context(Dask(folder, env=self._environment))
        dask.start_worker("--no-nanny")
        dask.wait_for_workers()
        self._stand_ins["tcp://10.0.0.1:8786"] = dask.address


def _is_being_opened(leased_file):
    import fcntl

    return fcntl.fcntl(leased_file, fcntl.F_GETLEASE) != fcntl.F_WRLCK


def record(cache):
    with tempfile.TemporaryDirectory() as top, Reader(Path(top).resolve(), "siglip", cache) as reader:
        printed = list(reader.follow())
    for step, text in reversed(printed):
        if step.shown is not None:
            page, (start, end) = step.page.read_text(), step.span
            step.page.write_text(page[:start] + text + page[end:])


if __name__ == "__main__":
    record(os.environ.get("INDEXER_CACHE", REPOSITORY / ".pytest_cache/indexer-cache"))
