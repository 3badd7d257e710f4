"""Tiny models in the layout of `transformers`, with seeded weights, and what each is asked."""

import json

import numpy as np
from PIL import Image
from safetensors.numpy import save_file

from tests.support.random_models import write_gemma_like_tokenizer

TEXTS = ["A dog, on the beach!", "Crème brûlée for 2", "far too long " * 30]
WIDTH, HIDDEN, LAYERS, PATCH = 32, 77, 2, 8
_TOWER = {"hidden_size": WIDTH, "num_hidden_layers": LAYERS, "num_attention_heads": 2}
_BOTH = _TOWER | {"intermediate_size": HIDDEN}
_VISION = _BOTH | {"image_size": 32, "patch_size": PATCH}


def write_photos(folder):
    """Their margins around a central square are odd, so that it matters how a crop rounds."""
    from skimage import data

    folder.mkdir(exist_ok=True)
    pictures = data.chelsea(), data.coffee()[:, :541], data.astronaut()[:, :340]
    for number, picture in enumerate(pictures):
        Image.fromarray(picture).save(folder / f"{number}.png")
    return sorted(folder.iterdir())


def _layer(name, *shape):
    return {f"{name}.weight": shape, f"{name}.bias": shape[:1]}


def _mlp(name, hidden=HIDDEN):
    return _layer(f"{name}.mlp.fc1", hidden, WIDTH) | _layer(f"{name}.mlp.fc2", WIDTH, hidden)


def _towers(words, length, patches):
    shapes = {
        "text_model.embeddings.token_embedding.weight": (words, WIDTH),
        "text_model.embeddings.position_embedding.weight": (length, WIDTH),
        "vision_model.embeddings.patch_embedding.weight": (WIDTH, 3, PATCH, PATCH),
        "vision_model.embeddings.position_embedding.weight": (patches, WIDTH),
    }
    for tower in ("text_model", "vision_model"):
        for block in (f"{tower}.encoder.layers.{layer}" for layer in range(LAYERS)):
            shapes |= _layer(f"{block}.layer_norm1", WIDTH) | _layer(f"{block}.layer_norm2", WIDTH)
            shapes |= _mlp(block)
            for part in ("q", "k", "v", "out"):
                shapes |= _layer(f"{block}.self_attn.{part}_proj", WIDTH, WIDTH)
    return (
        shapes | _layer("text_model.final_layer_norm", WIDTH) | _layer("vision_model.post_layernorm", WIDTH)
    )


def _clip(folder):
    import open_clip

    tokenizer = open_clip.SimpleTokenizer()
    words = [*list(tokenizer.encoder)[:-2], "<|startoftext|>", "<|endoftext|>"]
    (folder / "vocab.json").write_text(json.dumps({word: number for number, word in enumerate(words)}))
    merges = "\n".join(["#version: 0.2", *map(" ".join, tokenizer.bpe_ranks)])
    (folder / "merges.txt").write_text(merges, "utf-8")
    shapes = _towers(len(words), 77, 17) | _layer("vision_model.pre_layrnorm", WIDTH)
    shapes |= {"vision_model.embeddings.class_embedding": (WIDTH,), "logit_scale": ()}
    shapes |= {f"{tower}_projection.weight": (24, WIDTH) for tower in ("visual", "text")}
    config = {"model_type": "clip", "projection_dim": 24, "vision_config": _VISION, "text_config": _BOTH}
    return config, {"size": 32, "crop_size": 32, "feature_extractor_type": "CLIPFeatureExtractor"}, shapes


def _siglip2(folder):
    write_gemma_like_tokenizer(folder, 2000)
    head = "vision_model.head"
    shapes = _towers(256_000, 64, 16) | _layer("text_model.head", WIDTH, WIDTH) | _mlp(head)
    shapes |= _layer(f"{head}.attention.out_proj", WIDTH, WIDTH) | _layer(f"{head}.layernorm", WIDTH)
    shapes |= {
        f"{head}.attention.in_proj_weight": (3 * WIDTH, WIDTH),
        f"{head}.attention.in_proj_bias": (3 * WIDTH,),
        f"{head}.probe": (1, 1, WIDTH),
        "vision_model.embeddings.patch_embedding.bias": (WIDTH,),
        "logit_scale": (1,),
        "logit_bias": (1,),
    }
    config = {
        "model_type": "siglip",
        "vision_config": _VISION,
        "text_config": _BOTH | {"vocab_size": 256_000},
    }
    size = {"height": 32, "width": 32}
    return config, {"size": size, "resample": 2, "image_processor_type": "SiglipImageProcessor"}, shapes


def _dinov2(folder):
    shapes = _layer("embeddings.patch_embeddings.projection", WIDTH, 3, PATCH, PATCH)
    shapes |= _layer("layernorm", WIDTH) | {"embeddings.position_embeddings": (1, 50, WIDTH)}
    shapes |= {"embeddings.cls_token": (1, 1, WIDTH), "embeddings.mask_token": (1, WIDTH)}
    for block in (f"encoder.layer.{layer}" for layer in range(LAYERS)):
        shapes |= _layer(f"{block}.norm1", WIDTH) | _layer(f"{block}.norm2", WIDTH) | _mlp(block, 4 * WIDTH)
        shapes |= {f"{block}.layer_scale{number}.lambda1": (WIDTH,) for number in (1, 2)}
        for part in ("attention.query", "attention.key", "attention.value", "output.dense"):
            shapes |= _layer(f"{block}.attention.{part}", WIDTH, WIDTH)
    config = _TOWER | {"model_type": "dinov2", "image_size": 56, "patch_size": PATCH}
    sizes = {"size": {"shortest_edge": 39}, "crop_size": {"height": 32, "width": 32}}
    return config, sizes | {"image_processor_type": "BitImageProcessor"}, shapes


TINY = {"clip": _clip, "siglip2": _siglip2, "dinov2": _dinov2}
REAL = {"siglip": "google/siglip-base-patch16-224", "dinov2-small": "facebook/dinov2-small"}


def write_family(folder, family, seed=0):
    folder.mkdir(parents=True, exist_ok=True)
    config, processor, shapes = TINY[family](folder)
    random, tensors = np.random.RandomState(seed), {}  # Its stream is the same in every release of numpy.
    for name, shape in sorted(shapes.items()):
        scale = np.prod(shape[1:]) ** -0.5 if len(shape) > 1 else 0.2
        is_gain = "norm" in name and name.endswith("weight")
        tensors[name] = np.asarray(is_gain + scale * random.standard_normal(shape), np.float32)
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    return f"local-dir:{folder}"
