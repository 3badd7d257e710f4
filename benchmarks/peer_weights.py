"""Writes an open_clip model where rclip looks for its own, so that both tools do the same work.

python -m benchmarks.peer_weights MODEL_FOLDER DATA_FOLDER
"""

import shutil
import sys
from pathlib import Path

import open_clip
import torch

_VOCABULARY = "bpe_simple_vocab_16e6.txt.gz"
_NOTICES = ("LICENSE", "OPENAI-CLIP-MIT.txt", "README.md", "THIRD_PARTY_NOTICES.md")


class TextTower(torch.nn.Module):
    def __init__(self, model: open_clip.CLIP) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: torch.Tensor) -> object:
        return self.model.encode_text(tokens)


def main(weights: Path, data: Path) -> None:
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
    main(Path(sys.argv[1]), Path(sys.argv[2]))
