"""What a model may be called."""

import os
import re
from pathlib import Path

from indexer.disk.paths import respelled
from indexer.report.errors import ModelError

DEFAULT_MODEL = "ViT-B-32-SigLIP2-256/webli"
FALLBACK_MODEL = "google/siglip-base-patch16-224"
LIGHT_MODEL = "ViT-B-32-256/datacomp_s34b_b86k"
BASIC_MODEL = "basic"  # Only an index that has it already can use it.
DEFAULT_NAME, FALLBACK_NAME, LIGHT_NAME = "multilingual", "siglip", "light"
SHORT_NAMES = {DEFAULT_NAME: DEFAULT_MODEL, FALLBACK_NAME: FALLBACK_MODEL, LIGHT_NAME: LIGHT_MODEL}
LOCAL_PREFIX = "local-dir:"
HUB_PREFIX = "hf-hub:"
TIMM_PREFIX = "timm:"

_WORD = r"\w[\w.+-]{0,95}"


def canonical_name(name: str) -> str:
    """One spelling for each model, which stays true from any working folder."""
    if name in SHORT_NAMES:
        return SHORT_NAMES[name]
    if name == BASIC_MODEL or re.fullmatch(rf"{HUB_PREFIX}{_WORD}(/{_WORD})?", name, re.ASCII):
        return name
    if name.startswith(TIMM_PREFIX):
        inner = name.removeprefix(TIMM_PREFIX).removeprefix("timm/")  # As the hub shows it.
        if inner.startswith((HUB_PREFIX, LOCAL_PREFIX)):
            return TIMM_PREFIX + canonical_name(inner)
        if re.fullmatch(rf"{_WORD}(/{_WORD})?", inner, re.ASCII):
            return TIMM_PREFIX + HUB_PREFIX * ("/" in inner) + inner
    if name.startswith(LOCAL_PREFIX) and name != LOCAL_PREFIX:
        try:
            folder = os.fsdecode(respelled(os.fsencode(name.removeprefix(LOCAL_PREFIX))))
            return f"{LOCAL_PREFIX}{Path(folder).expanduser().resolve()}"
        except (OSError, RuntimeError, ValueError) as error:
            raise ModelError(f"{name!r} does not name a folder ({error}). Check the path.") from error
    if match := re.fullmatch(rf"({_WORD})/({_WORD})", name, re.ASCII):
        listed = f"{match[1]}/{match[2].lower().replace('-', '_')}"  # open_clip reads tags this way.
        return listed if listed != name and match[1] in architectures() else name  # It may be a repository.
    raise ModelError(
        f"There is no model called {name!r}. Use {', '.join(SHORT_NAMES)}, a hub repository's OWNER/NAME, "
        f"an open_clip ARCH/TAG, {LOCAL_PREFIX}PATH or {TIMM_PREFIX}NAME."
    )


def is_local(name: str) -> bool:
    return name.removeprefix(TIMM_PREFIX).startswith(LOCAL_PREFIX)


def is_on_hub(name: str) -> bool:
    return name != BASIC_MODEL and not is_local(name)


def is_listed(name: str) -> bool:
    """Whether it is meant as open_clip's `ARCH/TAG`, if misspelled, and not as a hub repository."""
    import difflib

    is_bare = not name.startswith(HUB_PREFIX)
    return is_bare and bool(difflib.get_close_matches(name.partition("/")[0], architectures(), cutoff=0.85))


def architectures() -> list[str]:
    """Reads open_clip's folder, since importing it takes seconds."""
    import importlib.util

    spec = importlib.util.find_spec("open_clip")
    if spec is None or spec.origin is None:
        raise ModelError("open_clip is not installed. Run `pip install open_clip_torch`.")
    return [path.stem for path in Path(spec.origin).with_name("model_configs").glob("*.json")]
