from types import SimpleNamespace

import pytest

from indexer.search.notices import about_script
from tests.support.pictures import write_photos


def named(name):
    return SimpleNamespace(name=name, manifest=lambda: {"text": {"tokenizer": {"kind": "hub"}}})


def test_only_letters_that_are_not_latin_give_the_hint():
    model = named("ViT-B-16-SigLIP/webli")
    for text in ("собака на пляже", "海辺の犬", "해변의 개", "كلب على الشاطئ", "σκύλος", "कुत्ता"):
        assert about_script(model, ["a dog", text]), text
    latin = ["crème brûlée", "São Paulo", "Tromsø", "Hà Nội", "IMG_0042", "🐶", "5 µm", "cafe\u0301"]
    assert about_script(model, latin) == []


@pytest.mark.parametrize(
    ("name", "expected"),
    [("ViT-B-16-SigLIP/webli", 1), ("ViT-B-32-SigLIP2-256/webli", 0), ("ViT-B-16-SigLIP-i18n-256/webli", 0)],
)
def test_only_an_english_model_gives_the_hint(name, expected):
    assert len(about_script(named(name), ["собака"])) == expected


def test_a_search_says_what_the_model_cannot_read_and_still_answers(run, photos):
    write_photos(photos, 2)
    run("build", photos)
    foreign = run("search", "собака на пляже")
    assert "indexer build --model multilingual" in foreign.stderr and len(foreign.stdout.splitlines()) == 2
    assert "multilingual" not in run("search", "a dog").stderr
    said = run("search", "a dog", "--not", "wolf.JPG", "--add", "St. Ives").stderr
    assert "wolf.JPG is taken as words. For the picture itself, give: --like wolf.JPG::-1\n" in said
    assert said.count("taken as words") == 1
