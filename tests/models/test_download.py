import shutil
import time
from pathlib import Path

import pytest

from indexer.models import canonical_name, find_model
from indexer.models.hub import Hub as Client
from indexer.models.model_files import RefusedError
from indexer.models.open_clip_files import DEFAULT_REPO, LIGHT_REPO
from indexer.models.sources import download_files, local_files
from indexer.report.errors import ModelError
from indexer.spec.model_names import DEFAULT_MODEL, FALLBACK_MODEL, LIGHT_MODEL
from tests.encode.support import prepare
from tests.models.families import write_family
from tests.models.hub import Hub, SocksProxy
from tests.support.faults import wait_until
from tests.support.models import write_tiny_model

WEIGHTS = "open_clip_model.safetensors"


@pytest.fixture
def hub(tmp_path, cache):
    """Serves a tiny model as `light`, and as the default, whose weights it is not."""
    write_tiny_model(tmp_path / "served")
    with Hub(tmp_path) as server:
        server.repos[LIGHT_REPO] = server.repos[DEFAULT_REPO] = tmp_path / "served"
        yield server


@pytest.fixture
def converted(hub):
    """The served model's fingerprint. It is converted already, which spares each child seconds."""
    return prepare(f"local-dir:{hub.repos[LIGHT_REPO]}").fingerprint


def test_a_model_is_downloaded_once_and_then_needs_no_network(hub, cache):
    notices = []
    model = hub.obtain(LIGHT_MODEL, notify=notices.append)
    assert model.name == LIGHT_MODEL
    assert [notice.split()[0] for notice in notices] == ["Downloading", "Converting"]
    assert find_model(LIGHT_MODEL).fingerprint == model.fingerprint
    hub.requests.clear()
    shutil.rmtree(cache / "models" / "names")
    assert hub.prepare(LIGHT_MODEL)["fingerprint"] == model.fingerprint
    assert hub.requests == []


def test_the_same_files_have_one_fingerprint_from_a_hub_and_from_a_folder(hub, converted):
    assert hub.prepare(f"hf-hub:{LIGHT_REPO}")["fingerprint"] == converted


@pytest.fixture
def fallback(hub, tmp_path):
    """Its fingerprint. The hub has it at the pinned revision alone, and it is converted already."""
    hub.repos[FALLBACK_MODEL] = tmp_path / "newer"
    hub.history["7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed"] = tmp_path / "pinned"
    return prepare(write_family(tmp_path / "pinned", "siglip2")).fingerprint


@pytest.mark.parametrize("status", [403, 404])
def test_a_refused_default_falls_back_to_the_pinned_siglip_without_importing_torch(hub, fallback, status):
    hub.script = [status]
    del hub.repos[DEFAULT_REPO]
    report = hub.prepare(DEFAULT_MODEL, may_fall_back=True)
    assert (report["name"], report["fingerprint"], report["imported_torch"]) == (
        FALLBACK_MODEL,
        fallback,
        False,
    )
    assert "refuses the default model" in report["notices"][0] and "uses siglip" in report["notices"][0]


def test_a_default_that_fails_its_proof_falls_back_and_is_not_kept(tmp_path, cache, monkeypatch):
    names = {DEFAULT_MODEL: write_family(tmp_path / "a", "clip")}
    names[FALLBACK_MODEL] = prepare(write_family(tmp_path / "b", "siglip2")).name
    monkeypatch.setattr("indexer.models.prepare._without_network", lambda *_: None)
    monkeypatch.setattr("indexer.models.prepare._download", lambda name, *_: local_files(names[name]))
    monkeypatch.setattr("indexer.models.convert._TOLERANCE", -1)
    notices = []
    assert prepare(DEFAULT_MODEL, notices, may_fall_back=True).name == FALLBACK_MODEL
    assert "failed its conversion. Its image tower does not give open_clip's vectors. This" in notices[-1]
    assert find_model(DEFAULT_MODEL) is None


