"""The real small model."""

import asyncio
import json
import math
import signal
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import evalbench as eb
from evalbench.errors import SetupError
from evalbench.models.backend import Call
from evalbench.models.local.backend import Local, local_backend
from evalbench.models.local.openings import Openings
from tests.support.cases import SMALL_MODEL
from tests.support.kernel import wait_until
from tests.support.llama import copy_model, gguf_of

pytestmark = pytest.mark.slow

NAME = SMALL_MODEL.removeprefix("local/")
CAPITALS = [{"country": "France", "expected": "Paris"}, {"country": "Japan", "expected": "Tokyo"}]
PROMPT = eb.Prompt("What is the capital of {{ country }}?", model=SMALL_MODEL, max_tokens=12)
CITY = {"type": "object", "properties": {"city": {"enum": ["Paris", "Tokyo"]}}, "required": ["city"]}
# Its only valid reply takes minutes to write.
ENDLESS = {"schema": {"type": "array", "items": {"const": 1}, "minItems": 2000}, "max_tokens": 8000}


@pytest.fixture
def own_model():
    """The small model under another name, for a test that changes its server."""
    Path("own.gguf").symlink_to(gguf_of(SMALL_MODEL))
    name = str(Path("own.gguf").absolute())
    yield f"local/{name}"
    local_backend(name)._server = None


def server_of(model):
    eb.chat("Hello", model=model, max_tokens=1)
    return local_backend(model.removeprefix("local/"))._server


def slots_of(server):
    request = urllib.request.Request(f"{server.address}/slots", headers={"Authorization": f"Bearer {server.key}"})
    with urllib.request.urlopen(request) as response:
        return json.load(response)


def busy(server):
    return [slot for slot in slots_of(server) if slot["is_processing"]]


def server_with_one_slot(model):
    """There, an endless reply is not soon ended by the context."""
    backend = local_backend(model.removeprefix("local/"))
    backend.identify()
    backend.most_at_once = 1
    return server_of(model)


def assert_stops_early(server):
    def is_idle():
        time.sleep(1.2)  # llama.cpp looks for closed connections after each second in which it answered nothing.
        return not busy(server)

    wait_until(is_idle, seconds=15)


async def post(backend, text, **options):
    """The choice in the backend's own reply."""
    body = {"messages": [{"role": "user", "content": text}]}
    reply = await backend.post(Call(eb.Model(SMALL_MODEL), backend, "", body, options=options))
    return reply["choices"][0]


def choice(text, **options):
    server_of(SMALL_MODEL)
    return asyncio.run(post(local_backend(NAME), text, **options))


def test_a_local_model_end_to_end_and_then_from_the_cache():
    first, second = (eb.run(CAPITALS, PROMPT, eb.scorers.contains()).df for _ in range(2))
    assert first["contains"].all()
    assert first["input_tokens"].tolist() == [37, 37]
    assert first["cost"].tolist() == [0, 0]
    assert second["cached"].all()


def test_a_schema_constrains_the_reply():
    assert eb.chat("The capital of France?", model=SMALL_MODEL, schema=CITY)["city"] in ("Paris", "Tokyo")
    assert eb.chat("Hello", model=SMALL_MODEL, schema={"type": "string", "pattern": r"^\d{4}$"}).isdecimal()


def test_repeats_at_a_temperature_differ():
    poem = eb.Prompt("Write a line about {{ country }}.", model=SMALL_MODEL, temperature=1.5, max_tokens=10)
    assert eb.run(CAPITALS[:1], poem, repeats=3).df["output"].nunique() > 1


@pytest.mark.parametrize("narrowing", [{"top_k": 1}, {"top_p": 0}, {"min_p": 1}], ids=str)
def test_sampling_can_be_narrowed_to_the_likeliest_token(narrowing):
    reply = eb.chat("What is the capital of France?", model=SMALL_MODEL, temperature=5, max_tokens=4, **narrowing)
    assert reply == "The capital of France"


@pytest.mark.parametrize("penalty", ["presence_penalty", "frequency_penalty", "repetition_penalty"])
def test_a_penalty_keeps_the_model_from_repeating(penalty):
    reply = eb.chat("What is the capital of France?", model=SMALL_MODEL, max_tokens=4, **{penalty: 20})
    assert "capital" not in reply


