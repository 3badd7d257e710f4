"""Bytes to pixels: `inspect` reads a header and gives a `Picture`, which knows its cost and can draw itself.

Importing this package loads no image library. Each is loaded when its format first turns up.
"""

from indexer.decode.errors import CorruptError, DecodeError, UnsupportedError
from indexer.decode.formats import EXTENSIONS, HEAD_BYTES, VIDEO_EXTENSIONS, has_video_name, preload, sniff
from indexer.decode.metadata import Metadata
from indexer.decode.picture import Picture, inspect, probe_picture, sketch

# Raise this when decoding improves: verdicts reached under an older version then lapse.
VERSION = 3

__all__ = [
    "EXTENSIONS",
    "HEAD_BYTES",
    "VERSION",
    "VIDEO_EXTENSIONS",
    "CorruptError",
    "DecodeError",
    "Metadata",
    "Picture",
    "UnsupportedError",
    "has_video_name",
    "inspect",
    "preload",
    "probe_picture",
    "sketch",
    "sniff",
]
