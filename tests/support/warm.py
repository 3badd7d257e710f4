"""Starts our processes by forking a server that has done their imports, which are two thirds of a tiny build.

What starts is a real process that runs the real module, in its starter's process group and with its
environment, folder, mounts, limits and signal mask. Three things differ from a fresh interpreter: its modules
are loaded already, its parent is the server, and the server ends it when its starter dies. A test about any
of those is marked `cold`. COLD=1 makes all tests so, as they are anyway on systems other than Linux.
"""

import contextlib
import ctypes
import gc
import importlib
import importlib.util
import inspect
import os
import pickle
import selectors
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

FOLDER_VARIABLE = "WARM_SERVERS"  # Where their sockets are. Without it, all starts are cold.
COMMAND = "indexer.__main__"
_STORE = ["numpy", "platformdirs", "indexer.store.schema", "indexer.search.searcher"]
_SUPERVISOR = [*_STORE, "indexer.pipeline.pipeline", "psutil", "concurrent.futures"]
_COMMANDS = ["indexer.indexing.launch", "indexer.export", "indexer.duplicates.groups", "indexer.encode.query"]
_COMMANDS += ["indexer.indexing.maintenance", "indexer.store.status"]
_DECODING = ["indexer.pipeline.decoders.chunks", "indexer.decode.render", "indexer.decode.formats.jpeg"]
_PILLOW = [f"PIL.{name}ImagePlugin" for name in ("Bmp", "Gif", "Jpeg", "Png", "Ppm")]
_TORCH = ["torch", "torchvision", "torch._dynamo"]  # Not the hub's client, which reads its variables once.
# Each module that has a server, and what it is apt to import later.
LATER_IMPORTS = {
    COMMAND: [*_STORE, *_COMMANDS, "tqdm"],
    "indexer.indexing.supervisor": _SUPERVISOR,
    "indexer.indexing.watch.rounds": _SUPERVISOR,
    "indexer.indexing.scanner.scanner": [],
    "indexer.indexing.checkpointer": ["faiss", "indexer.store.vector_search", "numpy.ma", "numpy.random"],
    "indexer.search.shortlist": ["faiss"],
    "indexer.indexing.importing.tables": ["pyarrow.parquet", "pyarrow.compute"],
    "indexer.indexing.watch.hints": [],
    "indexer.export.packer": [],
    "indexer.sources.lister": [],
    "indexer.decode.decoder": [*_DECODING, *_PILLOW],
    "indexer.pipeline.encoders.encoder": ["indexer.encode.openvino_runtime", "openvino"],
    "indexer.facts.gazetteer": [],
    "indexer.search.matches": ["indexer.encode.query"],
    "indexer.models.prepare": _TORCH,
    "indexer.encode.torch_towers": _TORCH,
    "indexer.encode.torch_texts": _TORCH,
}
_READ_AT_START = ("PYTHON", "LD_", "LC_", "LANG", "MALLOC_", "TMPDIR", "LIKE_MACOS")
_LONGEST_REQUEST = 1 << 17


def _fixed_at_start(environment):
    return {
        name: value
        for name, value in environment.items()
        if name.startswith(_READ_AT_START) and name != "PYTHONPATH"
    }


def popen(module, command, mounts_of=None, **options):
    """As `subprocess.Popen(command)`, where `command` runs `module`, with the mounts of the pid given."""
    folder = os.environ.get(FOLDER_VARIABLE) and options["env"].get(FOLDER_VARIABLE)
    if (
        folder
        and module in LATER_IMPORTS
        and not options.keys() & {"preexec_fn", "user", "start_new_session"}
        and _fixed_at_start(options["env"]) == pickle.loads(Path(folder, "environment").read_bytes())
    ):
        return _Forked(os.path.join(folder, module), mounts_of or os.getpid(), command, **options)
    entering = ["nsenter", "-m", "-t", str(mounts_of)] if mounts_of else []
    return subprocess.Popen([*entering, *command], **options)