def test_a_reply_ends_at_a_stop_text_or_at_the_limit():
    whole = eb.chat("Hello", model=SMALL_MODEL)
    stopped = eb.chat("What is the capital of France?", model=SMALL_MODEL, stop=["never", "nce is"])
    cut = eb.chat("What is the capital of France?", model=SMALL_MODEL, max_tokens=2)
    assert (stopped, cut) == ("The capital of Fra", "The capital")
    assert [reply.finish_reason for reply in (whole, stopped, cut)] == ["stop", "stop", "length"]


@pytest.mark.parametrize("shape", [None, {"type": "json_schema", "json_schema": {"schema": CITY}}])
def test_log_probabilities_are_the_models_own(shape):
    reply = choice(
        "What is the capital of France?", logprobs=True, top_logprobs=3, max_tokens=16, response_format=shape
    )
    tokens = reply["logprobs"]["content"]
    assert b"".join(bytes(token["bytes"]) for token in tokens).decode() == reply["message"]["content"]
    assert all(token["token"] and token["logprob"] < 0 and len(token["top_logprobs"]) == 3 for token in tokens)
    likeliest = tokens[0]["top_logprobs"]
    assert likeliest[0]["token"] == "The"  # Even where the schema forbids it.
    assert 0.3 < sum(math.exp(token["logprob"]) for token in likeliest) < 1


def test_log_probabilities_come_without_alternatives_unless_asked():
    [token] = choice("Hello", logprobs=True, max_tokens=1)["logprobs"]["content"]
    assert token["top_logprobs"] == []
    assert "logprobs" not in choice("Hello", max_tokens=1)


def test_no_probability_depends_on_the_calls_before_or_beside():
    opening = "Here are some facts. " + "Paris is in France, and Tokyo is in Japan. " * 5
    backend = Local(NAME)
    backend.identify()

    async def ask(*questions):
        calls = [post(backend, opening + question, logprobs=True, max_tokens=8) for question in questions]
        return (await asyncio.gather(*calls))[0]

    alone = asyncio.run(ask("Where is Paris?"))
    assert asyncio.run(ask("Where is Paris?")) == alone
    asyncio.run(ask("Where is Tokyo?"))
    assert asyncio.run(ask("Where is Paris?", "Why?", "Name a city.")) == alone


def test_calls_with_a_long_opening_in_common_take_turns_at_first():
    openings = Openings()

    async def most_at_once(system, calls):
        under_way = set()
        counts = []

        async def call(number):
            async with openings.turn([{"role": "system", "content": system}, {"role": "user", "content": number}]):
                under_way.add(number)
                counts.append(len(under_way))
                await asyncio.sleep(0)
                under_way.remove(number)

        await asyncio.gather(*map(call, range(calls)))
        return max(counts)

    assert asyncio.run(most_at_once("Be brief.", 8)) == 8
    assert asyncio.run(most_at_once("Be brief. " * 60, 8)) == 1
    assert asyncio.run(most_at_once("Be kind. " * 60, 40)) == 3


def test_a_prompt_past_the_context_fails_only_its_trial(own_model):
    df = eb.run([{"country": "word " * 20_000}, {"country": "France"}], PROMPT.replace(model=own_model)).df
    assert df["status"].tolist() == ["failed", "ok"]
    assert "must fit in 8192. If the model can take more, set EVALBENCH_LOCAL_CONTEXT" in df["error"][0]


def test_a_reply_that_outgrows_its_share_gets_the_whole_context(own_model, monkeypatch):
    monkeypatch.setenv("EVALBENCH_LOCAL_CONTEXT", "2048")  # A share is 256 tokens.
    shared = server_of(own_model).process
    ones = {"type": "array", "items": {"const": 1}, "minItems": 12, "maxItems": 12}
    assert eb.chat("word " * 200, model=own_model, schema=ones) == [1] * 12
    assert [slot["n_ctx"] for slot in slots_of(server_of(own_model))] == [2048]
    wait_until(lambda: shared.returncode is not None)


