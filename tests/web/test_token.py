"""The page wants its token, on loopback too."""

import stat
import sys
from urllib.parse import parse_qs, urlsplit

import pytest

from indexer import Index, UsageError
from tests.web.serving import Client


def visit(index, old=None, **options):
    """The token in the address, and the answers to a request without one and with `old`."""

    def ready(address):
        bare = Client(address.partition("?")[0])
        (token,) = parse_qs(urlsplit(address).query).get("token", [None])
        assert Client(address).request("/api/status").status == 200
        raise InterruptedError(
            (token, [bare.request("/api/status", token=t).status for t in ("", old or "")])
        )

    with pytest.raises(InterruptedError) as ended:
        index.serve(port=0, ready=ready, **options)
    return ended.value.args[0]


def test_the_token_lasts_until_it_is_replaced_and_opens_one_index_only(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(data := tmp_path / "data"))
    index = Index(tmp_path / "index")
    first, answers = visit(index)
    assert answers == [401, 401] and len(first) >= 32
    assert visit(index, first) == (first, [401, 200])
    assert visit(Index(tmp_path / "other"), first)[1] == [401, 401]
    second, answers = visit(index, first, new_token=True)
    assert answers == [401, 401]
    assert visit(index, no_token=True) == (None, [200, 200])
    assert visit(index)[0] == second
    assert not index.folder.exists()
    if sys.platform == "linux":
        assert [stat.S_IMODE(path.stat().st_mode) for path in data.glob("indexer/tokens/*")] == [0o600] * 2


@pytest.mark.parametrize("options", [{"host": "0.0.0.0"}, {"host": "nas.test"}, {"new_token": True}])
def test_no_token_is_for_loopback_only(tmp_path, monkeypatch, options):
    monkeypatch.setattr("indexer.web.server.listen", None)  # It must not come to that.
    with pytest.raises(UsageError, match="--no-token"):
        Index(tmp_path).serve(port=0, no_token=True, **options)


@pytest.mark.skipif(sys.platform != "linux", reason="the data folder is chosen in another way")
def test_where_no_token_can_be_kept_the_page_is_still_private_and_says_so(run, tmp_path):
    (tmp_path / "file").touch()
    env = {"XDG_DATA_HOME": str(tmp_path / "file")}
    server = run.start("serve", "--port", 0, env=env)
    assert "?token=" in server.stdout.readline()
    assert "lasts only until the server stops" in server.stderr.readline()
    assert "Cannot keep" in run("serve", "--port", 0, "--new-token", env=env, expect=1).stderr
