import pytest

from indexer import Index


@pytest.fixture
def build(tmp_path, photos, model):
    """Brings one long-lived `Index` up to date with `photos`."""
    index = Index(tmp_path / "index")

    def build(name=model):
        index.build(photos, model=name)
        return index

    return build
