"""Functions for the fourth migration. They read what format 3 kept in forms that SQL cannot take apart."""

import ast
import json
import re
import struct

_MEMBER = struct.Struct("<BI8q")  # Its key follows.
_NAMES = "kind name_length archive_size archive_mtime_ns archive_ctime_ns size mtime_ns offset length detail"
_LISTING = re.compile(r"(\d+) (\(.*?\)) (\(.*\)) (True|False)( videos)? (True|False)")


def unpacked_member(packed: bytes) -> str:
    """As a JSON object. An object in a store has no kind."""
    fields = dict(zip(_NAMES.split(), _MEMBER.unpack_from(packed), strict=True))
    offset, length, detail = fields["offset"], fields["length"], fields["detail"]
    fields["kind"], fields["place"] = [
        (None, {}),
        ("tar", {"offset": offset}),
        ("zip", {"offset": offset, "length": length, "method": detail >> 32, "crc": detail % (1 << 32)}),
        ("parquet", {"group": length, "row": offset, "column": detail}),
    ][fields["kind"]]
    return json.dumps(fields)


def unpacked_sidecars(packed: bytes) -> str | None:
    """For `sidecars.places`."""
    members = (json.loads(unpacked_member(packed[at:])) for at in range(0, len(packed), _MEMBER.size))
    places = [
        {
            "size": one["size"],
            "mtime_ns": one["mtime_ns"],
            "ctime_ns": one["archive_ctime_ns"],
            "inode": 0,
            "place": one["place"],
        }
        for one in members
    ]
    return json.dumps(places) if places else None


def unpacked_listing(listing: str) -> str:
    """As a JSON object."""
    state, checksum, skipped = json.loads(listing)
    [(version, stamp, globs, hidden, videos, is_root)] = _LISTING.findall(state)
    settings = {
        "version": int(version),
        "excludes": ast.literal_eval(globs),
        "is_root": is_root == "True",
    }
    switches = {"include_hidden": hidden == "True", "videos": bool(videos)}
    settings |= {name: True for name, is_on in switches.items() if is_on}
    found = dict(zip(("size", "mtime_ns", "ctime_ns"), ast.literal_eval(stamp), strict=True))
    return json.dumps(found | {"listed_with": settings, "checksum": checksum, "skipped": skipped})


FUNCTIONS = unpacked_member, unpacked_sidecars, unpacked_listing
