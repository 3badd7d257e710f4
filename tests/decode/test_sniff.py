"""Content picks the decoder, and what is no picture is refused from its first bytes."""

import subprocess
import sys

import pytest

from indexer import decode
from tests.decode.pictures import sample


@pytest.mark.parametrize(
    ("head", "error", "cause"),
    [
        (b"", decode.CorruptError, "empty"),
        (b"\n <!DOCTYPE html><html><svg>", decode.CorruptError, "web page"),
        (b"BMW service notes, page 1\n", decode.CorruptError, "text"),
        (b"version https://git-lfs.github.com/spec/v1\n", decode.CorruptError, "Git LFS"),
        (bytes(4096), decode.CorruptError, "zero bytes"),
        (bytes(range(7, 200)), decode.CorruptError, "no known picture format"),
        (b"\0\0\0\x18ftypmp42\0\0\0\0mp42isom", decode.UnsupportedError, "video"),
        (b"\0\0\0\x14ftypqt  \0\0\0\0qt  ", decode.UnsupportedError, "video"),
        (b"%PDF-1.7\n", decode.UnsupportedError, "PDF"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n", decode.UnsupportedError, "PostScript"),
        (b'<?xml version="1.0"?>\n<svg xmlns="">', decode.UnsupportedError, "SVG"),
    ],
)
def test_what_is_no_picture_is_refused_with_its_cause(head, error, cause):
    with pytest.raises(error, match=cause):
        decode.sniff(head)


@pytest.mark.parametrize(
    "head",
    [
        b"II*\0\x10\0\0\0CR\2\0",
        b"\0\0\0\x18ftypcrx \0\0\0\1crx isom",
        b"II\x1a\0\0\0HEAPCCDR",
        b"II*\0\0\1\2\0IIIICwaR",
        b"FUJIFILMCCD-RAW 0201",
        b"IIRO\x08\0\0\0",
        b"IIU\0\x18\0\0\0",
        b"\0MRM\0\0",
    ],
)
def test_raw_containers_are_recognised(head):
    assert decode.sniff(head).name == "RAW"


def test_extensions_name_photos_and_not_sidecars():
    assert {b".jpg", b".jfif", b".hif", b".cr3", b".kdc", b".jxl", b".avifs", b".psd"} <= decode.EXTENSIONS
    assert not {b".thm", b".xmp", b".aae", b".mov"} & decode.EXTENSIONS


def test_libraries_load_only_when_their_format_turns_up(tmp_path):
    script = """if True:
        import sys
        from indexer import decode
        from indexer.spec.frame import Frame
        def loaded():
            print(*{"PIL", "numpy", "pyvips", "rawpy", "pillow_heif"} & set(sys.modules))
        loaded()
        for path in sys.argv[1:]:
            decode.inspect(open(path, "rb"), Frame(8, 8)).pixels()
        loaded()
    """
    paths = [tmp_path / name for name in ("jpeg", "png", "webp")]
    for path in paths:
        path.write_bytes(sample(path.name))
    result = subprocess.run(
        [sys.executable, "-c", script, *paths], capture_output=True, text=True, check=True
    )
    assert result.stdout == "\nPIL\n"
