"""A large index with facts, written row by row. Each folder is one outing, with its day, place and camera."""

import random
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

import indexer.facts
from benchmarks import synthetic
from indexer.decode import Metadata
from indexer.decode.annotations import Annotations
from indexer.facts import reader
from indexer.facts.gazetteer import Gazetteer
from indexer.facts.record import cell_of
from indexer.models import Model
from indexer.store import facts, jobs, places
from tests.support import synthetic_index

# From a handful of photos to nearly all, only old ones, and some that are each common and together rare.
FILTERS = [
    *("--place Arezzo", "--place Paris", "--place France", "--near 48.86,2.34", "--near 48.86,2.34,900"),
    *("--camera canon", "--camera x100v", "--name IMG_3589", "--name img", "--tag family", "--tag word77"),
    *("--rating 1", "--rating 5", "--text lake", "--kind photo", "--kind raw"),
    *("--tag early", "--until 2012"),
    *(
        "--since 2019-06 --until 2019-06",
        "--since 2015",
        "--place Paris --rating 4 --camera canon --until 2019",
    ),
]
_HAUNTS = [(48.86, 2.34)] * 8 + [(45.76, 4.84)] * 3 + [(48.14, 11.58), (43.46, 11.88), (35.68, 139.69)]
_CAMERAS = [("Canon", "Canon EOS R6")] * 10 + [("Apple", "iPhone 13")] * 9 + [("FUJIFILM", "X100V")]


def _outing(rng: random.Random) -> Annotations:
    north, east = rng.choice(_HAUNTS) if rng.random() < 0.7 else (rng.uniform(37, 55), rng.uniform(-5, 25))
    return Annotations(
        position=(north + rng.gauss(0, 0.02), east + rng.gauss(0, 0.02)),
        keywords=(*["People|family"] * (rng.random() < 0.4), f"word{rng.randrange(80)}"),
        caption=rng.choice([None, None, "A walk by the lake", "Dinner with friends"]),
    )


def sidecar(rng: random.Random) -> str:
    about = _outing(rng)
    north, east = about.position or (0, 0)
    items = "".join(f"<rdf:li>{keyword}</rdf:li>" for keyword in about.keywords or ())
    return f"""<x:xmpmeta xmlns:x="adobe:ns:meta/">
<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description xmlns:lr="http://ns.adobe.com/lightroom/1.0/" xmlns:exif="http://ns.adobe.com/exif/1.0/"
 exif:GPSLatitude="{north}" exif:GPSLongitude="{east}">
<lr:hierarchicalSubject><rdf:Bag>{items}</rdf:Bag></lr:hierarchicalSubject>
</rdf:Description></rdf:RDF></x:xmpmeta>"""


def write(folder: Path, model: Model, count: int) -> None:
    rng, outings = random.Random(0), count // synthetic.FILES_A_FOLDER
    with synthetic_index.library(folder, model.dimensions, model.name, model.fingerprint) as index:
        db = index.db
        db.execute("PRAGMA cache_size = -300000")
        for outing in range(outings):
            day = datetime(2010, 1, 1) + timedelta(days=5500 * outing / outings)
            about, (make, camera), found = _outing(rng), rng.choice(_CAMERAS), []
            if outing < outings // 5:
                about = about._replace(keywords=(*(about.keywords or ()), "early"))
            (north, east), format = about.position or (0, 0), rng.choice(["JPEG"] * 4 + ["RAW"])
            metadata = Metadata(make=make, model=camera, taken_from="exif")
            rated = [
                reader.read(b"", format, replace(metadata, annotations=about._replace(rating=stars)))
                for stars in (0, 0, 0, 0, 0, 0, 0, 1, 2, 2, 3, 3, 4, 5)
            ]
            for number, vector in enumerate(synthetic.vectors_of(outing, model.dimensions)):
                taken = f"{day + timedelta(seconds=30 * number):%Y-%m-%d %H:%M:%S}"
                path = (
                    f"/photos/{outing:05}/IMG_{(outing * synthetic.FILES_A_FOLDER + number) % 10_000:04}.jpg"
                )
                here = north + number * 2e-5, east + number * 2e-5
                known = rng.choice(rated).facts._replace(  # type: ignore[union-attr]
                    taken=taken, taken_from="exif", latitude=here[0], longitude=here[1], cell=cell_of(*here)
                )
                found.append((index.file(path, index.content(vector, taken=taken)), known))
            facts.replace(db, [file_id for file_id, _ in found], found)
            if outing % 80 == 79:
                index.checkpoint()
        places.record(db, Gazetteer().locate(places.unlocated(db, count)))
        while facts.index_names(db):
            pass
        jobs.leave_note(db, facts.FACTS_VERSION, indexer.facts.VERSION)
        index.checkpoint()
