"""What goes over the wire to a hosted model."""

import base64
import ssl
from contextlib import closing, suppress

import anthropic
import openai
import pytest
import trustme
from aiohttp import web

import evalbench as eb
from evalbench.errors import ModelError
from tests.support.server import Server, completion, refusal


def telling(request):
    ignored = ("x-stainless-", "user-agent", "content-length", "accept-encoding", "connection", "x-api-key")
    return sorted(
        (name.lower(), value) for name, value in request.headers.items() if not name.lower().startswith(ignored)
    )


@pytest.mark.parametrize("maker", ["openai", "anthropic"])
def test_a_request_has_the_headers_that_the_makers_sdk_sends(server, monkeypatch, maker):
    server.respond = lambda request: refusal(400)
    for name, value in {"BASE_URL": server.url, "API_KEY": "a-key", "CUSTOM_HEADERS": "X-Team: a:b\nodd"}.items():
        monkeypatch.setenv(f"{maker.upper()}_{name}", value)
    monkeypatch.setenv("OPENAI_ORG_ID", "org")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "project")
    with suppress(ModelError):
        eb.chat("hi", model=f"{maker}/m")
    with suppress(openai.BadRequestError, anthropic.BadRequestError):
        (openai.OpenAI() if maker == "openai" else anthropic.Anthropic()).post("/any", cast_to=bytes, body={"a": 1})
    ours, theirs = server.seen
    assert telling(ours) == telling(theirs)
    assert ours.headers.get("X-Api-Key") == ("a-key" if maker == "anthropic" else None)


def test_a_models_own_header_replaces_the_usual_one_in_any_case(server):
    eb.chat("hi", model=server.model(api_key="a-key", headers={"authorization": "Token mine"}))
    assert server.seen[0].headers.getall("Authorization") == ["Token mine"]


def test_a_login_in_the_address_is_sent_as_basic_authentication(server):
    eb.chat("hi", model=eb.Model("m", base_url=server.url.replace("://", "://me:p%40ss@")))
    assert server.seen[0].headers["Authorization"] == f"Basic {base64.b64encode(b'me:p@ss').decode()}"


def test_a_redirect_is_followed_but_the_key_stays_with_its_server(server):
    with closing(Server()) as other:
        server.respond = lambda request: web.Response(status=307, headers={"Location": f"{other.url}/moved"})
        assert eb.chat("hi", model=server.model(api_key="a-key")) == "hi"
    assert "Authorization" not in other.seen[0].headers


def test_a_compressed_reply_is_read_and_its_cookie_goes_back(server):
    def respond(request):
        response = web.json_response(completion("packed"))
        response.enable_compression()
        response.set_cookie("node", "7")
        return response

    server.respond = respond
    assert [eb.chat("hi", model=server.model()) for _ in range(2)] == ["packed"] * 2
    assert server.seen[1].headers["Cookie"] == "node=7"


def test_a_certificate_is_checked_against_ssl_cert_file(monkeypatch, tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ours.pem")
    with closing(Server(tls=tls)) as server:
        with pytest.raises(ModelError, match="CERTIFICATE_VERIFY_FAILED"):
            eb.chat("hi", model=server.model(api_key="first", retries=0))
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ours.pem"))
        assert eb.chat("hi", model=server.model(api_key="second")) == "hi"
