"""Whatever takes filters or gives facts keeps to the two tables. The index is written row by row."""

import dataclasses
import inspect
import json
import re
import typing

import numpy as np
import pytest
import typer

from indexer import Facets, FileReport, Index, PathError, UsageError
from indexer.cli.app import app
from indexer.decode import Metadata
from indexer.decode.annotations import Annotations
from indexer.facts import reader
from indexer.facts.record import FACTS, VERSION, Facts
from indexer.index import FilterKeywords
from indexer.search.filters import FILTERS, as_keywords, checked
from indexer.store import database, facts, notes
from indexer.web.signatures import http_name
from tests.support.synthetic_index import library
from tests.web.serving import served

ABOUT = Annotations((43.46, 11.88), ("Arezzo", "Italy"), keywords=("People|Ann Lee",), rating=4, title="Fair")
ABOUT = ABOUT._replace(people=("Zoë Smith-Jones", "Bruce Lee"))
WANTED, COPY = "/trip/wanted 20190608_101112.dng", "/trip/old/wanted 20190608_101112.dng"
# For each filter, a value that only WANTED and its copy pass.
VALUES = {
    "in_": "/trip",
    "since": "2019-06",
    "place": "Arezzo",
    "near": "43.46,11.88",
    "person": "jones zoe",
    "tag": "ann lee",
    "camera": "leica",
    "kind": "raw",
    "rating": 3,
    "text_": "fair",
    "name": "wanted",
    "where": "cls = 3",
}


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    """Two photos with two copies each. The other one is undated, and was modified in 2001."""
    folder = tmp_path_factory.mktemp("index")
    with library(folder) as written:
        wanted, other = (written.content(vector) for vector in np.eye(2, 8))
        for path in ("/home/a.jpg", "/home/b.jpg"):
            file_id = written.file(path, other, mtime=1e9)
            found = reader.read(path.encode(), "JPEG", Metadata(annotations=Annotations(keywords=("Anna",))))
            facts.replace(written.db, [file_id], [(file_id, found.facts)])
        for path in (WANTED, COPY):
            file_id = written.file(path, wanted)
            found = reader.read(path.encode(), "RAW", Metadata(model="Leica M11", annotations=ABOUT))
            written.db.execute("INSERT INTO samples VALUES (?, '{\"cls\": 3}', '', NULL)", (file_id,))
            facts.replace(written.db, [file_id], [(file_id, found.facts)])
        written.db.execute("UPDATE cells SET place_id = 0")  # As if the gazetteer knew no town there.
        notes.leave(written.db, facts.FACTS_VERSION, VERSION)
    return Index(folder)


@pytest.fixture(scope="module")
def site(index):
    with served(index) as client:
        yield client


def test_the_keywords_of_index_are_the_rows():
    types = typing.get_type_hints(FilterKeywords)
    assert list(types) == list(FILTERS)
    for row in FILTERS.values():
        assert row.repeated == "never" or "Iterable" in str(types[row.keyword])
        assert f"`{row.keyword}`" in Index.search.__doc__
    for name in ("search", "search_many", "browse", "facets", "export", "classify", "duplicates"):
        annotation = inspect.signature(getattr(Index, name)).parameters["filters"].annotation
        assert annotation == typing.Unpack[FilterKeywords]


@pytest.mark.parametrize("command", ["search", "facets", "export", "classify", "duplicates"])
def test_a_command_has_an_option_for_each_row(command):
    options = {option.opts[0]: option for option in typer.main.get_command(app).commands[command].params}
    for row in FILTERS.values():
        assert options[row.flag].multiple == (row.repeated != "never")
        assert options[row.flag].help.startswith(row.help)


def test_the_columns_and_the_results_are_the_rows(index):
    with database.snapshot(index.folder) as db:
        columns = {name for _, name, *_ in db.execute("PRAGMA table_info(facts)")}
    assert columns == {"file_id", *Facts._fields}
    assert FACTS.keys() <= {field.name for field in dataclasses.fields(FileReport)}
    assert {fact.facet for fact in FACTS.values()} - {""} == {
        field.name for field in dataclasses.fields(Facets)
    } - {"photos", "undated", "notices"}
    assert all(FACTS[row.fact].facet for row in FILTERS.values() if row.fact or row.unknown)
    assert all(re.fullmatch("[a-z]?", fact.letter) for fact in FACTS.values())


