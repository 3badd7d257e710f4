from types import SimpleNamespace

import pytest

from indexer.search.language import hints, is_foreign
from tests.support.pictures import write_photos

FOREIGN = """ein Hund am Strand; Katze; Sonnenuntergang über dem Meer; un chien sur la plage;
    coucher de soleil; un perro en la playa; cachorro na praia; un gatto sul divano; hond op het strand;
    pies na plaży się bawi; собака на пляже; Собака; 海辺の犬; 해변의 개; كلب على الشاطئ; σκύλος; कुत्ता;
    con chó trên bãi biển; fjäll; Hund am Strand; ein Hund an der Leine; Urlaub an der Ostsee;
    Mädchen mit Hut; perro negro; coche rojo; Chien noir"""
ENGLISH = """a dog on a beach; dog; café; crème brûlée; piñata; Rio de Janeiro; rio de janeiro; São Paulo;
    Los Angeles; los angeles skyline; Arc de Triomphe; Zürich; Tromsø; a sign that says Выход; cinco de mayo;
    IMG_0042; 2019; 🐶; die cast car; pain; chat window; las vegas; the Mer de Glace;
    a photo in Place de la Concorde; Los Angeles to Las Vegas road trip; Playa del Carmen sunset; Dan Yang;
    LA; Cirque du Soleil; Praia da Rocha beach; El Niño; Al; 5 µm"""


@pytest.mark.parametrize(
    ("texts", "expected"), [(FOREIGN, True), (ENGLISH, False)], ids=["foreign", "English"]
)
def test_a_query_is_foreign_only_when_that_is_plain(texts, expected):
    assert [text for text in texts.split(";") if is_foreign(text.strip()) != expected] == []


def test_no_class_of_imagenet_is_foreign():
    from open_clip import IMAGENET_CLASSNAMES

    assert list(filter(is_foreign, IMAGENET_CLASSNAMES)) == []


@pytest.mark.parametrize(
    ("name", "expected"),
    [("ViT-B-16-SigLIP/webli", 1), ("ViT-B-32-SigLIP2-256/webli", 0), ("ViT-B-16-SigLIP-i18n-256/webli", 0)],
)
def test_only_an_english_model_gives_the_hint(name, expected):
    model = SimpleNamespace(name=name, manifest=lambda: {"text": {"tokenizer": {"kind": "hub"}}})
    assert len(hints(model, ["ein Hund"])) == expected


def test_a_search_names_the_model_to_use_and_still_answers(run, photos):
    write_photos(photos, 2)
    run("build", photos)
    foreign = run("search", "собака на пляже")
    assert "indexer build --model multilingual" in foreign.stderr and len(foreign.stdout.splitlines()) == 2
    assert "multilingual" not in run("search", "a dog").stderr
