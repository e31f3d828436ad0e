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
from evalbench.errors import ModelError, SetupError
from tests.support.cases import questions
from tests.support.protocols import claude_reply
from tests.support.server import Server, completion, refusal


def telling(request):
    ignored = (
        "x-stainless-",
        "anthropic-beta",
        "user-agent",
        "content-length",
        "accept-encoding",
        "connection",
        "x-api-key",
    )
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


def chat_with_secrets(server, how):
    headers, messages = {"X-Team": "hush-header"}, [{"role": "user", "content": "hi"}]
    if how == "wrapped":
        client = eb.wrap(openai.OpenAI(base_url=server.url, api_key="hush-key", default_headers=headers))
        return client.chat.completions.create(model="m", messages=messages).choices[0].message.content
    return eb.chat(messages, model=server.model(api=how, api_key="hush-key", headers=headers))


def hello(request):
    return claude_reply(request, [{"type": "text", "text": "hello"}]) if "max_tokens" in request.body else "hello"


@pytest.mark.parametrize("how", ["chat", "messages", "wrapped"])
def test_a_redirect_is_followed_but_keys_and_headers_stay_with_their_server(server, how):
    with closing(Server()) as other:
        targets = iter(["/moved", f"{other.url}/moved"])
        server.respond = lambda request: web.Response(status=307, headers={"Location": next(targets)})
        other.respond = hello
        assert chat_with_secrets(server, how) == "hello"
    assert (server.seen[1].headers["X-Team"], server.seen[1].headers["Authorization"]) == (
        "hush-header",
        "Bearer hush-key",
    )
    assert "hush" not in str(other.seen[0].headers)
    assert other.seen[0].body == server.seen[0].body


def test_a_remote_agents_redirect_is_not_followed(server):
    with closing(Server()) as other:
        server.respond = lambda request: web.Response(status=307, headers={"Location": other.url})
        with pytest.raises(SetupError, match="redirects to"):
            eb.run(questions(1), eb.agents.http(server.url, headers={"X-Api-Key": "hush"}))
    assert other.seen == []


def test_a_key_with_a_line_end_and_a_header_that_is_a_number_are_sent(server):
    eb.chat("hi", model=server.model(api_key="a-key\r\n", headers={"X-Team": 7}))
    server.respond = lambda request: {"answer": "ok", "metadata": {}}
    eb.run(questions(1), eb.agents.dify(server.url, api_key="a-key\n", headers={"X-Team": 7}))
    assert [(seen.headers["Authorization"], seen.headers["X-Team"]) for seen in server.seen] == [
        ("Bearer a-key", "7")
    ] * 2


@pytest.mark.parametrize(
    "settings", [{"api_key": "two\nlines"}, {"headers": {"X-Team": None}}, {"headers": {"X\n": "a"}}]
)
def test_a_header_that_cannot_be_sent_stops_the_run(server, settings):
    with pytest.raises(SetupError, match="cannot be sent"):
        eb.run(questions(3), eb.Prompt("{{ question }}", model=server.model(**settings)))
    assert set(eb.last().df["status"]) == {"not_run"}


def test_a_wrapped_clients_key_that_cannot_be_sent_stops_the_run(server):
    client = eb.wrap(openai.OpenAI(base_url=server.url, api_key="two\nlines", max_retries=0))
    with pytest.raises(SetupError, match="cannot be sent"):
        eb.run(questions(1), lambda: client.responses.create(model="m", input="hi"))


def test_long_and_many_response_headers_are_read(server):
    headers = {"X-Trace": "a" * 100_000} | {f"X-{number}": "a" for number in range(200)}
    server.respond = lambda request: web.json_response(completion("ok") | {"answer": "ok"}, headers=headers)
    tasks = [eb.Prompt("{{ question }}", model=server.model()), eb.agents.http(server.url)]
    assert eb.run(questions(1), tasks).df["output"].tolist() == ["ok", "ok"]


def test_calls_with_different_headers_share_a_connection(server):
    ports = set()
    server.respond = lambda request: ports.add(request.raw.transport.get_extra_info("peername")) or "ok"
    for number in range(5):
        eb.chat("hi", model=server.model(), extra_headers={"x-request-id": f"r{number}"})
    assert [seen.headers["x-request-id"] for seen in server.seen] == ["r0", "r1", "r2", "r3", "r4"]
    assert len(ports) == 1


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
            eb.chat("hi", model=server.model(retries=0))
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ours.pem"))
        assert eb.chat("hi", model=server.model()) == "hi"
