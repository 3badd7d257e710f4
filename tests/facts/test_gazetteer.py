import random

import pytest

from indexer.facts import gazetteer, words
from indexer.facts.record import cell_of, cells_around, km_between


@pytest.fixture(scope="module")
def locate():
    """Gives a position's place, and all the names that it answers to."""
    towns, known, names = gazetteer.Gazetteer(), {}, []

    def locate(latitude, longitude):
        found = towns.locate([cell_of(latitude, longitude)])
        known.update((place.id, place) for place in found.places)
        names.extend(found.names)
        place = known.get(found.cells[0][0])
        return place, {name for name, area in names if place and area in place[4:]}

    return locate


@pytest.mark.parametrize(
    ("position", "wider", "names", "not_names"),
    [
        ((48.8867, 2.3431), "Paris, Île-de-France, France", ["Paris", "Parigi", "Frankreich"], ["Lyon"]),
        ((48.8049, 2.1204), "Versailles, Île-de-France, France", ["ile de france"], ["Paris"]),
        ((34.0781, -118.2606), "Los Angeles, California, United States", ["Echo Park", "USA"], ["LAX"]),
        ((40.6782, -73.9442), None, ["New York", "New York City", "Brooklyn"], ["New Jersey", "Manhattan"]),
        ((40.8116, -73.9465), None, ["Manhattan", "New York City", "NY"], []),
        ((53.1652, 8.6887), None, ["Bremen"], []),
        ((51.5390, -0.1426), "London, England, United Kingdom", ["Londres", "UK"], []),
        ((48.1374, 11.5755), "Munich, Bavaria, Germany", ["München", "MUNCHEN", "Bayern"], []),
        ((52.3989, 13.0657), "Potsdam, Brandenburg, Germany", [], ["Berlin"]),
        ((35.6595, 139.7005), "Tokyo, Japan", ["東京", "日本"], []),
        ((59.9398, 30.3146), None, ["St. Petersburg", "Санкт-Петербург"], []),
        ((-33.8568, 151.2153), "Sydney, New South Wales, Australia", [], []),
        ((36.25, -116.83), None, ["United States"], ["Pahrump"]),  # Death Valley has no town.
    ],
)
def test_a_position_answers_to_its_town_city_region_and_country(locate, position, wider, names, not_names):
    place, known = locate(*position)
    assert place.wider == (wider or place.wider)
    assert [name for name in names + not_names if words.folded_place(name) in known] == names


def test_the_open_sea_and_the_poles_are_nowhere(locate):
    assert [locate(*position)[0] for position in ((30, -40), (90, 180), (-90, -180))] == [None] * 3


def test_the_cells_around_a_point_cover_its_circle():
    rng, inside = random.Random(0), 0
    for _ in range(300):
        north, east = (
            rng.choice([rng.uniform(-90, 90), 89.99]),
            rng.choice([rng.uniform(-180, 180), -179.999]),
        )
        spans = cells_around(north, east, km := rng.choice([0.1, 1, 30]))
        for _ in range(20):
            other = (
                min(90, max(-90, north + rng.gauss(0, km / 150))),
                (east + rng.gauss(180, km / 50)) % 360 - 180,
            )
            if km_between(north, east, *other) <= km:
                inside += 1
                assert any(first <= cell_of(*other) <= last for first, last in spans)
    assert inside > 2000 and km_between(48.8566, 2.3522, 51.5074, -0.1278) == pytest.approx(344, abs=1)


def test_a_damaged_conversion_is_made_again(tmp_path, monkeypatch):
    made = []
    monkeypatch.setenv("INDEXER_CACHE", str(tmp_path))
    monkeypatch.setattr(
        gazetteer, "_convert", lambda db: made.append(db.execute("CREATE TABLE t AS SELECT 7"))
    )
    for is_damaged in (False, True, False):
        assert gazetteer._database().execute("SELECT * FROM t").fetchall() == [(7,)]
        [path] = tmp_path.glob("places-*.db")
        path.write_bytes(path.read_bytes()[:-1] + b"\x08" if is_damaged else path.read_bytes())
    assert len(made) == 2
