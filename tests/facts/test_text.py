"""build --ocr, with rapidocr's real models."""

import shutil
import signal

import pytest
from PIL import Image, ImageDraw

from indexer import Index, ResourceError, UsageError
from indexer.facts import text
from tests.support import shards
from tests.support.faults import Poison, kill_tree, killed, sending
from tests.support.pictures import picture, write_photo, write_words

pytestmark = pytest.mark.skipif(not text.is_installed(), reason="needs indexer[ocr]")


def test_words_are_read_after_the_vectors_and_no_failure_costs_a_photo(run, photos):
    index, numbers = Index(run.index), [str(1000 + 37 * number) for number in range(12)]
    killer = write_words(photos / "a killer.png", ["Harbour"])
    crasher = write_words(photos / "b crasher.png", ["Meadow"])
    sign = write_words(photos / "sign.jpg", ["INVOICE 4711", "Plumber"], scene=picture(0, (800, 600)))
    long = write_words(photos / "long.png", numbers, (200, 1400), step=113)
    plain = write_photo(photos / "plain.jpg", 1, (640, 480))
    shutil.copy(sign, photos / "sign copy.jpg")
    shards.write_zip(
        photos / "a.zip", [("b.png", write_words(photos.parent / "b.png", ["Zipped"]).read_bytes())]
    )
    run("build", photos, "--archives")
    assert index.show(sign).text is None

    with Poison(killer, kill_tree, times=1):
        killed(run, "build", "--ocr", "--workers", 1)
    assert (index.status().indexed, index.status().pending, len(index.search("a dog"))) == (7, 0, 6)
    with Poison(crasher, sending(signal.SIGSEGV)) as poison:
        notices = run("build", "--workers", 1, "--strict").stderr  # It is remembered.
        assert f"Could not read the words in {crasher} (crash). It stays in search." in notices
        assert "Reading the words" not in run("build").stderr and poison.fired == 2
    assert len(index.search("a dog")) == 6 and index.check(sample=0).ok and index.status().roots[0].ocr

    [hit] = run.json("search", "--text", "plumber 4711")
    assert {hit["path"], *hit["copies"]} == {str(sign), str(photos / "sign copy.jpg")}
    assert index.show(long).text.split() == numbers  # Each once, though the pieces overlap.
    assert [index.show(path).text for path in (killer, plain, crasher)] == ["Harbour", "", None]
    assert index.search(text_="meadow").notices == (
        "The words in 1 picture could not be read, and were not searched.",
    )
    assert index.search(text_="zipped")[0].path == photos / "a.zip" / "b.png"


def test_long_lines_are_read_whichever_way_up_they_are(run, photos):
    lines = [
        "Dear Mr Smith, please find the tenancy agreement enclosed with this letter. The",
        "deposit of nine hundred pounds is payable before the keys are handed over, and the",
        "landlord will arrange an inspection of the boiler during February. Should you wish to",
        "keep a bicycle in the cellar, kindly tell the caretaker, who lives on the ground",
    ]
    letter = Image.new("RGB", (1400, 600), "white")
    ImageDraw.Draw(letter).text((40, 40), "\n".join(lines), "black", font_size=24, spacing=20)
    letter.save(photos / "upright.png")
    write_words(photos / "turned.png", ["Harbour"])
    Image.open(photos / "turned.png").rotate(180).save(photos / "turned.png")
    run("build", photos, "--ocr", "--workers", 1)
    assert run.json("show", photos / "upright.png")["text"].splitlines() == lines
    assert run.json("show", photos / "turned.png")["text"] == "Harbour"


def test_too_small_a_budget_or_no_package_is_explained_and_the_photos_are_indexed(tmp_path, photos, model):
    index, photo = Index(tmp_path / "index"), write_photo(photos / "a.jpg", 0)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(UsageError, match=r"pip install .*\[ocr\]"):
        patch.setattr(text, "is_installed", lambda: False)
        index.build(photos, model=model, ocr=True)
    with pytest.raises(ResourceError, match=r"too small to read the words.*--memory"):
        index.build(photos, model=model, ocr=True, memory="900M")
    assert index.show(photo).state == "indexed"
    assert not index.build(ocr=False, memory="900M").status.roots[0].ocr
