"""rclip, the quickest other tool of this kind, installed in the work folder with random weights.

They have the shape of its own model, which is our `light`.
"""

import contextlib
import os
import shutil
import sqlite3
import sys
from pathlib import Path

from benchmarks.harness import HITS, QUERY, BenchmarkError, emptied, kept, module, run, say
from benchmarks.inputs import photos

VERSION = "4.0.8"
_PYTHON = "3.12"
_VOCABULARY = "bpe_simple_vocab_16e6.txt.gz"
_NOTICES = ("LICENSE", "OPENAI-CLIP-MIT.txt", "README.md", "THIRD_PARTY_NOTICES.md")


class Rclip:
    def __init__(self, work: Path, weights: Path) -> None:
        if chosen := os.environ.get("RCLIP"):
            self._command = Path(shutil.which(chosen) or chosen).absolute()
        else:
            self._command = kept(work / "rclip" / VERSION, _install) / "bin" / "rclip"
        if VERSION not in (version := run(self._command, "--version").output).split():
            raise BenchmarkError(f"{self._command} is {version.strip()}, not {VERSION}. Unset RCLIP.")
        self._weights = kept(work / "rclip" / weights.name, lambda folder: _export(weights, folder))
        self._scratch = work / "scratch" / "rclip"

    def build(self, folder: Path, data: Path | None = None) -> float:
        """From an empty index, with the photos in the page cache. rclip always ends with a search."""
        data = emptied(data or self._scratch)
        for path in self._weights.iterdir():
            (data / path.name).symlink_to(path)
        count = photos.read_into_cache(folder)
        seconds, _ = self._run(folder, data)
        with contextlib.closing(sqlite3.connect(data / "db.sqlite3")) as db:
            (indexed,) = db.execute("SELECT count(*) FROM images").fetchone()
        if indexed != count:
            raise BenchmarkError(f"rclip indexed {indexed:,} of {count:,} files in {folder}.")
        return seconds

    def search(self, folder: Path, data: Path) -> float:
        seconds, output = self._run(folder, data, "-n")
        if output.count(str(folder)) != HITS:
            raise BenchmarkError(f"rclip's search did not give {HITS} hits: {output}")
        return seconds

    def _run(self, folder: Path, data: Path, *options: str) -> tuple[float, str]:
        environment = {"RCLIP_DATADIR": str(data), "HF_HUB_OFFLINE": "1"}
        return run(self._command, *options, QUERY, folder=folder, environment=environment)


def _export(weights: Path, folder: Path) -> None:
    say("Exporting the model for rclip. This happens once.")
    run(*module("benchmarks.peers.rclip"), weights, folder)


def _install(folder: Path) -> None:
    say(f"Installing rclip {VERSION} in {folder}. This happens once.")
    for command in (
        [f"python{_PYTHON}", "-m", "venv", str(folder)],
        ["micromamba", "create", "-y", "-p", str(folder), "-c", "conda-forge", f"python={_PYTHON}", "pip"],
        ["uv", "venv", "--seed", "--python", _PYTHON, str(folder)],
    ):
        shutil.rmtree(folder, ignore_errors=True)  # micromamba wants to make it.
        try:
            run(*command, environment={"PYENV_VERSION": _PYTHON})  # Without it, pyenv's shim refuses.
        except BenchmarkError:
            continue
        run(folder / "bin" / "python", "-m", "pip", "install", f"rclip=={VERSION}")
        return
    raise BenchmarkError(
        f"rclip {VERSION} needs Python {_PYTHON}, and none of python{_PYTHON}, micromamba and uv gave one. "
        "Install one of them, or set RCLIP to an rclip that you have."
    )


def _write_weights(weights: Path, data: Path) -> None:
    """Where rclip looks for its own. Runs in a process of its own."""
    import open_clip
    import torch

    class TextTower(torch.nn.Module):
        def __init__(self, model: open_clip.CLIP) -> None:
            super().__init__()
            self.model = model

        def forward(self, tokens: torch.Tensor) -> object:
            return self.model.encode_text(tokens)

    torch.backends.mha.set_fastpath_enabled(False)
    model = open_clip.create_model(f"local-dir:{weights}", require_pretrained=True).eval()
    towers = data / "ViT-B-32-256-datacomp_s34b_b86k"
    for folder in (towers, data / "tokenizer"):
        folder.mkdir()
    for name, tower, example in (
        ("visual.onnx", model.visual, torch.zeros(2, 3, 256, 256)),
        ("textual.onnx", TextTower(model).eval(), open_clip.tokenize(["a", "b"])),
    ):
        torch.onnx.export(
            tower,
            (example,),
            towers / name,
            input_names=["input"],
            output_names=["output"],
            dynamic_shapes=({0: torch.export.Dim("batch")},),
            external_data=False,
            verbose=False,
        )
    shutil.copy(Path(open_clip.__file__).with_name(_VOCABULARY), data / "tokenizer")
    for name in _NOTICES:  # rclip goes to the hub for its own model's notices unless these exist.
        (data / name).touch()


if __name__ == "__main__":
    _write_weights(Path(sys.argv[1]), Path(sys.argv[2]))
