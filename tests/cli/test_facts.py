"""Finding by what is known, through the installed command."""

import os
import random
import shlex
import shutil

import pyarrow.parquet as pq
import pytest

from indexer import Index, UsageError
from tests.decode.pictures import sample
from tests.support.command import Command
from tests.support.facts import exiftool, needs_exiftool, position, xmp
from tests.support.pictures import write_photo

pytestmark = needs_exiftool
AWKWARD = ['say "hi"', "a*", "NOT b", "C++", "C#", "50%", "it's; DROP TABLE facts", "$(x) \x9b31m"]


@pytest.fixture(scope="module")
def album(tmp_path_factory, model):
    folder = tmp_path_factory.mktemp("album")
    photos = folder / "photos"
    written = {
        "IMG_3589.jpg": [*position(43.4633, 11.8797), "-DateTimeOriginal=2019:06:08 10:00:00", "-Rating=5"],
        "louvre.jpg": [*position(48.8606, 2.3376), "-DateTimeOriginal=2019:06:30 23:59:59", "-Rating=3"],
        "texas.jpg": [*position(33.6609, -95.5555), "-DateTimeOriginal=2019:07:01 00:00:00", "-Model=X100V"],
        "munich.jpg": [*position(48.1374, 11.5755), "-HierarchicalSubject=People|Família|Zoë"],
        "pair.jpg": ["-DateTimeOriginal=2020:01:01 00:00:00", "-XMP:Description=The plumber's invoice"],
        "pair.dng": ["-DateTimeOriginal=2020:01:01 00:00:01", "-Make=Leica", "-LensModel=Summilux 35mm"],
        "pair.png": ["-DateTimeOriginal=2015:01:01 00:00:00"],
        "pair.2.jpg": ["-XMP:City=Atlantis"],
    }
    for seed, name in enumerate([*written, "Screenshot_20190615-101112.png", "awkward.jpg", "plain.jpg"]):
        write_photo(photos / name, seed)
    (photos / "pair.dng").write_bytes(sample("dng"))
    exiftool(*([*tags, photos / name] for name, tags in written.items()))
    (photos / "awkward.xmp").write_bytes(xmp(*AWKWARD))
    shutil.copy(photos / "plain.jpg", photos / "z copy.jpg")
    (photos / "z copy.xmp").write_bytes(xmp("only here"))
    (photos / "bad.jpg").write_bytes(b"")
    for path in photos.iterdir():
        os.utime(path, (1.7e9, 1.7e9))
    with Command(folder / "index", model) as run:
        run.built = run("build", photos)
        run.photos = photos
        yield run


def names(album, *text, **filters):
    return [hit.path.name for hit in Index(album.index).search(*text, **filters)]


@pytest.mark.parametrize(
    ("filters", "wanted"),
    [
        ({"place": "arezzo"}, ["IMG_3589.jpg"]),
        ({"place": "Toscana"}, ["IMG_3589.jpg"]),
        ({"place": "Paris"}, ["texas.jpg", "louvre.jpg"]),
        ({"place": "Paris, France"}, ["louvre.jpg"]),
        ({"place": "München"}, ["munich.jpg"]),
        ({"place": "Munich"}, ["munich.jpg"]),
        ({"place": "Deutschland"}, ["munich.jpg"]),
        ({"place": "atlantis"}, ["pair.2.jpg"]),
        ({"near": "48.86,2.34"}, ["louvre.jpg"]),
        ({"near": (48.86, 2.36)}, []),
        ({"near": "48.86° N, 2.36° E, 700 km"}, ["munich.jpg", "louvre.jpg"]),
        ({"camera": "leica 35mm"}, ["pair.dng"]),
        ({"camera": "x100v"}, ["texas.jpg"]),
        ({"name": "img_3589"}, ["IMG_3589.jpg"]),
        ({"name": "3589"}, ["IMG_3589.jpg"]),
        ({"name": "358"}, []),
        ({"tag": "FAMILIA"}, ["munich.jpg"]),
        ({"tag": ["zoe", "people | família"]}, ["munich.jpg"]),
        ({"tag": "only here"}, ["z copy.jpg"]),
        ({"rating": 3}, ["louvre.jpg", "IMG_3589.jpg"]),
        ({"rating": 4, "place": "Paris"}, []),
        ({"text_": "Invoice plumber"}, ["pair.jpg"]),
        ({"text_": 'invoice OR "x*'}, []),
        ({"kind": "raw"}, ["pair.dng"]),
        (
            {"since": "2019-06", "until": "2019-06"},
            ["louvre.jpg", "Screenshot_20190615-101112.png", "IMG_3589.jpg"],
        ),
        ({"until": "2019-06-20", "kind": "photo"}, ["IMG_3589.jpg", "pair.png"]),
    ],
)
def test_a_filter_alone_lists_newest_first_and_narrows_a_query(album, filters, wanted):
    assert names(album, **filters) == wanted
    assert sorted(names(album, "a dog", **filters)) == sorted(wanted)
    assert Index(album.index).facets(**filters).photos == len(wanted)


