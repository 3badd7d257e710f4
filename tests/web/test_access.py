from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from indexer import UsageError
from indexer.web.access import Access, checked_host, is_loopback, names_loopback
from tests.web.serving import served

API = ["status", "folders", "window", "suggestions?text=a", "duplicates", "photos/1"]
V1 = ["search?text=a", "status", "facets", "quarantine", "photos/1", "openapi.json"]
PRIVATE = [*(f"/api/{name}" for name in API), *(f"/v1/{name}" for name in V1), "/static/../v1/status"]
PATHS = ["/", "/static/main.js", "/originals/x", "/health", *PRIVATE]
NAS = {"Host": "nas.test:8765"}


@pytest.fixture(scope="module")
def shared_site(library):
    with served(library.index, "nas.test") as client:
        client.headers = {}
        yield client


@pytest.mark.parametrize("host", ["127.0.0.1", "LocalHost", "::1", "[::1]"])
def test_these_are_loopback(host):
    assert is_loopback(checked_host(host))


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "0", "192.0.2.7", "nas.test", "localhost.test"])
def test_any_other_host_is_shared(host):
    assert not is_loopback(checked_host(host))
    access = Access(host, "secret")
    assert access.address(80).endswith(":80/?token=secret")


@pytest.mark.parametrize(
    ("host", "links", "printed"),
    [
        ("0.0.0.0", {"docker0": "172.17.0.1", "tun0": "192.168.9.2", "eth0": "10.0.0.7"}, "10.0.0.7"),
        ("0.0.0.0", {"eth0": "169.254.3.3", "down": "192.168.0.9", "wlan0": "192.168.1.5"}, "192.168.1.5"),
        ("0.0.0.0", {"eth0": "fd00::7"}, "127.0.0.1"),
        ("::", {"eth0": "fe80::1%eth0", "eth1": "10.0.0.7", "eth2": "fd00::7"}, "[fd00::7]"),
    ],
)
def test_every_interface_is_printed_as_the_address_that_a_phone_would_reach(
    monkeypatch, host, links, printed
):
    links = {"lo": "127.0.0.1"} | links
    addresses = {name: [SimpleNamespace(address=address)] for name, address in links.items()}
    monkeypatch.setattr("psutil.net_if_addrs", lambda: addresses)
    monkeypatch.setattr("psutil.net_if_stats", lambda: {n: SimpleNamespace(isup=n != "down") for n in links})
    assert Access(host, "secret").address(80).startswith(f"http://{printed}:80/?token=")


@pytest.mark.parametrize("host", ["", "nas:80", "http://nas", "two words", "a..b", "x" * 64, "caf\udce9"])
def test_what_is_not_a_host_is_refused(host):
    with pytest.raises(UsageError, match="not a host"):
        checked_host(host)


@given(st.from_regex(r"[a-z0-9.:@\[\]/#-]{0,8}", fullmatch=True), st.sampled_from(["localhost", "127.0.0.1"]))
def test_no_foreign_name_passes_for_loopback(filler, decoy):
    assert not names_loopback(f"{decoy}{filler}evil.test")
    assert not names_loopback(f"evil.test{filler}{decoy}")


@pytest.mark.parametrize("path", PATHS)
def test_without_a_token_a_foreign_host_header_is_refused(site, path):
    assert site.request(path, headers={"Host": f"evil.test:{site.port}"}).status == 400


def test_a_tunnel_may_change_the_port(site):
    assert site.request("/api/status", headers={"Host": "localhost:9000"}).status == 200


@pytest.mark.parametrize(
    "headers",
    [
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Origin": "http://evil.test"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_another_site_may_link_to_the_page_and_do_nothing_else(site, headers):
    assert site.request("/", headers=headers).status == 200
    assert {site.request(path, headers=headers).status for path in PATHS[1:]} == {403}
    assert site.request("/v1/embed", method="POST", body=b"x", headers=headers).status == 403


@pytest.mark.parametrize("path", [*PATHS, "/nothing"])
def test_every_answer_forbids_framing_sniffing_and_outside_content(site, path):
    headers = site.request(path).headers
    policy = headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
    assert headers["X-Content-Type-Options"] == "nosniff"
    assert headers["Cross-Origin-Resource-Policy"] == "same-origin"


@pytest.mark.parametrize("path", PRIVATE)
def test_a_shared_page_shows_nothing_without_its_token(shared_site, path):
    for token in ("", "wrong", "%C3%A9", shared_site.token[:-1]):
        assert (
            shared_site.request(f"{path}{'&' if '?' in path else '?'}token={token}", headers=NAS).status
            == 401
        )
        assert shared_site.request(path, headers={"Authorization": f"Bearer {token}"}).status == 401
    answer = shared_site.request(path)  # Not from this machine either.
    assert (answer.status, answer.headers["WWW-Authenticate"]) == (401, "Bearer")


def test_without_the_token_there_is_only_the_empty_page_and_its_health(shared_site):
    assert shared_site.request("/").status == shared_site.request("/static/main.js").status == 200
    assert shared_site.json("/health") == {"ok": True}
    assert shared_site.request("/originals/guessed").status == 404
    assert shared_site.request("/", token="wrong").status == 401
    for route in ("/v1/search", "/v1/embed", "/api/originals", "/api/ticked", "/api/build"):
        assert shared_site.post(route, expect=401)["error"] == "token"


def test_a_script_may_give_the_token_in_the_address_or_a_header_under_any_name_of_the_host(shared_site):
    token = shared_site.token
    assert shared_site.json("/v1/status", headers=NAS, token=token)["indexed"] == 135
    headers = {"Host": "indexer:8765", "Authorization": f"Bearer {token}"}
    assert shared_site.json("/v1/status", headers=headers)["indexed"] == 135
