"""A request is its own key in the cache. If one changes by a byte, users pay for its reply again."""

import json
from pathlib import Path

import pytest

import evalbench as eb
from evalbench.models.gateway import cache_key
from evalbench.store.opening import open_store
from evalbench.store.replies import Replies
from evalbench.tracing.trace import Origin
from tests.support.protocols import THIN_APIS, picture
from tests.support.requests import digest, respond, runs

RELEASED = json.loads((Path(__file__).parents[1] / "fixtures" / "released_requests.json").read_text())
"""The digests of what commit 4527e0e sends."""


@pytest.mark.parametrize("api", THIN_APIS)
def test_requests_are_those_of_the_released_version(server, api):
    server.respond = respond
    sent = {}
    for name, (case, *task_and_scorers) in runs(server.model(api=api)).items():
        server.seen.clear()
        eb.run([case], *task_and_scorers)
        sent[name] = digest(server.seen)
    assert sent == RELEASED[api]


def test_a_key_is_that_of_the_released_version():
    prompt = eb.Prompt("Is {{ q }} a cat?", model=eb.Model("m", base_url="https://a.test/v1"), temperature=0)
    key = cache_key(prompt.call(q="é"), Origin("task", "prompt", "1"), Replies(open_store(None), ["1"]))
    assert key == "0b882f40aae6d3472960f2cae58331f140a865fd1518cdff1e415dc7d144e5d0:task:0:0:0"


@pytest.mark.parametrize("api", THIN_APIS)
def test_media_is_encoded_once_for_a_request(server, api, monkeypatch):
    photo = eb.Media(picture())
    encoded = []
    monkeypatch.setattr(eb.Media, "base64", lambda media: encoded.append(media) or "")
    call = eb.Prompt("{{ q }}", model=server.model(api=api)).call(q=photo)
    assert encoded == list(call.messages[0].parts) == [photo]
