"""The cache of converted models.

    models/FINGERPRINT.FORMAT/   a conversion; `manifest.json` describes it and gives each file's size
    models/names/HASH.json       which conversion a name stands for, and the files that it came from

A conversion is found by its fingerprint, so the weights behind a `Model` never change.
"""

import contextlib
import dataclasses
import json
import os
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from indexer.disk import environment
from indexer.disk.files import atomic_write
from indexer.encode.conversion import DamagedModelError, Model, read_manifest
from indexer.encode.failures import raise_if_shortage
from indexer.spec.frame import Frame
from indexer.spec.model_names import BASIC_MODEL, canonical_name

FORMAT = 2  # Raise this when a conversion's files change.
Stamps = dict[str, list[int]]


class Entry(NamedTuple):
    fingerprint: str
    stamps: Stamps
    revisions: str


class Pin(NamedTuple):
    """What an index has recorded of its model."""

    fingerprint: str
    revisions: str = ""


def find_model(name: str) -> Model | None:
    """The model if it is converted. Takes a few `stat` calls and no network, and reads no weights."""
    name = canonical_name(name)
    entry = read_entry(name)
    if entry is None or stamps_of([Path(path) for path in entry.stamps]) != entry.stamps:
        return None
    model = find_conversion(name, entry.fingerprint)
    return model and dataclasses.replace(model, revisions=entry.revisions)


def find_pinned(name: str, pin: Pin | None) -> Model | None:
    """With no revisions to ask the hub for, there is only what the name stands for, even if it is another."""
    own = find_own(name, pin.fingerprint) if pin else None
    return own or (None if pin and pin.revisions else find_model(name))


def find_own(name: str, fingerprint: str) -> Model | None:
    """An index's model. It may be a conversion that was copied here, for which its name does not stand."""
    model = find_model(name) if was_made_here(name, fingerprint) else find_conversion(name, fingerprint)
    return model if model and model.fingerprint == fingerprint else None


def was_made_here(name: str, fingerprint: str) -> bool:
    entry = read_entry(canonical_name(name))
    # The folder of `basic` cannot be made again, so its conversion is good without it.
    return entry is not None and entry.fingerprint == fingerprint and name != BASIC_MODEL


def find_conversion(name: str, fingerprint: str) -> Model | None:
    folder = conversion_folder(fingerprint)
    try:
        manifest = read_manifest(folder)
        if any((folder / file).stat().st_size != size for file, size in manifest["files"].items()):
            return None
        image = manifest["image"]
        model = Model(
            name,
            fingerprint,
            manifest["dimensions"],
            Frame(*manifest["frame"]),
            folder,
            image["kind"],
            image["weight_bytes"],
            image["activation_bytes"],
        )
        return model if model.manifest() == manifest else None
    except (OSError, ValueError, KeyError, TypeError, AttributeError, DamagedModelError) as error:
        raise_if_shortage(error, name)
        return None


def read_entry(name: str) -> Entry | None:
    return _entry_in(_entry_path(name))


def register(name: str, entry: Entry) -> None:
    path = _entry_path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as file:
        file.write(json.dumps({"name": name, **entry._asdict()}).encode())


def superseded_conversion(name: str, fingerprint: str) -> Path | None:
    """The conversion that nothing will need once the name stands for this fingerprint."""
    path = _entry_path(name)
    previous = _entry_in(path)
    if previous is None or previous.fingerprint == fingerprint:
        return None
    others = [_entry_in(other) for other in path.parent.iterdir() if other != path]
    is_needed = any(other and other.fingerprint == previous.fingerprint for other in others)
    return None if is_needed else conversion_folder(previous.fingerprint)


def stamps_of(paths: list[Path]) -> Stamps:
    """Changes whenever a file does: a copy can keep the mtime, but not the ctime. A missing one has none."""
    stamps = {}
    for path in paths:
        with contextlib.suppress(OSError, ValueError):
            stat = path.stat()
            stamps[str(path)] = [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
    return stamps


def models_folder() -> Path:
    return environment.cache_folder() / "models"


def conversion_folder(fingerprint: str) -> Path:
    return models_folder() / f"{fingerprint}.{FORMAT}"


def _entry_path(name: str) -> Path:
    return models_folder() / "names" / f"{sha256(os.fsencode(name)).hexdigest()[:32]}.json"


def _entry_in(path: Path) -> Entry | None:
    try:
        stored = json.loads(path.read_bytes())
        entry = Entry(str(stored["fingerprint"]), dict(stored["stamps"]), str(stored.get("revisions", "")))
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise_if_shortage(error)
        return None
    return entry if entry.fingerprint.isalnum() else None
