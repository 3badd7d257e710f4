import dataclasses
import shutil

import pytest

from tests.encode.support import prepare, write_model


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache of converted models."""
    monkeypatch.setenv("INDEXER_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def converted_vit(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vit")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("INDEXER_CACHE", str(folder / "cache"))
        return prepare(write_model(folder / "model"))


@pytest.fixture
def vit(converted_vit, tmp_path):
    """A small plain ViT whose precision has never been checked."""
    return dataclasses.replace(converted_vit, folder=shutil.copytree(converted_vit.folder, tmp_path / "vit"))
