"""Filters by fact against brute force, on each way that a selection can take."""

import random
from datetime import datetime

import numpy as np
import pytest

from indexer import Index
from indexer.decode import Metadata
from indexer.decode.annotations import Annotations
from indexer.disk.paths import Stamp
from indexer.facts import reader, words
from indexer.facts.record import km_between
from indexer.job_kinds.text import store_text
from indexer.store import conditions, facts, selection
from tests.support.synthetic_index import library, stored

WORDS = ["rot", "Grün", "blau", "ΣΟΦΊΑ", "東京"]
ASKED = dict(zip(WORDS, ["ROT", "grun", "Bláu", "σοφια", "東京"], strict=True))


def fill(index, rng):
    """Each file's content, vector, date, and the filters that it passes."""
    files = []
    for number in range(120):
        vector, seen = np.random.default_rng(number).standard_normal(8), rng.sample(WORDS, rng.randint(0, 2))
        own = rng.choice([None, f"{rng.randint(2015, 2020)}-06-15 12:{number // 60:02}:{number % 60:02}"])
        content = index.content(vector, taken=own)
        for copy in range(rng.choice([1, 1, 3])):
            tag, camera, caption, named, town = (rng.choice(WORDS) for _ in range(5))
            stars, is_raw, where = (
                rng.randint(0, 5),
                rng.random() < 0.2,
                (rng.uniform(1, 2), rng.uniform(1, 2)),
            )
            moment = datetime(rng.randint(2015, 2020), 3, 1 + copy, 1, number // 60, number % 60)
            is_in_name = rng.random() < 0.5
            path = f"/{copy}/{named} {f'{moment:%Y%m%d_%H%M%S}' if is_in_name else number}.jpg"
            file_id = index.file(path, content, mtime=0 if is_in_name else moment.timestamp())
            about = Annotations(
                where, (town,), keywords=(f"top|{tag}",), rating=stars, caption=f"{caption} seen"
            )
            metadata = Metadata(own, model=camera, taken_from=own and "exif", annotations=about)
            reading = reader.read(path.encode(), "RAW" if is_raw else "JPEG", metadata)
            facts.replace(index.db, [file_id], [(file_id, reading.facts)])
            stamp = Stamp(1000, 0 if is_in_name else int(moment.timestamp()) * 10**9, 0, 0)
            store_text(index.db, file_id, stamp, "", words.padded([words.tokens("w", " ".join(seen))]))
            date = own or str(moment)
            passes = {("tag", ASKED[tag]), ("camera", ASKED[camera]), ("name", ASKED[named])}
            passes |= {("place", ASKED[town]), ("kind", "raw" if is_raw else "photo")}
            passes |= {("text_", ASKED[word]) for word in (caption, *seen)}
            passes |= {("rating", least) for least in range(1, stars + 1)}
            passes |= {("since", year) for year in range(2015, int(date[:4]) + 1)}
            passes |= {("until", year) for year in range(int(date[:4]), 2021)}
            passes |= {
                ("near", (1.5, 1.5, km)) for km in (20, 60, 2000) if km_between(1.5, 1.5, *where) <= km
            }
            files.append((content, path, stored(vector).astype(float), date, passes))
        if number == 80:  # Later names are in no index yet, as during a build.
            facts.index_names(index.db)
            index.checkpoint()
    return files


@pytest.mark.parametrize("few", [5, 10**6])
def test_filters_equal_brute_force(tmp_path, monkeypatch, few):
    monkeypatch.setattr(selection, "_MOST_LISTED", 20 * few)
    monkeypatch.setattr(selection, "_MOST_SORTED", few)
    monkeypatch.setattr(conditions, "_FEW_UNDATED", few)
    rng = random.Random(few)
    with library(tmp_path) as written:
        files = fill(written, rng)
    index, contents = Index(tmp_path), {path: content for content, path, *_ in files}
    every = sorted(set().union(*(file[-1] for file in files)), key=str)
    for _ in range(100):
        chosen, top = dict(rng.sample(every, rng.randint(1, 3))), rng.choice([3, 500])
        if chosen.get("since", 0) > chosen.get("until", 9999):
            continue
        passing = [file for file in files if file[-1] >= set(chosen.items())]
        for query, key in (({}, lambda file: file[3]), ({"like_id": 1}, lambda file: file[2] @ files[0][2])):
            wanted = list(dict.fromkeys(file[0] for file in sorted(passing, key=key, reverse=True)))
            paths = [str(hit.path) for hit in index.search(top=top, **query, **chosen)]
            assert [contents[path] for path in paths] == wanted[:top], chosen
            assert set(paths) <= {file[1] for file in passing}, chosen
        assert index.facets(**chosen).photos == len(wanted)
