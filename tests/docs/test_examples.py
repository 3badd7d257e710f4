"""The manual's examples work, and print what it shows."""

import difflib
import os
import re

from tests.docs import examples
from tests.support.faults import needs_leases

_SCORE = r"-?\d\.\d{3}"
# What depends on the model, the machine, the time or the version of a JPEG encoder.
_VARYING = {
    r"^ *(--|Converting|Preparing the model) .*": "",
    rf"^ *{_SCORE}  /\S+( \d:\d\d)?(  \(.*\))?$": "HIT",
    rf"^ *{_SCORE}  ": "SCORE ",
    r"(google/|local-dir:)[^\s,]+(, in \w+)?": "MODEL",
    r"^( *\d+  )?20[\d-]{8} [\d:]{8}  ": r"\1NOW ",
    r"\d+(\.\d| min \d+) s\b": "TIME",
    r"\b[\d.]+[KMG]\b": "SIZE",
    r"127\.0\.0\.1:\d+ joins with cpu, \d+ cores?": "NODE",
    r"^(id|size|digest|sharpness)  +[\w.]+$": r"\1",
}


def steady_words(text):
    """Where a line is wrapped depends on the length of the paths, so lines do not count."""
    for pattern, stand_in in _VARYING.items():
        text = re.sub(pattern, stand_in, text, flags=re.MULTILINE)
    return text.split()


@needs_leases
def test_every_example_prints_what_the_manual_shows(tmp_path, model):
    wrong, count = [], 0
    with examples.Reader(tmp_path, model, os.environ["INDEXER_CACHE"]) as reader:
        for step, printed in reader.follow():
            count += 1
            if step.shown is not None and steady_words(printed) != steady_words(step.shown):
                lines = difflib.ndiff(step.shown.splitlines(), printed.splitlines())
                wrong += [f"{step.page.name}: $ {step.command}", *(line for line in lines if line[0] != "?")]
    assert not wrong, "\n".join(wrong)
    assert count > 40
    assert not (tmp_path / "dask/outward.log").exists()


def test_no_block_of_commands_escapes_that_test():
    for page in examples.PAGES:
        languages = re.findall(r"^ *```(.*)", page.read_text(), re.MULTILINE)[::2]
        drawings = {""} if page.stem == "architecture" else set()
        assert set(languages) <= {"console", "sh", "python", "text", "ini"} | drawings, page.name


def test_a_count_or_a_word_that_differs_is_noticed():
    shown = "Done in 1 min 13 s: 9 encoded.\n 0.093  /a.jpg  (+1 copy)\n 0.997  /a.jpg  /b.jpg\n"
    assert steady_words(shown) == steady_words(
        "Done in 0.4 s: 9 encoded.\n-0.100  /c.jpg\n 0.500  /a.jpg  /b.jpg\n"
    )
    for old, new in [("9", "8"), ("encoded", "reused"), ("/b", "/c"), (" 0.093  /a.jpg  (+1 copy)\n", "")]:
        assert steady_words(shown.replace(old, new)) != steady_words(shown)
