"""A tiny open_clip model that keeps tests quick, and real ones for the few that judge results."""

import hashlib
import os
import shutil
from pathlib import Path

import pytest

from indexer.models.obtain import obtain_model
from indexer.report.errors import ModelError
from indexer.spec.model_names import FALLBACK_MODEL
from tests.support import random_models
from tests.support.random_models import write_tiny_model


def tiny_model(seed=0):
    """The name of a tiny model that all tests share. Write your own if you mean to change its files."""
    version = hashlib.sha256(Path(random_models.__file__).read_bytes()).hexdigest()[:8]
    folder = Path(__file__).resolve().parents[2] / ".pytest_cache" / "models" / f"tiny-{seed}-{version}"
    if not folder.exists():
        staging = folder.with_name(f"{folder.name}.{os.getpid()}")
        write_tiny_model(staging, seed)
        try:
            staging.rename(folder)
        except OSError:  # Another test process got there first.
            shutil.rmtree(staging)
    return f"local-dir:{folder}"


def real_model(name=FALLBACK_MODEL):
    """The name of a model with real weights. It is downloaded and converted once for all runs."""
    try:
        return obtain_model(name, verify=()).name
    except ModelError as error:
        if "could not be downloaded" not in str(error):
            raise
        pytest.skip("needs the model hub")
