"""Remote agents behind a proxy. The agent and the proxy are both on loopback, and every name leads there."""

import base64
import os
import socket
from pathlib import Path

import pytest
from aiohttp import web

import evalbench as eb
from evalbench._util.proxies import proxy_for
from evalbench.errors import ModelError, SetupError
from tests.support.server import Server
from tests.support.suites import evalbench

PASSWORD = "a-proxy-password"


@pytest.fixture
def proxy(server, monkeypatch):
    proxy, look_up = Server(), socket.getaddrinfo
    proxy.respond, server.respond = lambda request: {"answer": "proxy"}, lambda request: {"answer": "direct"}
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *rest, **named: look_up("127.0.0.1", *rest, **named))
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HTTP_PROXY", proxy.root.replace("http://", f"me:{PASSWORD}@"))
    yield proxy
    proxy.close()


def ask(url):
    return eb.run([{"question": "hi"}], eb.agents.http(url)).df.iloc[0]


@pytest.mark.parametrize(
    ("host", "no_proxy", "route"),
    [
        ("agent.corp.test", "", "proxy"),
        ("agent.corp.test", "orp.test,other.test", "proxy"),
        ("agent.corp.test", "other.test, .corp.test", "direct"),
        ("agent.corp.test", "*", "direct"),
        ("localhost", "", "direct"),
        ("agent.localhost", "", "direct"),
        ("127.0.0.1", "", "direct"),
    ],
)
def test_which_requests_go_through_the_proxy(server, proxy, monkeypatch, host, no_proxy, route):
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert ask(server.url.replace("127.0.0.1", host))["output"] == route
    assert not any("Proxy-Authorization" in seen.headers for seen in server.seen)


def test_ranges_of_addresses_and_ports_in_no_proxy(proxy, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "192.0.2.0/25, 2001:db8::/32,agent.test:81")
    direct = ["192.0.2.1:8000", "[2001:db8::1]", "agent.test:81", "[::1]:8000", "0.0.0.0:8000"]
    hosts = [*direct, "192.0.2.200", "agent.test:82"]
    assert [host for host in hosts if proxy_for(f"http://{host}/chat") is None] == direct


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_proxy_that_refuses_its_password_stops_the_run(server, proxy, monkeypatch, scheme):
    monkeypatch.setenv("HTTPS_PROXY", os.environ["HTTP_PROXY"])
    proxy.respond = lambda request: web.Response(status=407)
    with pytest.raises(SetupError, match="407" if scheme == "http" else "the proxy answered 4") as raised:
        ask(server.url.replace("http://127.0.0.1", f"{scheme}://agent.test"))
    assert PASSWORD not in str(raised.value)
    assert not any(PASSWORD.encode() in file.read_bytes() for file in Path("store").iterdir())


def test_a_socks_proxy_is_refused_by_name(server, proxy, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", proxy.root.replace("http", "socks5"))
    with pytest.raises(SetupError, match="HTTP_PROXY names a socks5 proxy"):
        ask(server.url.replace("127.0.0.1", "agent.test"))


def test_connect_takes_the_same_route_and_the_proxy_gets_its_password(server, proxy):
    url = server.url.replace("127.0.0.1", "agent.test")
    assert (evalbench("connect", url).code, ask(url)["output"], server.seen) == (0, "proxy", [])
    sent = {(seen.method, base64.b64decode(seen.headers["Proxy-Authorization"][6:]).decode()) for seen in proxy.seen}
    assert sent == {("GET", f"me:{PASSWORD}"), ("POST", f"me:{PASSWORD}")}


@pytest.mark.parametrize(("host", "route"), [("localhost", "direct"), ("model.test", "proxy")])
def test_a_model_on_this_machine_is_reached_without_the_proxy(server, proxy, host, route):
    proxy.respond, server.respond = lambda request: "proxy", lambda request: "direct"
    assert eb.chat("hi", model=eb.Model("m", base_url=server.url.replace("127.0.0.1", host))) == route


@pytest.mark.parametrize(
    ("no_proxy", "route"),
    [("", "proxy"), ("*.other.test", "proxy"), ("*.corp.test", "direct"), ("http://model.corp.test", "direct")],
)
def test_a_model_also_heeds_all_proxy_and_patterns_in_no_proxy(server, proxy, monkeypatch, no_proxy, route):
    proxy.respond, server.respond = lambda request: "proxy", lambda request: "direct"
    monkeypatch.setenv("ALL_PROXY", os.environ["HTTP_PROXY"])
    monkeypatch.delenv("HTTP_PROXY")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert eb.chat("hi", model=eb.Model("m", base_url=server.url.replace("127.0.0.1", "model.corp.test"))) == route
    assert all("Proxy-Authorization" in seen.headers for seen in proxy.seen)


def test_a_proxy_that_refuses_a_models_tunnel_does_not_leak_its_password(server, proxy, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", os.environ["HTTP_PROXY"])
    model = eb.Model("m", base_url=server.url.replace("http://127.0.0.1", "https://model.test"), retries=0)
    with pytest.raises(ModelError, match="Cannot reach m") as raised:
        eb.chat("hi", model=model)
    assert PASSWORD not in str(raised.value)
