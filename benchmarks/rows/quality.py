"""How well searches find what people wrote of photos, with `siglip`.

The index, and open_clip's vectors, are kept between runs. After a change to decoding or encoding, delete
`captioned` in the work folder.
"""

import json
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from statistics import mean

import numpy as np
from PIL import Image

import indexer
from benchmarks.bench import Bench, Product
from benchmarks.harness import BenchmarkError, Line, emptied, kept, run, say
from benchmarks.inputs import captioned, photos
from benchmarks.inputs.captioned import BROAD, Photo
from benchmarks.inputs.models import open_clip_folder
from benchmarks.rows import likeness
from indexer import decode
from indexer.encode.query import QueryImageEncoder
from indexer.encode.tokenizer import HUB_TOKENIZER_FILE, hub_tokenizer
from indexer.models.obtain import obtain_model
from indexer.search import matches
from indexer.spec.model_names import FALLBACK_NAME
from indexer.workers.platform import usable_cores

_BATCH = 16
_THUMBNAIL_QUALITY = 50  # It moves a vector as far as an iPhone's own thumbnail does.
_ROUTES = {"camera JPEGs": "camera/*", "progressive JPEGs": "progressive/*", "HEICs": "formats/heic/IMG_*"}
_ROUTES |= {"web-size JPEGs": "captioned/coco/*.jpg"}
_ROUTES |= {kind.upper(): f"raw/*.{kind}" for kind in ("CRW", "dng", "KDC")}


class Quality:
    def __init__(self, bench: Bench) -> None:
        work, samples = self.work, self.samples = bench.work, bench.samples
        self.half = bench.half
        self.photos = captioned.read(samples / "captioned")
        if not self.photos:
            raise BenchmarkError(f"{samples / 'captioned'} has no captions. Name other photos with --photos.")
        self.product = Product(work, FALLBACK_NAME, "cpu")
        (work / "scratch").mkdir(parents=True, exist_ok=True)

    @cached_property
    def whole_index(self) -> Path:
        folders = sorted({photo.path.parent for photo in self.photos})
        index = self.work / "captioned"
        say("Building the index. The first time, this takes some minutes.")
        run(*self.product.build_command(folders, index, ()))
        return index

    def index_of(self, name: str, chosen: Sequence[Photo]) -> Path:
        """A verdict depends on the rest of the library, so a filter would not do. Nothing is encoded."""
        index, links = self.work / "scratch" / f"{name}-index", emptied(self.work / "scratch" / name)
        for photo in chosen:
            (links / photo.path.name).symlink_to(photo.path)
        emptied(index).rmdir()
        run(*self.product.command, "backup", index, "--index", self.whole_index)
        run(*self.product.build_command([links], index, ()))
        for folder in {photo.path.parent for photo in self.photos}:
            run(*self.product.command, "forget", folder, "--index", index)
        return index

    def search(self, index: Path, queries: Sequence[str], *options: str) -> dict[str, list[str]]:
        """The names of each query's hits."""
        (listed := self.work / "scratch" / "queries.txt").write_text("\n".join(queries), "utf-8")
        output = run(
            *self.product.command, "search", "--queries", listed, "--json", "--index", index, *options
        )
        answers = [answer["hits"] for answer in json.loads(output.output)]
        names = ([Path(hit["path"]).name for hit in hits] for hits in answers)
        return dict(zip(queries, names, strict=True))


def recall(bench: Bench) -> Iterator[Line]:
    """Each of Flickr's photos, asked for by its first caption. No rule is chosen on these figures."""
    quality = Quality(bench)
    flickr = [photo for photo in quality.photos if photo.path.parent.name == "flickr"]
    captions = [photo.captions[0] for photo in flickr]
    hits = quality.search(quality.whole_index, captions, "--in", str(flickr[0].path.parent), "-n", "10")
    ours = [mean(photo.path.name in hits[photo.captions[0]][:top] for photo in flickr) for top in (1, 10)]
    texts, pictures = _open_clip_vectors(quality.work, flickr)
    scores = texts @ pictures.T
    places = (scores > scores.diagonal()[:, None]).sum(1)
    theirs = [float((places < top).mean()) for top in (1, 10)]
    status = json.loads(
        run(*quality.product.command, "status", "--json", "--index", quality.whole_index).output
    )
    for top, our, their in zip((1, 10), ours, theirs, strict=True):
        yield Line(
            f"Recall at {top} ({len(flickr):,} photos of Flickr8k, each by its first caption)",
            f"{our:.1%} in {status['precision']}, and {their:.1%} under open_clip in fp32",
            "within 1 point",
            round(abs(our - their), 6) <= 0.01,
        )


