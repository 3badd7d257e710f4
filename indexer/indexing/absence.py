"""Why a file that is on the disk is not in the index, by the rules that a scan applies."""

import os
import sqlite3

from indexer.decode import has_video_name
from indexer.disk.paths import folder_key, shown, split, upwards
from indexer.facts.pairing import may_be_sidecar
from indexer.indexing.scanner import rules
from indexer.report.messages import Command, Message
from indexer.sources import is_archive
from indexer.sources.source import NOT_A_PHOTO
from indexer.store import roots


def _root_around(db: sqlite3.Connection, folder: bytes) -> roots.StoredRoot | None:
    listed = {root.path: root for root in roots.listed(db)}
    return next((listed[outer] for outer in upwards(folder) if outer in listed), None)


def root_that_scans(db: sqlite3.Connection, folder: bytes) -> bytes | None:
    root = _root_around(db, folder)
    return root.path if root and rules.Rules.for_root(root).reach(root.path, folder) else None


def explained(db: sqlite3.Connection, path: str) -> Message:
    """No remedy makes a root of an excluded folder, which would override the exclude."""
    folder, name = split(os.fsencode(path))
    folder, cause = folder_key(folder), f"{path} is not in the index"
    if may_be_sidecar(name):
        return Message(f"{path} is a sidecar. Name its photo, whose facts include what it says.")
    flags = ["--videos"] * has_video_name(name) + ["--archives"] * is_archive(name)
    if not (root := _root_around(db, folder)):
        return Message(f"{cause}: it lies in no root. To add it: ", Command("build", shown(folder), *flags))
    scan, top = rules.Rules.for_root(root), shown(root.path)
    if scan.excludes_way(root.path, folder) or scan.excludes_file(folder, name):
        return Message(f"{cause}: an exclude of {top} matches it. To list the excludes: ", Command("status"))
    reason = scan.against_way(root.path, folder) or scan.against_file(folder, name)
    if reason == NOT_A_PHOTO and not flags:
        return Message(f"{cause}: its name does not end like a photo's. If it is one, rename it and build.")
    if reason == rules.SYSTEM and name.startswith(b"._"):
        return Message(f"{cause}: macOS keeps notes on another file in it. Name that file.")
    if reason in (rules.SYSTEM, rules.CACHE):
        whose = "the system's own" if reason == rules.SYSTEM else "an app's previews"
        command = Command("build", shown(folder), *flags)
        return Message(f"{cause}: builds skip its folder, as one of {whose}. To add it: ", command)
    if reason == rules.HIDDEN:
        return Message(
            f"{cause}: it is hidden. To add it: ", Command("build", top, "--include-hidden", *flags)
        )
    if reason == NOT_A_PHOTO:
        return Message(
            f"{cause}: {top} is built without {flags[0]}. To add it: ", Command("build", top, *flags)
        )
    return Message(f"{cause}: no build has found it yet. To add it: ", Command("build", top))