def use_for_workers():
    from indexer.workers import worker

    class Subprocess:
        def __getattr__(self, name):
            return getattr(subprocess, name)

        class Popen(subprocess.Popen):
            def __new__(cls, command, **options):
                return popen(command[command.index("-m") + 1], command, **options)

    worker.subprocess = Subprocess()


class _Forked(subprocess.Popen):
    def __init__(self, address, mounts_of, command, **options):
        self._address, self._mounts_of, self._reaping = address, mounts_of, threading.Lock()
        super().__init__(command, **options)

    def _execute_child(self, *arguments):
        import resource

        given = inspect.signature(subprocess.Popen._execute_child).bind(self, *arguments).arguments
        sys.audit("subprocess.Popen", given["args"][0], given["args"], given["cwd"], given["env"])
        streams = (given[name] for name in ("p2cread", "c2pwrite", "errwrite"))
        files = {number: number if file == -1 else file for number, file in enumerate(streams)}
        files |= {file: file for file in given["pass_fds"]}
        limits = (getattr(resource, name) for name in dir(resource) if name.startswith("RLIMIT_"))
        request = {
            "command": [os.fsdecode(word) for word in given["args"]],
            "environment": given["env"],
            "folder": os.path.abspath(given["cwd"] or "."),
            "group": os.getpgrp() if given["process_group"] == -1 else given["process_group"],
            "files": list(files),
            "mounts": f"/proc/{self._mounts_of}/ns/mnt",
            "umask": int(Path("/proc/self/status").read_text().split("Umask:")[1].split()[0], 8),
            "limits": {limit: resource.getrlimit(limit) for limit in limits},
            "blocked": signal.pthread_sigmask(signal.SIG_BLOCK, []),
            "ignored": [one for one in signal.valid_signals() if signal.getsignal(one) == signal.SIG_IGN],
        }
        self._server = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._server.connect(self._address)
        socket.send_fds(self._server, [pickle.dumps(request)], list(files.values()))
        self.pid = int(self._server.recv(16))
        self._close_pipe_fds(
            *(given[name] for name in ("p2cread", "p2cwrite", "c2pread", "c2pwrite", "errread", "errwrite"))
        )

    def poll(self):
        with self._reaping, contextlib.suppress(BlockingIOError):
            if self.returncode is None:
                # A server that ends kills its forks without a word.
                self.returncode = int(self._server.recv(16, socket.MSG_DONTWAIT) or -signal.SIGKILL)
                self._server.close()
        return self.returncode

    def wait(self, timeout=None):
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while self.poll() is None:
            if time.monotonic() >= deadline:
                raise subprocess.TimeoutExpired(self.args, timeout)
            time.sleep(0.002)
        return self.returncode


@contextlib.contextmanager
def servers(**variables):
    """Gives their folder. Each is started when it is first asked, so a short run pays for few."""
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"} | variables
    started, selector = [], selectors.DefaultSelector()

    def start_on_demand():
        while selector.get_map():
            for key, _ in selector.select():
                selector.unregister(key.fileobj)
                # The module's name stands in the command line of each fork too, where tests look for it.
                command = [sys.executable, "-P", __file__, key.data, str(key.fd)]
                options = {"stdin": subprocess.PIPE, "pass_fds": [key.fd], "process_group": 0}
                with key.fileobj:
                    started.append(subprocess.Popen(command, env=environment, **options))

    with tempfile.TemporaryDirectory(prefix="warm-") as folder:
        Path(folder, "environment").write_bytes(pickle.dumps(_fixed_at_start(environment)))
        for module in LATER_IMPORTS:
            listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
            listener.bind(os.path.join(folder, module))
            listener.listen()
            selector.register(listener, selectors.EVENT_READ, module)
        threading.Thread(target=start_on_demand, daemon=True).start()
        yield folder
        for server in started:
            server.communicate()


