"""Near copies: the same picture, resized or compressed again.

People delete by this list, so whatever is in doubt stays out of it. A model gives photos of one subject close
vectors, so its score alone cannot tell. Candidates come from the index's sketches, and their files decide.

Contents are taken in turn, those that say most about their shot first. Each joins the one earlier *leader*
that it was made from, or becomes a leader. Only leaders are joined, so a slow change never chains into one
group, and no copy can tie two frames together.
"""

import contextlib
import functools
import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, TypeVar

import numpy as np
from numpy.typing import NDArray

from indexer.decode.client import Decoders
from indexer.decode.decoder import Needs
from indexer.disk.paths import Stamp
from indexer.duplicates import extras, versions
from indexer.duplicates.sketches import Floats, Places, Sketches, clearly_nearest, differ_in_a_spot
from indexer.duplicates.versions import Version, are_other_shots, may_be_two_originals
from indexer.report.errors import PathError
from indexer.store import members
from indexer.store.lookup import StoredFile
from indexer.workers.threads import Threads

_FINE_SKETCHES_KEPT = 24_000  # 8 KB each.
_FINE_STEPS = 128  # To a grey level.
_READ_AHEAD = 64
_SIMILAR_SIZE = 1.25
_NEAREST_TWINS = 3
# Leaders within this many times the nearest one's distance, plus these levels, could be the one as well.
_RIVAL_TIMES, _RIVAL_LEVELS = 2.0, 0.5

T = TypeVar("T")
U = TypeVar("U")
_FileReader = Callable[[Callable[[Stamp], bool], BinaryIO, int], T | Needs]


def read_first(decoders: Decoders, reader: _FileReader[T], files: Sequence[StoredFile]) -> T | None:
    """From the first of a content's files that is still as it was indexed."""
    for file in files:
        if not file.offline:
            with contextlib.suppress(PathError):
                return decoders.read(os.fsdecode(file.path), functools.partial(reader, file.is_as_indexed))
    return None


@dataclass(frozen=True)
class _Fine:
    """Two are equal if their pictures are the same in grey."""

    steps: bytes
    is_grey: bool
    colours: bytes = field(compare=False)

    @property
    def cells(self) -> Floats:
        steps = np.frombuffer(self.steps, np.int16).reshape(versions.FINE_SIDE, -1)
        return np.asarray(steps / np.float32(_FINE_STEPS))


class Reader:
    """Reads the candidates' files in decoders: every header at once, and pixels when they are asked for."""

    def __init__(self, index: Path, candidates: list[list[StoredFile]]) -> None:
        self._candidates = candidates
        self._decoders = Decoders(functools.partial(members.located, index))
        self._threads = Threads(self._decoders.count, "duplicates")
        self._unread: set[int] = set()
        self.fine = functools.lru_cache(_FINE_SKETCHES_KEPT)(self._fine)

    def versions(self) -> list[Version]:
        headers = self._map(functools.partial(self._read, versions.provenance), range(len(self._candidates)))
        return [Version(files[0], header) for files, header in zip(self._candidates, headers, strict=True)]

    def fines(self, places: Sequence[int]) -> Iterator[_Fine | None]:
        return self._map(self.fine, places)

    def insides(self, places: Sequence[int]) -> Iterator[list[str] | None]:
        return self._map(functools.partial(self._read, extras.inside), places)

    def unread(self, places: list[int]) -> list[StoredFile]:
        return [file for place in places if place in self._unread for file in self._candidates[place]]

    def close(self) -> None:
        self._threads.cancel_waiting()
        del self.fine  # It holds this object, and so the decoders, in a cycle.

    def _fine(self, place: int) -> _Fine | None:
        if (sketch := self._read(versions.fine_sketch, place)) is None:
            return None
        steps = np.round(np.frombuffer(sketch.cells, np.float32) * _FINE_STEPS).astype(np.int16)
        return _Fine(steps.tobytes(), sketch.is_grey, sketch.colours)

    def _read(self, reader: _FileReader[T], place: int) -> T | None:
        files = () if place in self._unread else self._candidates[place]
        if (found := read_first(self._decoders, reader, files)) is None:
            self._unread.add(place)
        return found

    def _map(self, function: Callable[[T], U], items: Sequence[T]) -> Iterator[U]:
        for start in range(0, len(items), _READ_AHEAD):
            yield from self._threads.map(function, items[start : start + _READ_AHEAD])