@pytest.mark.parametrize("keyword", FILTERS)
def test_a_row_chooses_the_same_files_everywhere(index, site, tmp_path, keyword):
    chosen = {"since": 2002, "until": 2019} if keyword == "until" else {keyword: VALUES[keyword]}
    assert [hit.path.suffix for hit in index.search(**chosen)] == [".dng"]
    assert [hit.path.suffix for hit in index.search(like_id=1, **chosen)] == [".dng"]
    assert index.facets(**chosen).photos == 1
    assert index.export(tmp_path / "out.npz", **chosen).rows == 2
    assert [set(map(str, group.paths)) for group in index.duplicates(exact=True, **chosen)] == [
        {WANTED, COPY}
    ]
    address = {http_name(keyword): value for keyword, value in chosen.items()}
    assert [hit["kind"] for hit in site.window(**address)["hits"]] == ["raw"]
    assert site.search(**address) == site.json("/v1/search", **address)["hits"]
    assert [hit["kind"] for hit in site.search(**address)] == ["raw"]
    assert site.json("/v1/facets", **address)["photos"] == 1
    assert (
        http_name(keyword)
        in site.json("/v1/openapi.json")["components"]["schemas"]["SearchRequest"]["properties"]
    )
    assert site.json("/api/duplicates", exact=1, **address)["total"] == 1
    assert checked(as_keywords(checked(chosen))) == checked(chosen)


def test_repeated_people_must_all_be_there_and_each_in_one_name(index):
    assert len(index.search(person=["bruce", "smith-jones"])) == 1
    assert not index.search(person=["bruce", "ann"]) and not index.search(person="bruce smith")
    assert {each.value: each.count for each in index.facets().people} == dict.fromkeys(ABOUT.people, 1)


def test_until_leaves_out_what_is_later(index):
    assert [hit.path.suffix for hit in index.search(until="2019-06-07")] == [".jpg"]


def test_the_page_is_given_the_rows(site):
    filters, labelled = map(
        json.loads, re.findall(r"= (.*);", site.request("/static/tables.js").body.decode())
    )
    assert [row["key"] for row in filters] == [row.key for row in FILTERS.values()]
    assert (labelled["place"], labelled["sharpness"]) == ("Place", "Sharpness")


def test_a_keyword_that_is_no_filter_is_refused(index):
    with pytest.raises(TypeError, match="'tags'"):
        index.search("a dog", tags="Anna")
    with pytest.raises(UsageError, match="cannot be combined with a filter"):
        index.duplicates(between=["/trip", "/home"], tag="Anna")


@pytest.mark.parametrize(
    ("chosen", "said"),
    [
        ({"tag": "Ann"}, "The nearest: Ann Lee; Anna. For the first: indexer search --tag 'Ann Lee'"),
        ({"tag": "lee"}, "keyword lee. The nearest: Ann Lee. For it: indexer search --tag 'Ann Lee'"),
        ({"tag": "zebra"}, "keyword zebra. To list the tags: indexer facets"),
        ({"person": "Zoë Lee"}, "show Zoë Lee. To list the people: indexer facets"),
        ({"person": "Bruce Le"}, "The nearest: Bruce Lee. For it: indexer search --person 'Bruce Lee'"),
        ({"camera": "laica m11"}, "The nearest: Leica M11. For it: indexer search --camera 'Leica M11'"),
        ({"place": "Arezo"}, "The nearest: Arezzo, Italy. For it: indexer search --place 'Arezzo, Italy'"),
        ({"place": "Ital"}, "from Ital. The nearest: Italy. For it: indexer search --place Italy"),
    ],
)
def test_a_value_that_no_photo_has_is_answered_with_the_nearest(index, chosen, said):
    hits = index.search(**chosen)
    assert not hits and [notice[-len(said) :] for notice in hits.notices] == [said]


def test_known_values_that_no_one_photo_has_together_get_no_notice(index):
    hits = index.search(tag=["Anna", "Ann Lee"])
    assert not hits and not hits.notices


def test_a_file_given_as_a_folder_is_called_a_file(index, tmp_path):
    for ask in (lambda: index.export(tmp_path / "out.npz", in_=WANTED), lambda: index.search(in_=WANTED)):
        with pytest.raises(PathError, match=r"dng is one file.* such as /trip$"):
            ask()


def test_every_command_gives_a_photo_the_same_date(index):
    dates = {hit.path.suffix: hit.taken for hit in index.browse()}
    assert (str(dates[".dng"]), dates[".jpg"]) == ("2019-06-08 10:11:12", None)
    files = [file for group in index.duplicates(exact=True) for file in group.files]
    assert [file.taken for file in files] == [dates[file.path.suffix] for file in files] and len(files) == 4
    facets = index.facets()
    assert ([(year.value, year.count) for year in facets.years], facets.undated) == ([("2019", 1)], 1)
