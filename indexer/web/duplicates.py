"""Groups of copies. People delete by them, so the disk is looked at again for each answer."""

import contextlib
import time
from collections.abc import Iterator, Sequence
from typing import Any

from indexer import DuplicateFile, DuplicateGroup, Found, Index, PathError
from indexer.web import photos

_FILES_SHOWN, _MORE_FILES = 12, 100
_SECONDS_IN_A_BUILD = 30


class Duplicates:
    """For one thread at a time."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._asked: object = None
        self._found = Found[DuplicateGroup]()

    def _groups(self, options: dict[str, Any]) -> Found[DuplicateGroup]:
        """Those that free the most come first. The search is too slow to repeat at each commit of a build."""
        now = self._index.glance()
        moment = time.monotonic() // _SECONDS_IN_A_BUILD if now.status.building else now.revision
        if self._asked != (asked := (moment, options)):
            self._found, self._asked = self._index.duplicates(**options), asked
            self._found.sort(key=lambda group: -group.freed)
        return self._found

    def page(
        self,
        *,
        top: int = 30,
        offset: int = 0,
        more: Sequence[int] = (),
        exact: bool = False,
        similar: bool = False,
        **filters: Any,
    ) -> dict[str, object]:
        """A group shows more of its files for each time that its best file's id is in `more`."""
        found = self._groups(filters | {"exact": exact, "similar": similar})
        groups = self._index.recheck(part := found[offset : offset + top])
        freed = sum(group.freed for group in (*found, *groups)) - sum(group.freed for group in part)
        shown = [
            {
                "exact": group.exact,
                "freed": group.freed,
                "count": len(group.files),
                "files": list(self._cards(group, _FILES_SHOWN + _MORE_FILES * more.count(group.files[0].id))),
            }
            for group in groups
        ]
        return {"total": len(found), "freed": freed, "groups": shown, "notices": found.notices}

    def _cards(self, group: DuplicateGroup, count: int) -> Iterator[dict[str, object]]:
        states = dict.fromkeys(group.unread, "unread") | dict.fromkeys(group.spare, "spare")
        for file in group.files[:count]:
            with contextlib.suppress(PathError):  # A running build has dropped it.
                report = photos.described(self._index.show(file.id))
                yield report | vars(file) | {"state": states.get(file.path)}

    def ticked(
        self,
        *,
        spare: bool = True,
        ticked: Sequence[str] = (),
        unticked: Sequence[int] = (),
        exact: bool = False,
        similar: bool = False,
        **filters: Any,
    ) -> dict[str, object]:
        """The paths of the `spare` files but for the `unticked`, and of those `ticked`, as ID-DIGEST."""
        by_hand = {int(found[1]): found[0] for found in map(photos.REF.fullmatch, ticked) if found}
        kept = set(unticked)

        def wanted(group: DuplicateGroup) -> list[DuplicateFile]:
            spares = set(group.spare if spare else ())
            return [f for f in group.files if f.id in by_hand or (f.path in spares and f.id not in kept)]

        groups = list(filter(wanted, self._groups(filters | {"exact": exact, "similar": similar})))
        listed: list[DuplicateFile] = []
        left_out: list[str] = []
        for before, now in zip(groups, self._index.recheck(groups, verify=spare), strict=True):
            files, sound = wanted(before), set(now.paths) - set(now.unread)
            stays, spares = sound.difference(file.path for file in files), set(now.spare)
            held = {file.id: file.held for file in now.files}
            for file in files:
                path = str(file.path)
                if file.id not in by_hand and file.path not in spares:
                    left_out.append(f"{path} {held[file.id]}.")
                elif file.path not in sound or not self._is_still(file.id, by_hand.get(file.id)):
                    left_out.append(f"{path} is not a plain file as it was indexed.")
                elif not stays:
                    left_out.append(f"{path} would leave no copy of its photo.")
                elif path.splitlines() != [path.encode(errors="replace").decode()]:
                    left_out.append(f"{path} has a name that one line of text cannot hold.")
                else:
                    listed.append(file)
        return {"paths": [f.path for f in listed], "size": sum(f.size for f in listed), "left_out": left_out}

    def _is_still(self, id: int, ref: str | None) -> bool:
        """An edited file keeps its id, and must not keep its tick."""
        return ref is None or f"{id}-{self._index.show(id).digest}".startswith(ref)