def test_quotes_stars_and_operators_stay_text(album):
    for tag in AWKWARD:
        assert names(album, tag=tag) == ["awkward.jpg"]
    for tag in ("say", "a", "*", "b", "C", "%", '"', "5_%"):
        assert names(album, tag=tag) == []
    assert "\x9b" not in album("show", album.photos / "awkward.jpg").stdout + album("facets").stdout


@pytest.mark.parametrize(
    "filters",
    [
        *({"near": near} for near in ("Paris", "91,0", "1,2,0", "48,86 2,34", (float("nan"), 1), "1" * 5000)),
        *({"rating": 6}, {"rating": "5"}, {"kind": "gif"}, {"tag": " "}, {"name": "*"}, {"text_": "a " * 99}),
    ],
)
def test_a_filter_that_can_mean_nothing_is_refused(album, filters):
    with pytest.raises(UsageError):
        names(album, **filters)


def test_a_hit_has_its_facts(album):
    [hit] = album.json("search", "--place", "Arezzo", "--rating", 5, "--kind", "PHOTO")
    wanted = {"place": "Arezzo, Tuscany, Italy", "latitude": 43.4633, "longitude": 11.8797, "rating": 5}
    assert hit.items() >= (wanted | {"taken": "2019-06-08T10:00:00", "taken_from": "exif"}).items()
    listed = album("search", "--kind", "screenshot").stdout
    assert listed == f"2019-06-15  {album.photos}/Screenshot_20190615-101112.png\n"
    assert "1 screenshot" in album.built.stderr and "--ocr" in album.built.stderr


def test_a_raw_and_its_jpeg_are_companions(album):
    found = {hit.path.name: hit.companions for hit in Index(album.index).browse(top=99) if hit.companions}
    assert found == {"pair.jpg": (album.photos / "pair.dng",), "pair.dng": (album.photos / "pair.jpg",)}


@pytest.mark.parametrize(
    ("query", "wanted"), [("Arezzo", "IMG_3589"), ("zoë", "munich"), ("IMG_3589", "IMG_3589")]
)
def test_a_query_that_is_also_a_fact_is_answered_with_a_command_that_finds_it(album, query, wanted):
    [hint] = [line for line in album("search", query).stderr.splitlines() if "is also" in line]
    command = shlex.split(hint.partition(": indexer ")[2])
    assert album(*command, "--paths").stdout == f"{album.photos}/{wanted}.jpg\n"


def test_a_fact_is_hinted_at_beside_other_filters_but_not_beside_its_own(album):
    assert "--place Arezzo" in album("search", "Arezzo", "--rating", 1).stderr
    assert "is also" not in album("search", "Arezzo", "--place", "Italy").stderr


def test_a_place_or_a_position_may_be_written_as_maps_write_it(album):
    index = Index(album.index)
    [hit] = index.search(place="Arezzo, Italy")
    north, east = (
        f"{int(angle)}°{int(angle * 60 % 60)}'{angle * 3600 % 60:.1f}\""
        for angle in (hit.latitude, hit.longitude)
    )
    assert (
        list(index.search(place="Arezzo Italy"))
        == list(index.search(near=f"{north}N {east}E, 0.01"))
        == [hit]
    )
    assert not index.search(place="Arezzo France")


def test_a_listing_says_when_there_are_more(album):
    count = len(album.json("search", "--since", 1990, "--top", 99))
    assert f"the newest {count - 1}." in album("search", "--since", 1990, "--top", count - 1).stderr
    assert "the newest" not in album("search", "--since", 1990, "--top", count).stderr


def test_notices_say_why_a_filter_finds_less(album):
    index = Index(album.index)
    assert index.search("a dog").notices == index.search("jpg").notices == ()
    assert "indexer facets" in index.search(place="Lima").notices[0]
    assert "--ocr" in index.search(text_="invoice").notices[0]


