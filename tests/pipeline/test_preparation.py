from indexer.pipeline import preparation
from tests.support.models import write_tiny_model
from tests.support.sabotage import Sabotage


def test_a_frozen_preparer_is_replaced(tmp_path, monkeypatch):
    write_tiny_model(tmp_path / "tiny")
    sabotage = Sabotage(tmp_path / "sabotage")
    for name, value in (sabotage.env(freezes_once="preparer") | {"INDEXER_CACHE": str(tmp_path)}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(preparation, "_STALL_SECONDS", 5)
    assert preparation.obtain_model(f"local-dir:{tmp_path / 'tiny'}").folder.is_relative_to(tmp_path)
    assert sabotage.fired("freezes_once") == 1
