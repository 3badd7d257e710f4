"""The encoder fails. The batch shrinks or it restarts, and the run finishes."""

import re

import pytest
from PIL import Image


@pytest.mark.parametrize(
    ("fault", "restarts"),
    [
        (["no memory above", 2], False),
        (["dies above", 2], True),
        ("hangs once", True),
        ("NaN until restarted", True),
        ("NaN in reduced precision", False),
    ],
    ids=str,
)
def test_a_failing_encoder_blames_no_photo(run, library, sabotage, fault, restarts):
    result = run("build", library.folder, "--file-timeout", 5, env=sabotage.env(encoder=fault))
    assert sabotage.fired("encoder")
    assert ("Restarting it" in result.stderr) == restarts
    library.assert_complete(run.index)


@pytest.mark.parametrize(("batch", "megabytes"), [(4, 50), (1, 12)], ids=["quickly", "slowly"])
def test_a_leaking_encoder_is_restarted_inside_the_budget(run, library, sabotage, batch, megabytes):
    result = run(
        "build",
        library.folder,
        "--memory",
        "800M",
        "--batch-size",
        batch,
        env=sabotage.env(encoder=["leaks", megabytes]),
    )
    assert sabotage.fired("encoder")
    sizes = [int(size) for size in re.findall(r"grew to (\d+)M", result.stderr)]
    assert sizes and max(sizes) < 800
    library.assert_complete(run.index)


@pytest.mark.parametrize("fault", ["NaN for red", "dies for red"])
def test_an_image_that_fails_alone_while_the_control_encodes_is_quarantined(
    run, library, photos, sabotage, fault
):
    Image.new("RGB", (64, 64), "red").save(red := photos / "red.png")
    run("build", photos, library.folder, "--batch-size", 2, env=sabotage.env(encoder=fault))
    assert sabotage.fired("encoder") >= 3
    assert run.quarantine() == {"red.png": "encode-failed"}
    library.assert_complete(run.index, but=[red])


def test_an_encoder_that_always_fails_stops_the_build_and_blames_no_photo(run, library, sabotage):
    failure = run.json(
        "build", library.folder, "--batch-size", 1, env=sabotage.env(encoder=["dies on", "cpu"]), expect=1
    )
    assert 0 < sabotage.fired("encoder") < 20
    assert "keeps failing" in failure["message"] and "SIGABRT" in failure["message"]
    assert "ulimit -v" in failure["message"]  # Under a low one, this is how a build ends.
    run("build")
    library.assert_complete(run.index)


def test_of_several_encoders_one_that_keeps_failing_is_dropped(run, library, sabotage):
    env = sabotage.env(encoder=["dies on", "cpu:1"], slow_encoder="cpu:0")
    result = run("build", library.folder, "--device", "cpu:0,1", "--batch-size", 1, env=env)
    assert sabotage.fired("encoder")
    assert "Going on with cpu:0, without cpu:1" in result.stderr
    library.assert_complete(run.index)


@pytest.mark.cold  # The pretence must come before the imports.
def test_a_gpu_that_keeps_failing_hands_over_to_the_cpu(run, library, sabotage):
    result = run("build", library.folder, "--memory", "8G", env=sabotage.env(gpu=True, encoder="no device"))
    assert sabotage.fired("gpu") and sabotage.fired("encoder")
    assert "Going on with cpu, without cuda:63" in result.stderr
    library.assert_complete(run.index)


@pytest.mark.cold
def test_a_gpu_that_the_budget_cannot_hold_is_passed_over_with_the_reason(run, library, sabotage):
    refused = run.json(
        "build", library.folder, "--memory", "2G", "--device", "cuda", env=sabotage.env(gpu=True), expect=1
    )
    small, enough = re.search(r"budget of (\S+) is too small.* --memory (\S+),", refused["message"]).groups()
    assert small != enough
    result = run("build", library.folder, "--memory", "2G", env=sabotage.env(gpu=True))
    assert "Going on with cpu, without cuda:63: its encoder would need a memory budget" in result.stderr
    library.assert_complete(run.index)


def test_an_encoder_that_works_only_in_fp32_is_not_restarted_for_each_photo(run, library, sabotage):
    env = sabotage.env(encoder="dies in reduced precision")
    result = run("build", library.folder, "--batch-size", 1, env=env)
    assert 0 < sabotage.fired("encoder") < 12
    assert "Going on in fp32" in result.stderr
    assert run.json("status")["precision"] == "fp32"
    library.assert_complete(run.index)