@pytest.mark.parametrize(("name", "may_fall_back"), [(DEFAULT_MODEL, False), ("hf-hub:some/other", True)])
def test_no_other_refusal_falls_back(hub, name, may_fall_back):
    hub.fault = 403
    report = hub.prepare(name, may_fall_back)
    assert report["error"] == "model"
    assert "HTTP 403" in report["message"]
    assert report["notices"] == []


@pytest.mark.parametrize(("fault", "words"), [("silence", "timed out"), (503, "HTTP 503")])
def test_a_hub_that_is_silent_or_failing_is_an_error_and_no_fallback(hub, fault, words):
    hub.fault = fault
    report = hub.prepare(DEFAULT_MODEL, may_fall_back=True, HF_HUB_ETAG_TIMEOUT="1")
    assert words in report["message"]
    assert hub.requests == [f"/{DEFAULT_REPO}/resolve/main/{WEIGHTS}"] * 3
    assert [words in notice for notice in report["notices"]] == [True, True]


def test_a_download_that_lacks_its_weights_names_the_one_cause(hub, tmp_path):
    write_family(folder := tmp_path / "family", "dinov2")
    (folder / "model.safetensors").unlink()
    hub.repos["some/model"] = folder
    assert "refuses model.safetensors of some/model (HTTP 404)" in hub.prepare("some/model")["message"]
    assert "HF_HUB_OFFLINE" in hub.prepare("some/model", HF_HUB_OFFLINE="1")["message"]


def test_offline_mode_is_named_as_the_cause(hub):
    assert "HF_HUB_OFFLINE" in hub.prepare(DEFAULT_MODEL, may_fall_back=True, HF_HUB_OFFLINE="1")["message"]
    assert hub.requests == []


def test_a_broken_off_download_is_an_error_and_the_next_try_succeeds(hub, converted):
    hub.fault = "break"
    assert "could not be downloaded" in hub.prepare(LIGHT_MODEL)["message"]
    assert find_model(LIGHT_MODEL) is None
    hub.fault = None
    assert hub.prepare(LIGHT_MODEL)["fingerprint"] == converted
    assert hub.downloads[-1][0] == (hub.repos[LIGHT_REPO] / WEIGHTS).stat().st_size // 2


def test_a_killed_download_is_resumed_and_leaves_nothing_behind(hub, tmp_path, converted):
    hub.fault = "stall"
    with hub.start_preparing(LIGHT_MODEL) as child:
        assert hub.stalled.wait(60)
        wait_until(lambda: any(path.stat().st_size for path in tmp_path.rglob("*.incomplete")), 10)
        child.kill()
    assert list(tmp_path.rglob("*.incomplete"))
    hub.fault = None
    assert hub.prepare(LIGHT_MODEL)["fingerprint"] == converted
    assert not list(tmp_path.rglob("*.incomplete"))
    assert hub.downloads[-1][0] > 0


@pytest.mark.parametrize("knows_ranges", [True, False])
def test_one_run_outlasts_rate_limits_errors_cuts_and_silence_and_tells_of_each(hub, converted, knows_ranges):
    hub.knows_ranges = knows_ranges  # A try asks twice: about the file, and for it.
    hub.script = [(429, {"Retry-After": 1}), None, "break", None, 503, None, "stall"]
    began, constants = time.monotonic(), {"PAUSES": [0.01] * 3, "SECONDS_BETWEEN_NOTICES": 0}
    report = hub.prepare(LIGHT_MODEL, constants=constants, HF_HUB_DOWNLOAD_TIMEOUT="1")
    assert report["fingerprint"] == converted
    assert hub.downloads[0][1] - began > 1
    assert [start > 0 for start, _ in hub.downloads] == [False, knows_ranges, knows_ranges]
    held_up = [notice for notice in report["notices"] if "Trying again" in notice]
    assert len(held_up) == 4 and "HTTP 429). Trying again in 1 s" in held_up[0]
    assert "Downloaded 7M of 7M (100%)." in report["notices"]