def test_show_tells_each_state(album):
    shown = album.json("show", "z copy.jpg", cwd=album.photos)
    assert (shown["state"], shown["tags"], shown["taken_from"]) == ("indexed", ["only here"], "mtime")
    assert shown["copies"] + shown["sidecars"] == [f"{album.photos}/plain.jpg", f"{album.photos}/z copy.xmp"]
    bad = Index(album.index).show(album.photos / "bad.jpg")
    assert (bad.state, bad.reason, bad.width) == ("quarantined", "corrupt", None)
    assert "lens        Summilux 35mm\n" in album("show", album.photos / "pair.dng").stdout
    assert "is a sidecar" in album("show", album.photos / "z copy.xmp", expect=1).stderr
    assert "neither in the index nor on disk" in album("show", album.photos / "no.jpg", expect=1).stderr


def test_each_facet_is_a_filter_that_gives_its_count(album):
    facets, index = album.json("facets"), Index(album.index)
    assert (facets["photos"], facets["undated"]) == (11, 4)
    assert [year["value"] for year in facets["years"]] == ["2020", "2019", "2015"]
    assert "        4  undated\n" in album("facets").stdout
    assert {"value": "Paris, Île-de-France, France", "count": 1} in facets["places"]
    for group in ("place", "camera", "tag", "kind", "year"):
        for facet in facets[f"{group}s"]:
            filters = dict.fromkeys(["since", "until"] if group == "year" else [group], facet["value"])
            assert len(index.search(**filters, top=99)) == facet["count"], facet
    assert {"value": "only here", "count": 1} in facets["tags"]


def test_an_export_takes_the_filters_and_the_best_date(album, tmp_path):
    album("export", tmp_path / "a.parquet", "--until", "2019-06-20", "--since", 2019, "--in", album.photos)
    dates = pq.read_table(tmp_path / "a.parquet")["taken"].to_pylist()
    assert list(map(str, dates)) == ["2019-06-08 10:00:00", "2019-06-15 10:11:12"]
    assert Index(album.index).export(tmp_path / "a.npz", place="Paris", rating=1).rows == 1


def test_a_repeated_place_camera_or_kind_means_any_of_them(album):
    def found(*words):
        return {os.path.basename(hit["path"]) for hit in album.json("search", *words)}

    assert found("--place", "Arezzo", "--place", "Paris, France") == {"IMG_3589.jpg", "louvre.jpg"}
    assert found("--camera", "X100V", "--camera", "leica summilux") == {"texas.jpg", "pair.dng"}
    assert found("--kind", "raw", "--kind", "screenshot") == {"pair.dng", "Screenshot_20190615-101112.png"}
    assert set(names(album, "a cat", place=["Arezzo", "Paris"], rating=3)) == {"IMG_3589.jpg", "louvre.jpg"}
    index = Index(album.index)
    assert index.facets(kind=["photo", "raw"]).photos == index.facets().photos - 1
    (notice,) = index.search(place=["Narnia", "Arezzo"]).notices
    assert "from Narnia." in notice


@pytest.mark.parametrize(
    "words",
    [
        "search --name a --name b",
        "search --text a --text b",
        "facets --near 1,2 --near 3,4",
        "quarantine list --reason crash --reason corrupt",
        "build --files-from a --files-from b",
    ],
)
def test_no_other_choice_of_files_is_dropped_for_being_repeated(album, words):
    assert "more than once" in album(*words.split(), expect=2).stderr


def test_several_values_find_the_union_of_what_each_finds(album):
    chance, index = random.Random(0), Index(album.index)
    values = {
        "place": ["Paris", "Paris TX", "Italy", "Atlantis", "Munich, Germany", "Narnia"],
        "camera": ["X100V", "leica", "summilux 35mm", "none"],
        "kind": ["photo", "raw", "screenshot", "video"],
    }

    def found(text, **filters):
        return {hit.path for hit in index.search(text, top=20, **filters)}

    for _ in range(20):
        name, text = chance.choice(list(values)), chance.choice([None, "a cat"])
        chosen, rest = chance.sample(values[name], chance.randint(2, 4)), chance.choice([{}, {"until": 2019}])
        each = (found(text, **{name: value}, **rest) for value in chosen)
        assert found(text, **{name: chosen}, **rest) == set().union(*each)
