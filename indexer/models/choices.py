"""The few models that we recommend."""

from indexer.models.catalog import find_model
from indexer.report.results import ModelChoice
from indexer.spec.model_names import DEFAULT_NAME, FALLBACK_NAME, LIGHT_NAME, canonical_name

_MB = 10**6
# The name, its languages, the arithmetic for a photo against the default's, the download, the licence.
_CHOICES = (
    (DEFAULT_NAME, "many", 1, 1507 * _MB, "Apache-2.0", "The default. Quick on any CPU."),
    (FALLBACK_NAME, "English", 3, 813 * _MB, "Apache-2.0", "The fallback. About as good, in English."),
    (LIGHT_NAME, "English", 1, 605 * _MB, "MIT", "The smallest download. Finds less."),
    ("ViT-B-16-SigLIP2/webli", "many", 3, 1501 * _MB, "Apache-2.0", "Looks at a photo in finer patches."),
    ("ViT-L-16-SigLIP2-256/webli", "many", 14, 3526 * _MB, "Apache-2.0", "The largest. Wants a GPU."),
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
