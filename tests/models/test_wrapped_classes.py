"""Every client class of the two SDKs is cached, counted and kept within a budget."""

import inspect
import time

import anthropic
import openai
import pytest

import evalbench as eb
from evalbench.errors import UsageError
from tests.support.cases import questions
from tests.support.protocols import claude_reply, reply

SIGNED = {"aws_access_key": "id", "aws_secret_key": "secret", "aws_region": "us-east-1"}
SETTINGS = {
    "OpenAI": {"api_key": "k"},
    "AzureOpenAI": {"azure_ad_token_provider": lambda: str(time.time()), "api_version": "2026-01-01"},
    "BedrockOpenAI": {"aws_access_key_id": "id", "aws_secret_access_key": "secret", "aws_region": "us-east-1"},
    "Anthropic": {"api_key": "k"},
    "AnthropicAWS": SIGNED | {"workspace_id": "w"},
    "AnthropicBedrock": SIGNED,
    "AnthropicBedrockMantle": SIGNED,
    "AnthropicFoundry": {"api_key": "k"},
    "AnthropicGoogleCloud": {"token_provider": lambda: "t", "project": "p", "location": "global", "workspace_id": "w"},
    "AnthropicVertex": {"access_token": "t", "project_id": "p", "region": "global"},
}
CLASSES = sorted(
    {
        kind
        for sdk in (openai, anthropic)
        for name in dir(sdk)
        if not name.startswith("_") and inspect.isclass(kind := getattr(sdk, name)) and hasattr(kind, "with_options")
    },
    key=lambda kind: kind.__name__,
)


def task_for(server, kind, stream):
    client = eb.wrap(kind(base_url=server.root, **SETTINGS[kind.__name__.removeprefix("Async")]))
    is_claude = "Anthropic" in kind.__name__
    name = "anthropic.claude-sonnet-4-5-20250929-v1:0" if kind.__name__.endswith("Bedrock") else "claude-sonnet-4-5"

    async def task(question):
        messages = [{"role": "user", "content": question}]
        if is_claude:
            answer = client.messages.create(model=name, messages=messages, max_tokens=9, stream=stream)
        else:
            answer = client.chat.completions.create(model="gpt-6-luna", messages=messages)
        return await answer if inspect.isawaitable(answer) else answer

    return task


@pytest.mark.parametrize(
    ("kind", "stream"),
    [(kind, stream) for kind in CLASSES for stream in (False, True) if not stream or "Anthropic" in kind.__name__],
)
def test_a_client_is_cached_counted_and_budgeted(server, kind, stream, monkeypatch):
    server.respond = lambda request: reply(request, "hi")
    task = task_for(server, kind, stream)
    first = eb.run(questions(1), task).df
    assert (first["output"][0], first["input_tokens"][0], first["cost"][0] > 0) == ("hi", 100, True), first["error"][0]
    monkeypatch.setattr("botocore.auth.SIGV4_TIMESTAMP", "%Y%m%dT000000Z")  # As if it were signed at another time.
    exp = eb.run(questions(9), task, budget=2.5 * first["cost"][0])
    assert (exp.df["cached"][0], len(server.seen)) == (True, 3)


def test_fast_mode_and_thinking_are_counted(server):
    client = eb.wrap(anthropic.Anthropic(base_url=server.root, api_key="k"))

    def ask(speed):
        return client.messages.create(model="claude-opus-5", max_tokens=9, messages=[], extra_body={"speed": speed})

    def respond(request):
        usage = {"speed": request.body["speed"], "output_tokens_details": {"thinking_tokens": 15}}
        return claude_reply(request, [{"type": "text", "text": "hi"}], usage=usage)

    server.respond = respond
    spans = eb.run([{"speed": "standard"}, {"speed": "fast"}], ask).spans
    assert (spans["reasoning_tokens"][0], spans["cost"][1]) == (15, pytest.approx(2 * spans["cost"][0]))


def test_a_client_whose_calls_would_not_be_seen_is_refused():
    class Pinned(openai.OpenAI):
        def copy(self, **settings):
            return self

    class Bare(openai.OpenAI):
        def __init__(self):
            super().__init__(api_key="k")

    for client, message in ((Pinned(api_key="k"), "could not count its calls"), (Bare(), "cannot copy a Bare")):
        with pytest.raises(UsageError, match=message):
            eb.wrap(client)
