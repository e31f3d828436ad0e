"""All three protocols against a real server."""

import math
import re
from typing import Literal

import pytest
from anthropic import Anthropic
from openai import OpenAI
from pydantic import BaseModel

import evalbench as eb
from evalbench.errors import SetupError
from tests.support.llama import CONTEXT, get, llama_server
from tests.support.protocols import picture
from tests.support.server import tool_call

pytestmark = pytest.mark.slow

CASES = [{"country": "France", "expected": "Paris"}, {"country": "Japan", "expected": "Tokyo"}]
QUESTION = "What is the capital of {{ country }}?"


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with llama_server(tmp_path_factory.mktemp("llama")) as address:
        yield address


@pytest.fixture(params=["chat", "responses", "messages"])
def model(request, address):
    return eb.Model("small", base_url=f"{address}/v1", api=request.param, api_key="llama-key", price=(1e6, 2e6))


def tokens_generated(address):
    return int(re.search(r"^llamacpp:tokens_predicted_total (\d+)", get(f"{address}/metrics"), re.MULTILINE)[1])


def test_answers_tokens_costs_and_a_free_rerun(model, address):
    prompt, before = eb.Prompt(QUESTION, system="Be brief.", model=model, max_tokens=40), tokens_generated(address)
    df, again = (eb.run(CASES, prompt, eb.scorers.contains()).df for _ in range(2))
    assert df["contains"].all()
    assert df["output_tokens"].sum() == tokens_generated(address) - before
    assert df["input_tokens"].tolist() == [24, 24]  # Also where the server had some of them in its own cache.
    assert df["cost"].tolist() == pytest.approx((df["input_tokens"] + 2 * df["output_tokens"]).tolist())
    assert again[["output", "cost"]].equals(df[["output", "cost"]])


def test_a_reply_that_is_cut_off_says_so(model):
    df = eb.run(CASES[:1], eb.Prompt(QUESTION, model=model, max_tokens=2)).df
    assert (df["output_tokens"][0], df["output.finish_reason"][0]) == (2, "length")


def test_a_schema_is_enforced_or_else_shown_to_the_model(model):
    class Answer(BaseModel):
        continent: Literal["Europe", "Asia"]

    exp = eb.run(CASES[:1], eb.Prompt("Where is {{ country }}?", model=model, schema=Answer, max_tokens=40))
    if model.api == "chat":
        assert exp.df["output"][0]["continent"] in ("Europe", "Asia")
    else:
        assert (exp.spans["input_tokens"][0] > 50, "Asia" in exp.spans["input"][0][0].text) == (True, True)


def test_a_tool_is_called_and_its_result_sent_back(model):
    def capital(country: Literal["France", "Japan"]):
        """Look up a capital."""
        return f"The capital of {country} is Xanadu."

    example = [  # So small a model calls a tool only after it has seen it done.
        {"role": "user", "content": "What is the capital of Japan?"},
        {"role": "assistant", "tool_calls": [tool_call("capital", {"country": "Japan"})]},
        {"role": "tool", "tool_call_id": "call_1", "content": "Tokyo"},
        {"role": "user", "content": "What is the capital of France?"},
    ]
    prompt = eb.Prompt("{{ chat }}", model=model, tools=[capital], tool_choice="required", max_tokens=40, max_steps=2)
    spans = eb.run([{"chat": example}], prompt).spans
    models, tools = spans.query("kind == 'model'"), spans.query("kind == 'tool'")
    assert tools["output"].iloc[0] == "The capital of France is Xanadu."
    assert models["error"].isna().all()
    assert models["input_tokens"].iloc[1] > models["input_tokens"].iloc[0] + 10


def test_a_real_models_confidence_and_its_probabilities_as_a_judge(address):
    model = eb.Model("small", base_url=f"{address}/v1", api_key="llama-key")
    prompt = eb.Prompt(QUESTION, model=model, logprobs=True, max_tokens=8, temperature=0)
    exp = eb.run(CASES[:1], prompt, eb.scorers.judge("Is it about France?", model=model, logprobs=True, max_tokens=300))
    tokens, logprobs = zip(*exp.spans["logprobs"][0], strict=True)
    written = math.exp(sum(logprob for token, logprob in zip(tokens, logprobs, strict=True) if token))
    assert ("".join(tokens), exp.df["output.confidence"][0]) == (exp.df["output"][0], pytest.approx(written))
    assert 0 < exp.df["judge"][0] < 1, exp.df["judge.error"][0]


def test_a_prompt_that_is_too_long_fails_only_its_case(model):
    df = eb.run(
        [{"country": "far " * 2 * CONTEXT}, {"country": "Peru"}], eb.Prompt(QUESTION, model=model, max_tokens=2)
    ).df
    assert df["status"].tolist() == ["failed", "ok"]
    assert "context" in df["error"][0]


def test_a_wrong_key_stops_the_run(model):
    with pytest.raises(SetupError, match="API Key"):
        eb.run(CASES, eb.Prompt(QUESTION, model=eb.Model("small", base_url=model.base_url, api=model.api, api_key="x")))


def test_an_image_for_a_model_that_cannot_see_stops_the_run(model):
    rows = [{"image": eb.Media(picture(seed))} for seed in range(12)]
    with pytest.raises(SetupError, match="image input is not supported"):
        eb.run(rows, eb.Prompt("What is this? {{ image }}", model=model))


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
def test_wrapped_clients_record_real_streams(address, api):
    openai = eb.wrap(OpenAI(base_url=f"{address}/v1", api_key="llama-key"))
    anthropic = eb.wrap(Anthropic(base_url=address, api_key="llama-key"))

    def answer(country):
        messages = [{"role": "user", "content": f"What is the capital of {country}?"}]
        if api == "messages":
            with anthropic.messages.stream(model="small", messages=messages, max_tokens=40) as stream:
                return "".join(stream.text_stream)
        if api == "responses":
            events = openai.responses.create(model="small", input=messages, max_output_tokens=40, stream=True)
            return "".join(event.delta for event in events if event.type == "response.output_text.delta")
        chunks = openai.chat.completions.create(
            model="small", messages=messages, max_tokens=40, stream=True, stream_options={"include_usage": True}
        )
        return "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)

    before = tokens_generated(address)
    first, second = (eb.run(CASES, answer, eb.scorers.contains()) for _ in range(2))
    assert second.df["contains"].all()
    assert [message.text for message in first.spans["output"]] == second.df["output"].tolist()
    assert first.df["output_tokens"].sum() == tokens_generated(address) - before