def _open_clip_vectors(work: Path, chosen: Sequence[Photo]) -> tuple[np.ndarray, np.ndarray]:
    def encode(folder: Path) -> None:
        import open_clip
        import torch
        from open_clip.tokenizer import get_clean_fn

        say("Encoding the photos and the captions with open_clip. This happens once.")
        weights = open_clip_folder(work)
        model, _, prepare = open_clip.create_model_and_transforms(
            f"local-dir:{weights}", require_pretrained=True
        )
        # Its own tokenizer needs transformers. The padding is the end mark.
        split, clean = hub_tokenizer(weights / HUB_TOKENIZER_FILE, 64), get_clean_fn("canonicalize")
        texts, pictures = [], []
        with torch.inference_mode():
            for batch in (chosen[start : start + _BATCH] for start in range(0, len(chosen), _BATCH)):
                tokens = [(split(clean(photo.captions[0])) + [1] * 64)[:64] for photo in batch]
                texts.append(model.eval().encode_text(torch.tensor(tokens), normalize=True))
                pixels = torch.stack([prepare(Image.open(photo.path)) for photo in batch])
                pictures.append(model.encode_image(pixels, normalize=True))
        np.savez(folder / "vectors.npz", texts=torch.cat(texts).numpy(), pictures=torch.cat(pictures).numpy())

    signature = photos.signature([photo.path for photo in chosen])
    with np.load(kept(work / "open_clip" / f"captioned-{signature}", encode) / "vectors.npz") as arrays:
        return arrays["texts"], arrays["pictures"]


def thumbnails(bench: Bench) -> Iterator[Line]:
    """What a HEIC's thumbnail costs. No real HEIC has captions, so Flickr's photos are coded as one."""
    import pillow_heif

    quality = Quality(bench)
    flickr = [photo for photo in quality.photos if photo.path.parent.name == "flickr"]
    folder, index = (emptied(quality.work / "scratch" / name) for name in ("thumbnails", "thumbnails-index"))

    def code(photo: Photo) -> str:
        with Image.open(photo.path) as picture:
            coded = pillow_heif.from_pillow(picture)
        path = folder / f"{photo.path.stem}.heic"
        coded.save(path, quality=_THUMBNAIL_QUALITY, enc_params={"preset": "fast"})
        return str(path)

    with ThreadPoolExecutor(usable_cores()) as threads:
        paths = list(threads.map(code, flickr))
    run(*quality.product.build_command([folder], index, ()))
    vectors = quality.product.vectors(index) | quality.product.vectors(quality.whole_index)
    small = np.array([vectors[path] for path in paths])
    whole = np.array([vectors[str(photo.path)] for photo in flickr])
    texts = indexer.Index(index).embed(texts=[caption for photo in flickr for caption in photo.captions])
    owners = [number for number, photo in enumerate(flickr) for _ in photo.captions]
    ours, theirs = (float(np.mean((texts @ rows.T).argmax(1) == owners)) for rows in (small, whole))
    yield Line(
        f"Recall at 1 from a HEIC's thumbnail ({len(flickr):,} photos, {len(texts):,} captions)",
        f"{ours:.1%}, and {theirs:.1%} from the photo. Their cosine is {np.vecdot(small, whole).mean():.3f}",
        "at most half a point less",
        round(theirs - ours, 6) <= 0.005,
    )


def matching(bench: Bench) -> Iterator[Line]:
    quality = Quality(bench)
    half = [photo for photo in quality.photos if photo.half == quality.half]
    index = quality.index_of("half", half)
    yield from _words(quality, index, half, f"{len(half)} photos")
    found = quality.search(index, [photo.captions[0] for photo in half], "--matches", "-n", str(len(half)))
    share = mean(photo.path.name in found[photo.captions[0]] for photo in half)
    usual = np.median([len(names) for names in found.values()])
    yield Line(
        "A photo matches its own caption",
        f"{share:.1%}, among {usual:.0f} in the median",
        "≥ 95%",
        share >= 0.95,
    )
    coco = [photo for photo in half if photo.path.parent.name == "coco"]
    yield from _words(quality, quality.index_of("coco", coco), coco, f"only COCO's {len(coco)}")


