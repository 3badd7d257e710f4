"""Getting a model. Importing this costs next to nothing; `obtain` is the way in for one that may be absent.

name → model files (`sources`: a folder, or the `hub`) → `convert` → a conversion, listed in the `catalog`
"""

from indexer.encode.conversion import Model
from indexer.models.catalog import find_model, find_own
from indexer.spec.model_names import DEFAULT_MODEL, canonical_name

__all__ = ["DEFAULT_MODEL", "Model", "canonical_name", "find_model", "find_own"]