def test_mistakes_are_named(monkeypatch):
    Path("empty").mkdir()
    with pytest.raises(SetupError, match=r"no \*.gguf or \*.safetensors"):
        eb.run(CAPITALS, PROMPT.replace(model="local/empty"))
    Path("broken.gguf").write_text("This is not a model.")
    with pytest.raises(SetupError, match="Cannot load 'broken.gguf'.*magic"):
        eb.chat("Hello", model="local/broken.gguf")
    with pytest.raises(SetupError, match="Did you mean 'temperature'"):
        PROMPT.replace(temprature=1)
    with pytest.raises(SetupError, match="cannot take top_p=2"):
        PROMPT.replace(top_p=2)
    with pytest.raises(SetupError, match="top_logprobs needs logprobs=True"):
        PROMPT.replace(top_logprobs=2)
    with pytest.raises(SetupError, match="no file 'models/typo.gguf'"):
        eb.chat("Hello", model="local/models/typo.gguf")
    with pytest.raises(SetupError, match="schema cannot be enforced"):
        eb.chat("A number?", model=SMALL_MODEL, schema={"type": "integer", "minimum": 2, "maximum": 1})
    monkeypatch.setenv("EVALBENCH_LOCAL_CONTEXT", "8k")
    with pytest.raises(SetupError, match="EVALBENCH_LOCAL_CONTEXT must be a number"):
        eb.run(CAPITALS, PROMPT)


def test_thinking_is_on_unless_it_is_turned_off_or_there_is_a_schema(own_assets):
    folder = copy_model("thinker")
    template = json.loads((folder / "tokenizer_config.json").read_text())["chat_template"]
    (folder / "chat_template.jinja").write_text(template + "{% if enable_thinking %}1234{% endif %}")
    prompt = PROMPT.replace(model="local/thinker", max_tokens=1)
    variants = {
        "on": prompt,
        "off": prompt.replace(enable_thinking=False),
        "schema": prompt.replace(response_format={"type": "json_object"}),
    }
    df = eb.run(CAPITALS[:1], variants).df.set_index("variant")
    assert df["input_tokens"].to_dict() == {"on": 41, "off": 37, "schema": 37}


def test_the_server_is_on_loopback_and_needs_its_key():
    server = server_of(SMALL_MODEL)
    process = psutil.Process(server.process.pid)
    assert server.address.startswith("http://127.0.0.1:")
    assert server.key not in repr([process.cmdline(), process.environ()])
    for path, body in [("slots", None), ("props", None), ("v1/models", None), ("completion", b'{"prompt": "a"}')]:
        with pytest.raises(urllib.error.HTTPError, match="401"):
            urllib.request.urlopen(f"{server.address}/{path}", body)


def test_a_crash_is_an_outage_for_only_the_calls_under_way(own_model):
    server = server_of(own_model)

    def crash():
        wait_until(lambda: busy(server))
        server.process.kill()

    threading.Thread(target=crash).start()
    with pytest.raises(eb.errors.Unavailable, match="llama.cpp stopped during the call"):
        eb.chat(
            "Count.",
            model=eb.Model(own_model, retries=0),
            response_format={"type": "json_schema", "json_schema": ENDLESS},
        )
    server.process.wait()
    assert eb.chat("What is the capital of France?", model=own_model, max_tokens=2) == "The capital"


def test_a_timeout_frees_the_model(own_model):
    server = server_with_one_slot(own_model)
    assert "imed out" in eb.run(CAPITALS[:1], PROMPT.replace(model=own_model, **ENDLESS), timeout=0.5).df["error"][0]
    assert_stops_early(server)


def test_an_interrupt_frees_the_model(own_model):
    server = server_with_one_slot(own_model)

    def interrupt():
        wait_until(lambda: busy(server))
        server.process.send_signal(signal.SIGINT)  # A terminal and Jupyter send it to the whole process group.
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    threading.Thread(target=interrupt).start()
    with suppress(KeyboardInterrupt):
        eb.run(CAPITALS[:1], PROMPT.replace(model=own_model, **ENDLESS))
    assert_stops_early(server)


@pytest.mark.parametrize(("ending", "status"), [("pass", 0), ("os.kill(os.getpid(), 9)", -9)])
def test_a_process_that_ends_during_a_call_prints_nothing_and_leaves_no_server(ending, status):
    script = f"""
import os, pathlib, threading, time, psutil
import evalbench as eb
eb.chat("Hello", model={SMALL_MODEL!r}, max_tokens=1)
[server] = psutil.Process().children()
pathlib.Path("pid").write_text(str(server.pid))
threading.Thread(target=lambda: eb.chat("Count.", model={SMALL_MODEL!r}, **{ENDLESS}), daemon=True).start()
time.sleep(0.3)
{ending}
"""
    gguf_of(SMALL_MODEL)  # A download would print its progress.
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stdout, result.stderr) == (status, "", "")

    def has_ended():
        with suppress(psutil.NoSuchProcess):
            return psutil.Process(int(Path("pid").read_text())).status() == psutil.STATUS_ZOMBIE
        return True

    wait_until(has_ended)