def _words(quality: Quality, index: Path, library: list[Photo], label: str) -> Iterator[Line]:
    words = [word for word in BROAD[quality.half] if any(map(word.is_shown_in, library))]
    absent, by_name = captioned.absent_things(quality.half, library), {one.path.name: one for one in library}
    queries = [form for word in words for form in (word.singular, word.plural) if form] + absent
    answers = quality.search(index, queries, "--matches", "-n", str(len(library)))
    found = {query: set(names) for query, names in answers.items()}
    shown = {word: {one.path.name for one in library if word.is_shown_in(one)} for word in words}
    shares = {word: len(found[word.singular] & shown[word]) / len(shown[word]) for word in words}
    right = {word: [word.is_supported_in(by_name[name]) for name in found[word.singular]] for word in words}
    for word in words:
        kept_ = f"{len(found[word.singular] & shown[word])} of {len(shown[word])}"
        say(f"  {word.singular}: keeps {kept_}; {sum(right[word])} of {len(right[word])} matches are right")
    average, low = mean(shares.values()), [word for word in words if shares[word] < 0.5]
    yield Line(
        f"Right photos that {len(words)} broad words keep ({label})",
        f"{average:.0%}",
        "≥ 75%",
        average >= 0.75,
    )
    named = ", ".join(f"{word.singular} {shares[word]:.0%}" for word in low)
    yield Line("Words that keep under half", named or "none", "none", not low)
    pooled = [is_right for word in words for is_right in right[word]]
    by_word = mean(mean(verdicts) for verdicts in right.values() if verdicts)
    measured = f"{mean(pooled):.0%} of {len(pooled)}, and {by_word:.0%} for the average word"
    yield Line("Their matches that are right", measured, "≥ 80%", mean(pooled) >= 0.8)
    noisy = [thing for thing in absent if found[thing]]
    say(f"  Absent, and matched: {', '.join(f'{thing} {len(found[thing])}' for thing in noisy)}")
    silent = 1 - len(noisy) / len(absent)
    yield Line(
        f"Of {len(absent)} absent things, those with no match", f"{silent:.0%}", "≥ 85%", silent >= 0.85
    )
    agreed: dict[str, list[float]] = {"everyday words": [], "others": []}
    for word in words:
        if word.plural and (either := found[word.singular] | found[word.plural]):
            kind = "others" if matches.row_of(word.singular) is None else "everyday words"
            agreed[kind].append(len(found[word.singular] & found[word.plural]) / len(either))
    measured = ", ".join(f"{mean(some):.0%} for {len(some)} {kind}" for kind, some in agreed.items() if some)
    yield Line("Matches that singular and plural share", measured, "", None)


def alike(bench: Bench) -> Iterator[Line]:
    quality = Quality(bench)
    vectors = quality.product.vectors(quality.whole_index)
    half = [photo.path for photo in quality.photos if photo.half == quality.half]
    yield from likeness.rows(quality.product, quality.work, half, vectors)


def routes(bench: Bench) -> Iterator[Line]:
    """What the cheap routes alone cost, with the model in fp32."""
    quality = Quality(bench)
    model = obtain_model(FALLBACK_NAME, notify=say)
    encoder, shape = QueryImageEncoder(model), (1, model.frame.height, model.frame.width, 3)

    def vector(path: Path, full_quality: bool) -> np.ndarray:
        with path.open("rb") as file:
            pixels = decode.inspect(file, model.frame, full_quality=full_quality).pixels()
        return encoder.encode(np.frombuffer(pixels, np.uint8).reshape(shape))[0]

    for kind, pattern in _ROUTES.items():
        if cosines := [
            float(vector(path, False) @ vector(path, True)) for path in quality.samples.glob(pattern)
        ]:
            measured = f"mean {mean(cosines):.3f}, least {min(cosines):.3f}"
            yield Line(
                f"Cosine of the cheap route to a full decode: {len(cosines)} {kind}", measured, "", None
            )
