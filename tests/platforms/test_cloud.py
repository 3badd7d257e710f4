import sys
from types import SimpleNamespace

import pytest

from indexer.disk.paths import is_in_cloud
from tests.support.pictures import write_photo, write_photos


@pytest.mark.skipif(sys.platform == "win32", reason="Only a cloud's own driver can make a placeholder.")
def test_a_placeholder_is_never_opened_and_keeps_the_vector_that_it_had(run, photos, sabotage):
    evicted, stubbed, _ = write_photos(photos, 3)
    run("build", photos)
    stubbed.rename(photos / f".{stubbed.name}.icloud")
    write_photo(photos / "new.jpg", 9)
    env = sabotage.env(evicted=[evicted.name, "new.jpg"])
    assert "Did not download 3 files" in run("build", env=env).stderr
    report = run.json("build", env=env)
    assert (report["status"]["indexed"], report["skipped_by_reason"]) == (3, {"cloud-only": 3})
    assert run.json("check", env=env)["compared"] == 1
    assert "only in the cloud" in run("search", "--like", photos / "new.jpg", env=env, expect=1).stderr
    assert not sabotage.fired("download")
    assert run.json("build")["encoded"] == 1


@pytest.mark.skipif(sys.platform == "win32", reason="Only a cloud's own driver can make a placeholder.")
def test_a_sidecar_is_read_once_it_has_come_down_from_the_cloud(run, photos, sabotage):
    [photo] = write_photos(photos, 1)
    (sidecar := photo.with_name(f"{photo.name}.json")).write_text(
        '{"description": "At the lake", "photoTakenTime": {"timestamp": "1560000000"}}'
    )
    assert "only in the cloud" in run("build", photos, env=sabotage.env(evicted=[sidecar.name])).stderr
    assert not sabotage.fired("download")
    run("build")
    assert run.json("show", photo)["caption"] == "At the lake"


@pytest.mark.parametrize(
    ("attributes", "expected"),
    # OneDrive's "online only", "on this device" and "always keep on this device", and a NAS's cold tier.
    [(0x501620, True), (0x420, False), (0x80420, False), (0x1020, True)],
)
def test_windows_marks_a_placeholder_in_its_attributes(attributes, expected):
    assert is_in_cloud(SimpleNamespace(st_file_attributes=attributes)) == expected
