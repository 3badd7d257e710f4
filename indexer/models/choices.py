"""The few models that we recommend."""

from indexer.model_names import BASIC_MODEL, DEFAULT_MODEL, MULTILINGUAL, canonical_name
from indexer.models.catalog import find_model
from indexer.results import ModelChoice

_MB = 10**6
# The name, its languages, the arithmetic for a photo against the default's, the download, the licence.
_CHOICES = (
    (DEFAULT_MODEL, "English", 1, 605 * _MB, "MIT", "The default. Quick on any CPU."),
    (MULTILINGUAL, "many", 1, 1507 * _MB, "Apache-2.0", "As quick, in your own language."),
    ("ViT-B-16-SigLIP2/webli", "many", 3, 1501 * _MB, "Apache-2.0", "Looks at a photo in finer patches."),
    ("ViT-L-16-SigLIP2-256/webli", "many", 14, 3526 * _MB, "Apache-2.0", "The largest. Wants a GPU."),
    (BASIC_MODEL, "English", 1, 437 * _MB, "Apache-2.0", "The fallback: only objects and scenes."),
)


def choices() -> list[ModelChoice]:
    return [
        ModelChoice(
            name=name,
            model=canonical_name(name),
            languages=languages,
            cost=cost,
            download=download,
            licence=licence,
            about=about,
            ready=find_model(name) is not None,
        )
        for name, languages, cost, download, licence, about in _CHOICES
    ]