@pytest.mark.parametrize(
    "headers",
    [
        {"Retry-After": 7200},
        {"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"},
        {"RateLimit": '"api";r=0;t=7200'},
    ],
    ids=["seconds", "date", "ratelimit"],
)
def test_a_hub_that_asks_for_hours_is_not_waited_for_or_asked_again(hub, headers):
    hub.fault = (429, headers)
    assert "HTTP 429" in hub.prepare(DEFAULT_MODEL, may_fall_back=True)["message"]
    assert len(hub.requests) == 1


@pytest.mark.parametrize(("setting", "seconds"), [(None, 30), (5, 5), (300, 30)])
def test_the_time_out_is_the_documented_one(monkeypatch, setting, seconds):
    from indexer.models import download

    monkeypatch.delenv("HF_HUB_ETAG_TIMEOUT", raising=False)
    monkeypatch.setattr(download.constants, "HF_HUB_ETAG_TIMEOUT", setting or 10)  # As the client sets it.
    if setting:
        monkeypatch.setenv("HF_HUB_ETAG_TIMEOUT", str(setting))
    assert download._timeout("HF_HUB_ETAG_TIMEOUT") == seconds


@pytest.fixture
def storage(hub, tmp_path):
    with Hub(tmp_path) as hub.storage, Hub(tmp_path) as hub.xet:
        hub.storage.repos, hub.xet.fault = hub.repos, 403
        yield hub.storage


def test_a_file_on_xet_comes_over_plain_http_and_the_token_stays_with_the_hub(hub, storage, converted):
    hub.token, hub.is_private, storage.script = "good", True, ["break"]
    assert hub.prepare(LIGHT_MODEL, HF_TOKEN="good")["fingerprint"] == converted
    assert (hub.xet.requests, storage.tokens_seen) == ([], {None})
    assert storage.downloads[-1][0] > 0


def test_a_firewall_before_the_hubs_storage_is_named_and_is_no_refusal_of_the_model(hub, storage):
    storage.fault = 403
    message = hub.prepare(DEFAULT_MODEL, may_fall_back=True)["message"]
    assert f"{DEFAULT_REPO} on 127.0.0.1:{storage.server_port}" in message and "firewall" in message


def test_a_stale_token_is_left_out(hub, tmp_path, converted):
    (tmp_path / "hub").mkdir()
    (tmp_path / "hub" / "token").write_text("stale")
    report = hub.prepare(LIGHT_MODEL)
    assert (report["name"], report["fingerprint"]) == (LIGHT_MODEL, converted)
    assert sum("saved token" in notice for notice in report["notices"]) == 1


def test_a_stale_token_is_named_where_the_model_needs_one(hub):
    hub.is_private = True
    message = hub.prepare(f"hf-hub:{LIGHT_REPO}", HF_TOKEN="stale")["message"]
    assert "does not accept your saved token" in message


def test_a_damaged_download_is_fetched_again_and_so_is_one_that_arrives_damaged(hub, tmp_path, converted):
    hub.script = [None, "flip"]
    assert hub.prepare(LIGHT_MODEL)["fingerprint"] == converted
    links = list(tmp_path.glob("hub/hub/*/snapshots/*/*"))
    assert len(links) == 2
    for link in links:
        link.write_bytes(link.read_bytes()[:-1] + b"?")
    links[0].unlink()  # What 0.1.0 advised, after which the same bytes were linked again.
    shutil.rmtree(tmp_path / "cache" / "models" / "names")
    assert hub.prepare(LIGHT_MODEL)["fingerprint"] == converted
    for link in links:
        assert link.read_bytes() == (hub.repos[LIGHT_REPO] / link.name).read_bytes()


@pytest.mark.parametrize("scheme", ["socks5", "socks"])
def test_a_socks_proxy_is_used(hub, converted, scheme):
    with SocksProxy(hub) as proxy:
        assert hub.prepare(LIGHT_MODEL, ALL_PROXY=f"{scheme}://{proxy.address}")["fingerprint"] == converted
    assert proxy.connections == len(hub.requests)


