"""A library of millions whose vectors are spread as `siglip` spreads real photos, with the right answers.

The vectors are drawn with the mean and the covariance of the sample photos. A folder is an event: its photos
share three tenths of their variance. The queries are real. Every other one had a part in choosing the margins
of `search/candidates.py`.
"""

import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import indexer
from benchmarks.bench import Bench, Product
from benchmarks.harness import HITS, kept, run, say
from benchmarks.inputs import captioned, synthetic
from benchmarks.inputs.synthetic import FILES_A_FOLDER
from indexer import decode
from indexer.disk.paths import folder_key, stamp_of
from indexer.facts import record
from indexer.models.obtain import obtain_model
from indexer.spec.model_names import FALLBACK_MODEL
from indexer.store import facts, files, notes, roots
from indexer.store.vector_search import Floats
from tests.support.synthetic_index import library

_OF_THE_EVENT = 0.3
_FOLDS = 10
_PICTURE_QUERIES = 40
_FOLDERS_AT_ONCE = 100
_CAMERAS = 20
_YEARS = 2000, 25


class Real(NamedTuple):
    photos: Floats
    texts: Floats


class Large(NamedTuple):
    index: Path
    root: Path
    queries: Floats
    texts: int  # So many of the queries, from the first, are texts. The rest are pictures.
    answers: dict[str, Any]  # For each filter, the numbers of the best photos for each query.


def filters(root: Path) -> dict[str, dict[str, Any]]:
    return {
        "no filter": {},
        "half the folders": {"in_": root / "odd"},
        "one camera in 20": {"camera": "Model 7"},
        "one year in 25 of half the folders": {"since": 2011, "until": 2011, "in_": root / "even"},
        "one folder": {"in_": synthetic.folder_of(root, 1)},
    }


def _passing(folder: Any) -> list[Any]:
    """For each of `filters`, by the number of the folder."""
    in_2011 = _YEARS[0] + folder % _YEARS[1] == 2011
    return [folder >= 0, folder % 2 == 1, folder % _CAMERAS == 7, in_2011 & (folder % 2 == 0), folder == 1]


def real(bench: Bench) -> Real:
    def fill(folder: Path) -> None:
        product, index = Product(bench.work, FALLBACK_MODEL, "cpu"), folder / "index"
        run(*product.build_command([bench.samples / "captioned", bench.samples / "labelled"], index, ()))
        photos = captioned.read(bench.samples / "captioned")
        texts = [photo.captions[0] for photo in photos[12::24]] + captioned.absent_things("held-back", [])
        texts += [word.singular for word in captioned.BROAD["held-back"]]
        np.save(folder / "texts.npy", indexer.Index(index).embed(texts=texts))
        np.save(folder / "photos.npy", list(product.vectors(index).values()))

    folder = kept(bench.work / "real-vectors", fill)
    return Real(np.load(folder / "photos.npy"), np.load(folder / "texts.npy"))


def _unit(rows: Floats) -> Floats:
    return np.asarray(rows / np.sqrt(np.vecdot(rows, rows))[:, None], np.float32)


class Spread:
    """For a model with fewer dimensions, photos and queries alike are projected at random."""

    def __init__(self, sample: Real, dimensions: int) -> None:
        self._random = random = np.random.default_rng(0)
        photos, texts = random.permutation(sample.photos), sample.texts
        if dimensions < photos.shape[1]:
            projection = np.linalg.qr(random.standard_normal((photos.shape[1], dimensions))).Q
            photos, texts = _unit(photos @ projection), _unit(texts @ projection)
        self.queries = np.vstack([texts, photos[:_PICTURE_QUERIES]])
        self._mean = photos.mean(axis=0)
        centred = photos - self._mean
        # So few photos would make the weak directions look weaker than they are, which flatters any code.
        # So the variance along each is measured on photos that had no part in finding it.
        variances = np.zeros(dimensions)
        for fold in np.array_split(np.arange(len(photos)), _FOLDS):
            others = np.delete(centred, fold, axis=0)
            variances += ((centred[fold] @ np.linalg.eigh(others.T @ others).eigenvectors) ** 2).sum(axis=0)
        directions = np.linalg.eigh(centred.T @ centred).eigenvectors
        self._scale = (directions * np.sqrt(variances / len(photos))).T.astype(np.float32)

    def of_folders(self, count: int) -> Floats:
        dimensions = len(self._mean)
        drawn = self._random.standard_normal((count, FILES_A_FOLDER, dimensions), np.float32)
        drawn *= (1 - _OF_THE_EVENT) ** 0.5
        drawn += _OF_THE_EVENT**0.5 * self._random.standard_normal((count, 1, dimensions), np.float32)
        return _unit(drawn.reshape(-1, dimensions) @ self._scale + self._mean)


