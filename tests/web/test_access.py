import socket
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from indexer import UsageError
from indexer.web.access import Access, checked_host, is_loopback
from tests.web.serving import served

API = [
    "search",
    "status",
    "folders",
    "quarantine",
    "window",
    "months",
    "suggestions",
    "duplicates",
    "photos/1",
]
PATHS = ["/", "/static/main.js", "/photos/1", "/originals", *(f"/api/{name}" for name in API)]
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
def test_any_other_host_is_shared_and_answers_to_its_own_address(host):
    assert not is_loopback(checked_host(host))
    access = Access(host, "secret")
    assert access.address(80).endswith(":80/?token=secret")
    assert access.knows_host(urlsplit(access.address(80)).netloc)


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
    access = Access("127.0.0.1", "secret")
    assert not access.knows_host(f"{decoy}{filler}evil.test")
    assert not access.knows_host(f"evil.test{filler}{decoy}")


def test_a_shared_page_answers_to_this_machines_names_and_to_addresses():
    access = Access("0.0.0.0", "secret")
    for name in (socket.gethostname(), "192.0.2.7:8765", "[2001:db8::1]:8765", "localhost:9000"):
        assert access.knows_host(name)
    assert not access.knows_host("evil.test")


@pytest.mark.parametrize("path", PATHS)
def test_a_foreign_host_header_is_refused(site, path):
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
    assert site.request("/api/uploads", method="POST", body=b"x", headers=headers).status == 403


@pytest.mark.parametrize("path", [*PATHS, "/nothing"])
def test_every_answer_forbids_framing_sniffing_and_outside_content(site, path):
    headers = site.request(path).headers
    policy = headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
    assert headers["X-Content-Type-Options"] == "nosniff"
    assert headers["Cross-Origin-Resource-Policy"] == "same-origin"


@pytest.mark.parametrize("path", PATHS)
def test_a_shared_page_shows_nothing_without_its_token(shared_site, path):
    for token in ("", "wrong", "é", shared_site.token[:-1]):
        assert shared_site.request(path, headers=NAS, token=token).status == 403
    assert shared_site.request(path).status == 403  # Not from this machine either.


def test_a_script_may_give_the_token_in_the_address_or_a_header(shared_site):
    token = shared_site.token
    assert shared_site.request("/", headers=NAS, token=token).status == 200
    assert shared_site.json("/api/status", headers=NAS, token=token)["indexed"] == 135
    assert (
        shared_site.json("/api/status", headers=NAS | {"Authorization": f"Bearer {token}"})["indexed"] == 135
    )
    assert shared_site.request("/api/status", headers={"Host": "evil.test"}, token=token).status == 400


def test_a_browser_swaps_the_token_for_a_cookie_that_scripts_cannot_read(shared_site):
    answer = shared_site.request("/", headers=NAS | {"Accept": "text/html"}, token=shared_site.token, q="cat")
    assert (answer.status, answer.headers["Location"]) == (303, "/?q=cat")
    cookie, *attributes = answer.headers["Set-Cookie"].split("; ")
    assert "HttpOnly" in attributes
    assert shared_site.request("/api/status", headers=NAS | {"Cookie": cookie}).status == 200
    assert shared_site.request("/api/status", headers=NAS | {"Cookie": cookie + "x"}).status == 403
