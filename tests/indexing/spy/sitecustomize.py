"""Loaded into every process of a build: logs what it really does, as the interpreter sees it."""

import json
import os
import sys

_log = os.open(os.environ["SPY_LOG"], os.O_WRONLY | os.O_APPEND)
_photo = None
_RUNTIMES = {"openvino", "torch"}


def _note(what, path):
    os.write(_log, json.dumps([what, path]).encode() + b"\n")


def _profile(_frame, event, function):
    if event == "c_call" and function.__qualname__ == "ImagingDecoder.decode":
        _note("decoded", _photo)


def _audit(event, arguments):
    global _photo
    if event in ("open", "os.scandir") and isinstance(arguments[0], str | bytes):
        path = os.fsdecode(arguments[0])
        if event == "open" and path.lower().endswith((".jpg", ".png")) and path.startswith(_within):
            _photo = path
            _note("opened", path)
            sys.setprofile(_profile)
        if path.rstrip("/") == os.environ.get("SPY_TRIPWIRE"):
            _trip()
    elif event == "import" and arguments[0] in _RUNTIMES:
        _note("runtimes", arguments[0])


def _trip():
    """Runs the command once, just before the first process touches the tripwire."""
    try:
        os.mkdir(os.environ["SPY_LOG"] + ".tripped")
    except FileExistsError:
        return
    _note("tripped", str(os.system(os.environ["SPY_COMMAND"])))


_within = os.path.dirname(os.environ["SPY_LOG"])
sys.addaudithook(_audit)
for _name in _RUNTIMES & sys.modules.keys():  # A warm start has them already.
    _note("runtimes", _name)