def _fork_on_request(listener):
    """Returns in each fork, with its request. The server itself ends with its input."""
    selector = selectors.PollSelector()
    selector.register(sys.stdin, selectors.EVENT_READ)
    selector.register(listener, selectors.EVENT_READ)
    running = {}  # The pid of each fork, its descriptor, and the connection to its starter.
    while True:
        key = selector.select()[0][0]
        if key.fileobj is sys.stdin:
            for pid in running:
                os.kill(pid, signal.SIGKILL)
            os._exit(0)
        elif key.fileobj is listener:
            starter, _ = listener.accept()
            data, files, _, _ = socket.recv_fds(starter, _LONGEST_REQUEST, 64)
            if not data:
                starter.close()
                continue
            if not (pid := os.fork()):
                for descriptor, connection in running.values():
                    os.close(descriptor)
                    connection.close()
                listener.close()
                return pickle.loads(data), files, starter
            for file in files:
                os.close(file)
            running[pid] = os.pidfd_open(pid), starter
            for watched in running[pid]:
                selector.register(watched, selectors.EVENT_READ, pid)
        elif isinstance(key.fileobj, socket.socket):  # The starter has died.
            selector.unregister(key.fileobj)
            os.kill(key.data, signal.SIGKILL)
        else:
            descriptor, starter = running.pop(key.data)
            selector.unregister(descriptor)
            os.close(descriptor)
            status = os.waitstatus_to_exitcode(os.waitpid(key.data, 0)[1])
            with starter, contextlib.suppress(KeyError, OSError):
                selector.unregister(starter)
                starter.send(b"%d" % status)


def _inherit(request, files, starter):
    """All that `exec` would have handed down."""
    import fcntl
    import resource

    signal.pthread_sigmask(signal.SIG_SETMASK, request["blocked"])
    for number in request["ignored"]:
        signal.signal(number, signal.SIG_IGN)
    with starter:
        os.setpgid(0, request["group"])
        starter.send(b"%d" % os.getpid())
    moved = [fcntl.fcntl(file, fcntl.F_DUPFD, max(*request["files"], *files) + 1) for file in files]
    for file in files:
        os.close(file)
    for file, number in zip(moved, request["files"], strict=True):
        os.dup2(file, number)
        os.close(file)
    if not os.path.samefile(request["mounts"], "/proc/self/ns/mnt"):
        with open(request["mounts"]) as mounts:
            assert ctypes.CDLL(None).setns(mounts.fileno(), 0) == 0
    os.chdir(request["folder"])
    os.umask(request["umask"])
    for limit, values in request["limits"].items():
        resource.setrlimit(limit, values)
    os.environ.clear()
    os.environ.update(request["environment"])
    time.tzset()
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        like = getattr(sys, name)
        stream = open(number, like.mode, encoding=like.encoding, errors=like.errors, closefd=False)  # noqa: SIM115
        stream.reconfigure(line_buffering=name == "stderr" or stream.isatty())
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)


def _serve(module, listener):
    gc.disable()
    sys.modules["pandas"] = None  # As in the supervisor, and nothing else has it loaded.
    code = importlib.util.find_spec(module).loader.get_code(module)
    for name in ["indexer.cli" if module == COMMAND else module, *LATER_IMPORTS[module]]:
        importlib.import_module(name)
    del sys.modules["pandas"]
    from indexer.disk.environment import opt_out_of_telemetry
    from indexer.workers import worker

    worker._die_with = lambda _parent: None
    use_for_workers()
    gc.freeze()
    gc.enable()
    request, files, starter = _fork_on_request(listener)
    _inherit(request, files, starter)
    opt_out_of_telemetry()  # As importing the package does.
    command = request["command"]
    sys.orig_argv = [sys.executable, *command] if module == COMMAND else command
    sys.argv = command if module == COMMAND else command[command.index(module) :]
    sys.path[:0] = added = [*filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))]
    if any(Path(folder, "sitecustomize.py").exists() for folder in added):
        sys.modules.pop("sitecustomize", None)
        importlib.import_module("sitecustomize")
    exec(code, {"__name__": "__main__", "__file__": code.co_filename})


if __name__ == "__main__":
    _serve(sys.argv[1], socket.socket(fileno=int(sys.argv[2])))