class Grouper:
    """Contents go by their place in `sketches`.

    *Twins* have the same dimensions and were saved in the same way, as the frames of a burst are. They are
    copies only if their pixels are the same, as after tagging or stripping.
    """

    def __init__(self, sketches: Sketches, reader: Reader, vectors: list[bytes], min_score: float) -> None:
        self._sketches, self._reader, self._vectors, self._min_score = sketches, reader, vectors, min_score
        self._versions = reader.versions()
        self._is_leader = np.zeros(len(vectors), bool)
        numbers: dict[Hashable, int] = {None: -1}
        self._encodings = np.array([numbers.setdefault(one.encoding, len(numbers)) for one in self._versions])
        self._sizes = np.array([one.size_if_telling for one in self._versions])

    def groups(self, companions: set[tuple[int, int]]) -> Iterator[list[int]]:
        """Every place once, and the best of each group first. No group has a RAW and its own JPEG."""

        def turn(place: int) -> tuple[object, ...]:
            version = self._versions[place]
            return version.file.taken is None, version.subsecond is None, version.rank()

        def rank(place: int) -> tuple[object, ...]:
            fine = self._reader.fine(place)
            return self._versions[place].rank(is_grey=fine is not None and fine.is_grey)

        followers: dict[int, list[int]] = {}
        for place in sorted(range(len(self._versions)), key=turn):
            if (leader := self._leader_of(place)) is None or (leader, place) in companions:
                self._is_leader[place], followers[place] = True, []
            else:
                followers[leader].append(place)
        for leader, joined in followers.items():
            kept = self._without_other_frames(leader, joined)
            kept = [place for place in kept if not any((place, other) in companions for other in kept)]
            yield sorted([leader, *kept], key=rank) if kept else [leader]
            yield from ([place] for place in {*joined} - {*kept})

    def extras(self, groups: list[list[int]]) -> dict[int, list[str]]:
        """What each near copy has that its best copy lacks, by the id of its first file."""
        places = [place for group in groups for place in group]
        insides, found = dict(zip(places, self._reader.insides(places), strict=True)), {}
        for best, *others in groups:
            for place in others:
                own = [*extras.in_headers(self._versions[place], self._versions[best])]
                own += [one for one in insides[place] or () if one not in (insides[best] or ())]
                fine, other = self._reader.fines([place, best])
                if fine and other and fine.is_grey != other.is_grey:
                    own.append("a black-and-white look" if fine.is_grey else "colour")
                elif fine and other and extras.colours_differ(fine.colours, other.colours):
                    own.append("other colours")
                found[self._versions[place].file.id] = own
        return found

    def _leader_of(self, place: int) -> int | None:
        version = self._versions[place]
        near, distances = self._sketches.neighbours(place, self._is_leader)
        is_twin = self._are_twins(place, near)
        for twin in near[is_twin][:_NEAREST_TWINS].tolist():
            if not are_other_shots(version, self._versions[twin]):
                fine, other = self._reader.fines([place, twin])
                if fine and fine == other:
                    return int(twin)
                if fine and other and fine.is_grey != other.is_grey:
                    is_twin[:] = False  # No frame of that series, but perhaps a black-and-white export.
        rivals: list[int] = []
        reach = np.inf
        for leader, distance in zip(near[~is_twin].tolist(), distances[~is_twin].tolist(), strict=True):
            if distance > reach:
                break
            if not are_other_shots(version, self._versions[leader]):
                reach = min(reach, _RIVAL_TIMES * distance + _RIVAL_LEVELS)
                rivals.append(leader)
        resized = [self._versions[rival].file.width != version.file.width for rival in rivals]
        if not rivals or not (matches := self._sketches.match(place, rivals, resized)).any():
            return None
        leader = self._nearest(place, rivals)
        is_copy = leader is not None and matches[rivals.index(leader)] and self._agree(leader, place)
        return leader if is_copy else None

    def _are_twins(self, place: int, others: Places) -> NDArray[np.bool_]:
        encoding, size, sizes = self._encodings[place], self._sizes[place], self._sizes[others]
        smaller, larger = np.minimum(size, sizes), np.maximum(size, sizes)
        is_similar = (smaller == 0) | (larger < _SIMILAR_SIZE * smaller)
        return np.asarray((self._encodings[others] == encoding) & (encoding >= 0) & is_similar)

    def _nearest(self, place: int, frames: list[int]) -> int | None:
        """None unless it is clear, which it cannot be while one of them is unread."""
        if len(frames) == 1:
            return frames[0]
        if self._reader.unread(frames) or (copy := self._reader.fine(place)) is None:
            return None
        fines = zip(frames, self._reader.fines(frames), strict=True)
        nearest = clearly_nearest(copy.cells, ((frame, fine.cells) for frame, fine in fines if fine))
        return None if self._reader.unread(frames) else nearest

    def _agree(self, leader: int, place: int) -> bool:
        if may_be_two_originals(self._versions[leader], self._versions[place]):
            return False
        one, other = (np.frombuffer(self._vectors[at], "<f2").astype(np.float32) for at in (leader, place))
        if np.round(one @ other / np.linalg.norm(one) / np.linalg.norm(other), 5) < self._min_score:
            return False
        fine, copy = self._reader.fines([leader, place])
        return not (fine and copy and differ_in_a_spot(fine.cells, copy.cells))

    def _without_other_frames(self, leader: int, joined: list[int]) -> list[int]:
        """A leader can be a mere copy of one frame, and draw in a whole series. At most one frame stays."""
        series: dict[Hashable, dict[object, list[int]]] = defaultdict(lambda: defaultdict(list))
        for place in joined:
            version, fine = self._versions[place], self._reader.fine(place)
            name: Hashable = place
            if fine:
                name = version.encoding, fine.is_grey
            elif version.file.taken or version.file.offline:
                name = version.file.width, version.file.height
            series[name][fine or place].append(place)
        kept = []
        for frames in series.values():
            by_first = {same[0]: same for same in frames.values()}
            if (nearest := self._nearest(leader, list(by_first))) is not None:
                kept += by_first[nearest]
        return kept
