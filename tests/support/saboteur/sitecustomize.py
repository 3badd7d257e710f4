"""Loaded by every Python process of a sabotaged command, through PYTHONPATH. See `Sabotage`."""

import builtins
import errno
import json
import mmap
import os
import signal
import sys
import time

FOLDER = os.environ.get("SABOTAGE_FOLDER")
FAULTS = json.loads(os.environ.get("SABOTAGE_FAULTS", "{}"))
ROLE = sys.orig_argv[sys.orig_argv.index("-m") + 1].rpartition(".")[2] if "-m" in sys.orig_argv else "command"
MB = 1 << 20


def fire(name):
    with open(f"{FOLDER}/{name}.fired", "ab") as file:
        file.write(b".")


def times_fired(name):
    return os.path.getsize(path) if os.path.exists(path := f"{FOLDER}/{name}.fired") else 0


def fake_system_files(replacements):
    real_open = builtins.open

    def redirected(path, *arguments, **options):
        if isinstance(path, str) and path in replacements:
            fire("system_files")
            path = replacements[path]
        return real_open(path, *arguments, **options)

    builtins.open = redirected


def hog(widths):
    """Pictures of these widths allocate without end: on the heap, or where RLIMIT_DATA does not look."""
    from indexer.decode import Picture

    real_pixels = Picture.pixels

    def pixels(picture):
        if kind := widths.get(str(picture.width)):
            fire(f"hog_{kind}")
            held = []
            while kind == "heap":
                held.append(b"\1" * 8 * MB)
            while True:
                held.append(mmap.mmap(-1, 4 * MB))
                held[-1].write(b"\1" * 4 * MB)
                time.sleep(0.01)
        return real_pixels(picture)

    Picture.pixels = pixels


def kill_by_width(widths):
    """For systems without file leases. Pictures of these widths crash, hang, or end the whole run."""
    from indexer.decode import Picture

    real_pixels = Picture.pixels

    def pixels(picture):
        if kind := widths.get(str(picture.width)):
            fire(kind)
            if kind == "crash":
                import faulthandler

                faulthandler._sigsegv()
            if kind == "run":
                os.kill(int(sys.argv[1]), 9)  # Its supervisor.
            time.sleep(3600)
        return real_pixels(picture)

    Picture.pixels = pixels


def evict(names):
    """Files of these names look like placeholders on macOS, and opening one is noted."""
    real_stat = os.stat

    class Evicted:
        st_flags = 0x40000000

        def __init__(self, status):
            self._status = status

        def __getattr__(self, name):
            return getattr(self._status, name)

    def is_evicted(path):
        return isinstance(path, str | bytes) and os.path.basename(os.fsdecode(path)) in names

    def stat(path, **options):
        return Evicted(real_stat(path, **options)) if is_evicted(path) else real_stat(path, **options)

    os.stat = stat
    sys.addaudithook(
        lambda event, arguments: event == "open" and is_evicted(arguments[0]) and fire("download")
    )


def break_encoder(fault):
    from indexer.encode import image

    real_open, leaked = image.open_image_encoder, []
    is_first_process = not times_fired("encoder")

    class Broken:
        def __init__(self, model, device, **options):
            if fault == "no device" and device != "cpu":
                fire("encoder")
                raise RuntimeError("CUDA error: unspecified launch failure")
            self._real, self._device = real_open(model, device, **options), device

        def __getattr__(self, name):
            return getattr(self._real, name)

        @property
        def used_precision(self):
            """The tiny model has no reduced precision of its own."""
            return "fp32" if self._was_exact else "int8"

        def encode(self, pixels, **options):
            self._was_exact = options.get("exact")
            vectors = self._real.encode(pixels, **options)
            if self._device == FAULTS.get("slow_encoder") and times_fired("encoder") < 6:
                time.sleep(0.5)  # So that work is left for the other one to fail at.
            is_red = (pixels == (255, 0, 0)).all(axis=(1, 2, 3))
            match fault:
                case ["no memory above", size] if len(pixels) > size:
                    fire("encoder")
                    raise MemoryError
                case ["dies above", size] if len(pixels) > size:
                    fire("encoder")
                    os.kill(os.getpid(), signal.SIGKILL)
                case ["dies on", device] if device == self._device:
                    fire("encoder")
                    os.abort()
                case ["leaks", megabytes]:
                    fire("encoder")
                    leaked.append(b"\1" * megabytes * MB)
                    time.sleep(0.1)
                case "hangs once" if is_first_process:
                    fire("encoder")
                    time.sleep(3600)
                case "NaN until restarted" if is_first_process:
                    fire("encoder")
                    vectors[:] = float("nan")
                case "NaN in reduced precision" if not options.get("exact"):
                    fire("encoder")
                    vectors[0] = float("inf")
                case "dies in reduced precision" if not options.get("exact"):
                    fire("encoder")
                    os.abort()
                case "NaN for red" if is_red.any():
                    fire("encoder")
                    vectors[is_red] = float("nan")
                case "dies for red" if is_red.any():
                    fire("encoder")
                    os.abort()
            return vectors

    image.open_image_encoder = Broken


def pretend_gpu():
    from indexer.encode import devices

    fire("gpu")
    devices.resolve_devices = lambda *_: ["cuda:63"]


