"""Loaded by every Python process of a profiled build, through PYTHONPATH. See `benchmarks.cpu_time`.

CPU time is noted when a thread or a process ends or is about to be killed, so nothing polls. Linux only.
"""

import atexit
import contextlib
import json
import os
import signal
import threading
import time

FOLDER = os.environ["BENCH_PROFILE"]


def kind_of(command):
    return command[command.index("-m") + 1].rpartition(".")[2] if "-m" in command[:4] else "indexer"


def seconds_in(stat):
    with open(stat) as file:
        user, system = file.read().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def note(**record):
    with open(f"{FOLDER}/cpu", "a") as log:
        log.write(json.dumps(record) + "\n")


def note_process(pid):
    with contextlib.suppress(OSError), open(f"/proc/{pid}/cmdline") as file:
        if not (command := file.read()):  # It has ended, and has noted its own time.
            return
        note(pid=pid, kind=kind_of(command.split("\0")), seconds=seconds_in(f"/proc/{pid}/stat"))
        names = {thread.native_id: thread.name for thread in threading.enumerate()}
        for thread in map(int, os.listdir(f"/proc/{pid}/task")):
            with contextlib.suppress(OSError):
                seconds = seconds_in(f"/proc/{pid}/task/{thread}/stat")
                note(pid=pid, thread=thread, name=names.get(thread, "native"), seconds=seconds)


def note_cpu_time():
    real_exit, real_kill, real_start = os._exit, os.kill, threading.Thread.start

    def exit_now(status):
        note_process(os.getpid())
        real_exit(status)

    def kill(pid, number):
        if number == signal.SIGKILL:
            note_process(pid)
        real_kill(pid, number)

    def start(thread):
        real_run = thread.run

        def run():
            try:
                real_run()
            finally:
                note(pid=os.getpid(), thread=thread.native_id, name=thread.name, seconds=time.thread_time())

        thread.run = run
        real_start(thread)

    os._exit, os.kill, threading.Thread.start = exit_now, kill, start
    atexit.register(lambda: note_process(os.getpid()))


note_cpu_time()