def large(bench: Bench, count: int, model_name: str) -> Large:
    """Its rows are written directly, and its segments by the product. A later format migrates it."""
    sample, model = real(bench), obtain_model(model_name, verify=())

    def fill(folder: Path) -> None:
        say(f"  Making an index of {count:,}. It is kept, and takes about two minutes for each million.")
        spread, root = Spread(sample, model.dimensions), folder / "photos"
        best = [_Best(len(spread.queries)) for _ in filters(root)]
        with library(folder / "index", model.dimensions, model.name, model.fingerprint, root) as made:
            made.db.execute("PRAGMA cache_size = -300000")
            for first, rows in _batches(made.db, root, count // FILES_A_FOLDER):
                vectors = spread.of_folders(rows // FILES_A_FOLDER).astype("<f2")
                _store(made.db, made.model.id, first, vectors)
                numbers, scores = first + np.arange(rows), spread.queries @ vectors.astype(np.float32).T
                for its_best, passes in zip(best, _passing(numbers // FILES_A_FOLDER), strict=True):
                    its_best.add(scores[:, passes], numbers[passes])
            while facts.index_names(made.db):
                made.db.commit()
            notes.leave(made.db, facts.FACTS_VERSION, record.VERSION)
            made.checkpoint()
        np.savez(folder / "answers.npz", queries=spread.queries, best=[each.numbers for each in best])

    folder = kept(bench.work / "indexes" / f"spread-{count}-{model.fingerprint[:8]}", fill)
    with np.load(folder / "answers.npz") as saved:
        answers = dict(zip(filters(folder), saved["best"], strict=True))
        return Large(folder / "index", folder / "photos", saved["queries"], len(sample.texts), answers)


class _Best:
    def __init__(self, queries: int) -> None:
        self._scores, self.numbers = np.full((queries, HITS), -2, np.float32), np.full((queries, HITS), -1)

    def add(self, scores: Floats, numbers: Any) -> None:
        useful = (scores > self._scores.min(axis=1, keepdims=True)).any(axis=0)
        scores = np.hstack([self._scores, scores[:, useful]])
        numbers = np.hstack([self.numbers, np.tile(numbers[useful], (len(scores), 1))])
        top = np.argpartition(-scores, HITS - 1)[:, :HITS]
        self._scores, self.numbers = (np.take_along_axis(each, top, 1) for each in (scores, numbers))


def _batches(db: sqlite3.Connection, root: Path, folders: int) -> Iterator[tuple[int, int]]:
    """Makes the files and their rows. Yields the number of each batch's first photo, and how many it has.

    The files are hard links to one folder's, since a disk has only so many inodes.
    """
    names = [f"IMG_{place:03}.jpg".encode() for place in range(FILES_A_FOLDER)]
    places = [synthetic.folder_of(root, number) for number in range(folders)]
    for place in places:
        place.mkdir(parents=True)
    originals = [folder_key(places[0]) + name for name in names]
    for original in originals:
        Path(os.fsdecode(original)).touch()
    for place in map(folder_key, places[1:]):
        for original, name in zip(originals, names, strict=True):
            os.link(original, place + name)
    found = [(name, *stamp_of(os.stat(original))) for original, name in zip(originals, names, strict=True)]
    root_id = roots.id_around(db, folder_key(root))
    assert root_id
    for start in range(0, folders, _FOLDERS_AT_ONCE):
        batch = places[start : start + _FOLDERS_AT_ONCE]
        rows = range(start * FILES_A_FOLDER + 1, (start + len(batch)) * FILES_A_FOLDER + 1)
        db.executemany(
            """INSERT INTO contents (id, digest, width, height, taken, sharpness)
               VALUES (?, ?, 6000, 4000, ?, 0.5)""",
            ((row, row.to_bytes(8) * 4, _taken(row - 1)) for row in rows),
        )
        for number, place in enumerate(batch, start):
            folder_id, first = files.add_folder(db, root_id, folder_key(place)), number * FILES_A_FOLDER + 1
            db.executemany(
                """INSERT INTO files (id, content_id, folder_id, name, size, mtime_ns, ctime_ns, inode)
                   VALUES (?1, ?1, ?2, ?3, ?4, ?5, ?6, ?7)""",
                ((row, folder_id, *file) for row, file in enumerate(found, first)),
            )
            camera = record.as_stored({"camera": f"Maker Model {number % _CAMERAS}"})
            db.execute(
                """INSERT INTO facts (file_id, taken, taken_from, kind, camera, words)
                   SELECT id, taken, 'exif', 'photo', ?, ? FROM contents WHERE id >= ? AND id < ?""",
                (camera.camera, camera.words, first, first + FILES_A_FOLDER),
            )
        query = "INSERT INTO fact_words (rowid, words) SELECT file_id, words FROM facts WHERE file_id >= ?"
        db.execute(query, (rows[0],))
        yield rows[0] - 1, len(rows)
        db.commit()


def _taken(number: int) -> str:
    folder, place = divmod(number, FILES_A_FOLDER)
    rest, year = divmod(folder, _YEARS[1])
    day = f"{_YEARS[0] + year}-{1 + rest % 12:02}-{1 + rest // 12 % 28:02}"
    return f"{day} {8 + rest // 336 % 12:02}:{place // 4:02}:{place % 4 * 15:02}"


def _store(db: sqlite3.Connection, model_id: int, first: int, vectors: Any) -> None:
    db.executemany(
        f"""INSERT INTO vectors (content_id, model_id, decoder_version, full_quality, sketch, vector)
            VALUES (?, {model_id}, {decode.VERSION}, 0, randomblob(256), ?)""",
        enumerate(map(bytes, vectors), first + 1),
    )


def number_of(path: Path) -> int:
    return int(path.parent.name) * FILES_A_FOLDER + int(path.stem[-3:])