def refuse_to_fork(allowed):
    """Only this many decoders can be started."""
    started = []

    def audit(event, arguments):
        if event == "subprocess.Popen" and "indexer.decode.decoder" in arguments[1]:
            if len(started) >= allowed:
                fire("decoders_allowed")
                raise OSError(errno.ENOMEM, os.strerror(errno.ENOMEM))
            started.append(True)

    sys.addaudithook(audit)


def slow_storage(folder):
    def audit(event, arguments):
        if (
            event == "open"
            and isinstance(arguments[0], bytes)
            and arguments[0].startswith(os.fsencode(folder))
        ):
            fire("slow_storage")
            time.sleep(0.2)

    sys.addaudithook(audit)


def break_videos(faults):
    """By a video's width: what happens at each of its frames from the third second on."""
    from indexer.decode.formats.video import Video
    from indexer.decode.moments import Track

    real_draw, real_decode = Video._draw, Track._decode

    def draw(video, timed, target):
        fault = faults.get(str(timed.frame.width)) if timed.seconds > 3 else None
        if fault and not (fault.endswith("once") and times_fired(fault)):
            fire(fault)
            held = []
            while fault == "hogs":
                held.append(b"\1" * 8 * MB)
            if fault == "crashes":
                os.kill(os.getpid(), signal.SIGSEGV)
            if fault.startswith("kills all"):
                os.killpg(0, signal.SIGKILL)
            time.sleep(3600 * (fault == "sticks"))
        return real_draw(video, timed, target)

    def decode(track, packets, alive):
        is_slow = faults.get(str(track._codec.width)) == "crawls"
        return real_decode(track, packets, lambda: (alive(), time.sleep(0.04 * is_slow)))

    Video._draw, Track._decode = draw, decode


def interrupt_videos(victim):
    """Four times, and a few packets later each time."""
    from indexer.decode.moments import Track

    real_packets = Track._packets

    def packets(track):
        for number, packet in enumerate(real_packets(track)):
            if (fired := times_fired("interrupted")) < 4 and number == 10 + 3 * fired:
                fire("interrupted")
                os.kill(0 if victim == "run" else os.getpid(), signal.SIGKILL)
            yield packet

    Track._packets = packets


def log_chunks():
    from indexer.pipeline.decoders.chunks import Chunk

    real_call = Chunk.__call__

    def call(chunk, channel):
        with open(f"{FOLDER}/chunks", "a") as log:
            log.write(json.dumps([os.fsdecode(file[1]) for file in chunk.files]) + "\n")
        return real_call(chunk, channel)

    Chunk.__call__ = call


def delay_stops(seconds):
    """As on a busy machine, a decoder that ran out of memory lives on for a while."""
    from indexer.pipeline.decoders.pool import DecoderPool

    real = DecoderPool._ran_out_of_memory
    DecoderPool._ran_out_of_memory = lambda *arguments: time.sleep(seconds) or real(*arguments)


def fill_chunks():
    """Chunks grow to their limit, as on a quick machine, however busy this one is."""
    from indexer.pipeline.decoders import chunks

    chunks.CHUNK_SECONDS = 60


if os.environ.get("LIKE_MACOS"):
    import like_macos  # noqa: F401
if "evicted" in FAULTS:
    evict(FAULTS["evicted"])
if ROLE == "decoder" and "killers" in FAULTS:
    kill_by_width(FAULTS["killers"])
if ROLE == "decoder" and "videos" in FAULTS:
    break_videos(FAULTS["videos"])
if ROLE == "decoder" and "log_chunks" in FAULTS:
    log_chunks()
if ROLE == "decoder" and "slow_storage" in FAULTS:
    slow_storage(FAULTS["slow_storage"])
if "system_files" in FAULTS:
    fake_system_files(FAULTS["system_files"])
if FAULTS.get("cannot_boot") == ROLE:
    fire("cannot_boot")
    os.write(2, b"ImportError: libbroken.so: cannot open shared object file\n")
    os._exit(1)
if FAULTS.get("freezes_once") == ROLE and not times_fired("freezes_once"):
    fire("freezes_once")
    os.kill(os.getpid(), signal.SIGSTOP)
if ROLE == "decoder" and times_fired("first_decoders_stick") < FAULTS.get("first_decoders_stick", 0):
    fire("first_decoders_stick")
    time.sleep(3600)
if ROLE == "decoder" and "stick_when_told" in FAULTS and os.path.exists(f"{FOLDER}/stick"):
    time.sleep(3600)
if ROLE == "decoder" and "interrupted" in FAULTS:
    interrupt_videos(FAULTS["interrupted"])
if ROLE == "decoder" and "hogs" in FAULTS:
    hog(FAULTS["hogs"])
if ROLE == "encoder" and "encoder" in FAULTS:
    break_encoder(FAULTS["encoder"])
if ROLE == "supervisor" and "full_chunks" in FAULTS:
    fill_chunks()
if ROLE == "supervisor" and "late_stops" in FAULTS:
    delay_stops(FAULTS["late_stops"])
if ROLE == "supervisor" and "gpu" in FAULTS:
    pretend_gpu()
if ROLE == "supervisor" and "decoders_allowed" in FAULTS:
    refuse_to_fork(FAULTS["decoders_allowed"])
