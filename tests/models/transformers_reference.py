"""Records what `transformers` gives for each family, in `transformers_vectors.npz`.

    python -m tests.models.transformers_reference

It needs transformers and sentencepiece, in a venv of their own, since they want an older `tokenizers`.
"""

import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from tests.models import families

RECORD = Path(__file__).with_name("transformers_vectors.npz")


def vectors_of(source, photos):
    import transformers

    model, report = transformers.AutoModel.from_pretrained(
        source, use_kernels=False, output_loading_info=True
    )
    assert not any(report.values()), report
    processor = transformers.AutoImageProcessor.from_pretrained(source)
    pixels = processor([Image.open(path) for path in photos], return_tensors="pt")
    if model.config.model_type == "dinov2":
        return {"pictures": model(**pixels).pooler_output}
    is_siglip2 = model.config.text_config.vocab_size == 256_000  # It was trained on lower case.
    tokens = transformers.AutoTokenizer.from_pretrained(source)(
        [text.lower() if is_siglip2 else text for text in families.TEXTS],
        padding="max_length",
        truncation=True,
        max_length=model.config.text_config.max_position_embeddings,
        return_tensors="pt",
    )
    answer = model(input_ids=tokens["input_ids"], **pixels)
    return {"pictures": answer.image_embeds, "texts": answer.text_embeds}


def main():
    import torch

    record = {}
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        photos, sources = families.write_photos(Path(scratch, "photos")), dict(families.REAL)
        for family in families.TINY:
            families.write_family(Path(scratch, family), family)
            sources[family] = Path(scratch, family)
        for family, source in sources.items():
            for kind, vectors in vectors_of(source, photos).items():
                record[f"{family} {kind}"] = torch.nn.functional.normalize(vectors).numpy()
    np.savez(RECORD, **record)


if __name__ == "__main__":
    main()