def test_a_proxy_that_cannot_be_used_is_named_without_its_password(hub):
    report = hub.prepare(LIGHT_MODEL, ALL_PROXY=f"socks4://me:secret@127.0.0.1:{hub.server_port}")
    assert "ALL_PROXY" in report["message"] and "secret" not in report["message"]
    assert report["notices"] == []


def test_a_repository_in_the_layout_of_transformers_has_two_spellings_and_works_offline(hub, tmp_path, cache):
    hub.repos[name := "someone/dinov2"] = tmp_path / "dinov2"
    fingerprint = prepare(write_family(tmp_path / "dinov2", "dinov2")).fingerprint
    assert hub.prepare(name)["fingerprint"] == fingerprint
    assert hub.prepare(f"hf-hub:{name}", HF_HUB_OFFLINE="1")["fingerprint"] == fingerprint


def test_a_repository_of_another_kind_is_called_that_before_its_weights_are_fetched(hub, tmp_path):
    hub.repos[name := "someone/bert"] = tmp_path
    assert f"{name} is a repository with no" in hub.prepare(name)["message"]
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    assert f"{name} is a model of the type bert" in hub.prepare(name)["message"]
    assert all(path.endswith("config.json") for path in hub.requests)


def test_an_unknown_architecture_fails_before_torch_or_the_network(hub):
    report = hub.prepare("ViT-B-33/openai")
    assert "Did you mean ViT-B-32" in report["message"]
    assert (report["imported_torch"], hub.requests) == (False, [])


def test_an_unknown_tag_lists_the_known_ones():
    with pytest.raises(ModelError, match="Use one of datacomp_s34b_b86k"):
        download_files("ViT-B-32-256/newest", Client(print))


def test_openais_weights_get_their_own_activation(tmp_path, monkeypatch):
    monkeypatch.setattr("indexer.models.download.fetch", lambda repo, files, *_: tmp_path / repo / files[0])
    files = download_files("ViT-B-32/openai", Client(print))
    assert files.architecture["quick_gelu"]
    assert files.weights == tmp_path / "timm/vit_base_patch32_clip_224.openai/open_clip_model.safetensors"


@pytest.mark.parametrize(
    ("name", "tokenizer"),
    [
        ("xlm-roberta-base-ViT-B-32/laion5b_s13b_b90k", "tokenizer.json"),
        ("ViT-L-14-CLIPA/datacomp1b", "tokenizer.json"),
        ("ViT-B-16-SigLIP/webli", "spiece.model"),
        ("multilingual", "tokenizer.json"),
    ],
)
def test_a_need_for_transformers_is_told_before_the_weights_are_fetched(monkeypatch, name, tokenizer):
    def fetch(repo, files, *_):
        if files[0] not in (tokenizer, "open_clip_model.safetensors"):
            raise RefusedError
        fetched.append(f"{repo}/{files[0]}")
        return Path(files[0])

    fetched = []
    monkeypatch.setattr("indexer.models.download.fetch", fetch)
    monkeypatch.setattr("indexer.models.open_clip_files.has_transformers", lambda: False)
    if name == "multilingual":
        download_files(canonical_name(name), Client(print))
        assert fetched[-1] == "timm/ViT-B-32-SigLIP2-256/open_clip_model.safetensors"
    else:
        with pytest.raises(ModelError, match="pip install transformers"):
            download_files(name, Client(print))
        assert not any("safetensors" in file for file in fetched)


@pytest.mark.parametrize(("name", "repo"), [(DEFAULT_MODEL, DEFAULT_REPO), (LIGHT_MODEL, LIGHT_REPO)])
def test_the_repositories_that_we_know_are_those_that_open_clip_lists(name, repo):
    import open_clip

    assert open_clip.get_pretrained_cfg(*name.split("/"))["hf_hub"] == f"{repo}/"
