"""Real pydantic-ai and a real OpenInference instrumentor against a loopback model. No provider is made global."""

import asyncio
import contextvars
import json
import random
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openai
import pytest
from aiohttp import web
from openinference.instrumentation.openai import OpenAIInstrumentor
from opentelemetry import context
from opentelemetry.sdk.trace import TracerProvider
from pydantic import BaseModel
from pydantic_ai import RunContext
from pydantic_evals import evaluators as pe

import evalbench as eb
from tests.support.pydantic_ai import COST, MODEL, USAGE, adder, adding
from tests.support.server import refusal

ONE = [{"question": "What is 2 + 3?"}]
MANY = [{"question": f"q{number}"} for number in range(8)]
TOKENS = {"gen_ai.request.model": MODEL, "gen_ai.usage.input_tokens": 10, "gen_ai.usage.output_tokens": 5}
CHAT = {"gen_ai.operation.name": "chat"} | TOKENS
TOOLS = [{"type": "function", "function": {"name": "add"}}]


@pytest.fixture
def provider(caplog):
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(eb.span_processor())
    yield provider
    # The SDK only logs what a processor raises.
    assert [record for record in caplog.get_records("call") if "SpanProcessor" in record.getMessage()] == []


@pytest.fixture
def span(provider):
    return lambda name, attributes=None: provider.get_tracer("mine").start_as_current_span(name, attributes=attributes)


@pytest.fixture
def instrumented(provider):
    OpenAIInstrumentor().instrument(tracer_provider=provider)
    yield
    OpenAIInstrumentor().uninstrument()


@pytest.fixture
def client(server, instrumented):
    server.respond = adding
    return openai.OpenAI(base_url=server.url, api_key="none", max_retries=0)


def ask(client, question, **settings):
    return client.chat.completions.create(model=MODEL, messages=[{"role": "user", "content": question}], **settings)


def run(task, *scorers, data=ONE, **settings):
    exp = eb.run(data, task, scorers, **settings)
    assert set(exp.df["status"]) == {"ok"}, exp.df["error"].tolist()
    return exp


def paths(spans):
    names = {}
    for row in spans.itertuples():
        names[row.span] = f"{names[row.parent]} > {row.name}" if row.parent in names else row.name
    return list(names.values())


def assert_calls(exp, each):
    """In each trial, and in what the run paid."""
    assert exp.df["input_tokens"].tolist() == [10 * each] * len(exp.df)
    assert (exp.spans["kind"] == "model").sum() == each * len(exp.df)
    assert exp.usage()["spent"].sum() == pytest.approx(exp.df["cost"].sum())


def test_a_pydantic_ai_agent(server, provider):
    @eb.step("look up")
    def look_up():
        return 5

    def add(a: int, b: int):
        return look_up()

    agent = adder(server, provider, tools=[add], instructions="Be brief.")

    async def task(question):
        with eb.step("solve"):
            return (await agent.run(question)).output

    exp = run(task, pe.HasMatchingSpan({"name_equals": "execute_tool add"}), pe.ToolCorrectness(["add"]))
    top = "solve > invoke_agent adder"
    inside = [f"{top} > {name}" for name in (MODEL, "add", "add > look up", MODEL)]
    assert paths(exp.spans) == ["solve", top, *inside]
    solve, agent_run, first, tool, _, second = exp.spans.itertuples()
    times = [solve.start, agent_run.start, first.start, first.end, tool.start, tool.end, second.start, second.end]
    assert [*times, agent_run.end, solve.end] == sorted([*times, agent_run.end, solve.end])
    assert [message.role for message in second.input] == ["system", "user", "assistant", "tool"]
    assert (first.finish_reason, first.cache_read_tokens, second.output.text) == ("tool_calls", 4, "The sum is 5.")
    row = exp.df.iloc[0]
    assert row["tool_calls"] == [
        {"name": "add", "arguments": {"a": 2, "b": 3}, "result": 5, "error": None, "id": "call_1"}
    ]
    assert row[["cost", "HasMatchingSpan", "ToolCorrectness"]].tolist() == [pytest.approx(2 * COST), True, True]


@pytest.mark.parametrize("returns_result", [False, True])
@pytest.mark.parametrize("wrap", [lambda client: client, eb.wrap], ids=["plain", "wrapped"])
@pytest.mark.parametrize("second_instrumentor", [False, True])
def test_a_call_counts_once_whoever_reports_it(server, provider, request, second_instrumentor, wrap, returns_result):
    class Sum(BaseModel):
        total: int

    if second_instrumentor:
        request.getfixturevalue("instrumented")
    provider.add_span_processor(eb.span_processor())
    agent = adder(server, provider, wrap, output_type=Sum)

    async def task(question):
        results = await asyncio.gather(agent.run(question), agent.run(question))
        return results[0] if returns_result else results[0].output

    exp = run(task, data=MANY)
    assert_calls(exp, 4)
    assert exp.df["cost"].tolist() == pytest.approx([4 * COST] * 8)
    assert [[(call["name"], call["result"]) for call in calls] for calls in exp.df["tool_calls"]] == [
        [("add", 5)] * 2
    ] * 8
    for (_, spans), case in zip(exp.spans.query("kind == 'model'").groupby("case", sort=False), MANY, strict=True):
        assert {messages[0].text for messages in spans["input"]} == {case["question"]}


def test_a_replayed_call_is_free(server, provider, instrumented):
    agent = adder(server, provider, eb.wrap)
    first, second = (run(lambda question: agent.run(question)) for _ in range(2))
    assert (len(server.seen), second.df["cached"][0], second.df["cost"][0]) == (2, True, first.df["cost"][0])
    assert second.usage()["spent"].tolist() == [0]


def test_a_delegate_and_hidden_content(server, provider):
    async def add(context: RunContext, a: int, b: int):
        return (await delegate.run("Add them", usage=context.usage)).output

    delegate, agent = adder(server, provider, content=False), adder(server, provider, tools=[add], content=False)
    exp = run(lambda question: agent.run(question))
    assert_calls(exp, 4)
    assert [call["name"] for call in exp.df["tool_calls"][0]] == ["add", "add"]


def test_openinference_in_a_tool_loop_of_ones_own(client):
    def task(question):
        image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,YWJj"}}
        messages = [{"role": "user", "content": [{"type": "text", "text": question}, image]}]
        asking = client.chat.completions.create(model=MODEL, messages=messages, tools=TOOLS).choices[0].message
        messages += [asking, {"role": "tool", "tool_call_id": "call_1", "content": "5"}]
        return client.chat.completions.create(model=MODEL, messages=messages, tools=TOOLS)

    exp = run(task)
    assert_calls(exp, 2)
    first, tool, second = exp.spans.itertuples()
    assert (tool.name, tool.input, tool.output) == ("add", {"a": 2, "b": 3}, "5")
    assert (first.finish_reason, first.cache_read_tokens, first.cost) == ("tool_calls", 4, pytest.approx(COST))
    assert [len(message.parts) for message in second.input] == [2, 1, 1]
    assert second.output.text == "The sum is 5."


@pytest.mark.parametrize("wrap", [lambda client: client, eb.wrap], ids=["plain", "wrapped"])
def test_a_stream(server, client, wrap):
    chunk = {"id": "1", "object": "chat.completion.chunk", "created": 1, "model": MODEL}
    said = {"index": 0, "delta": {"role": "assistant", "content": "five"}, "finish_reason": "length"}
    events = [chunk | {"choices": [said]}, chunk | {"choices": [], "usage": USAGE}]
    text = "".join(f"data: {event}\n\n" for event in [*map(json.dumps, events), "[DONE]"])
    server.respond = lambda request: web.Response(text=text, content_type="text/event-stream")
    exp = run(lambda question: len(list(ask(wrap(client), question, stream=True))))
    assert_calls(exp, 1)
    [call] = exp.spans.query("kind == 'model'").itertuples()
    assert (call.output.text, call.finish_reason) == ("five", "length")


def test_the_responses_api(server, client):
    thought = {"type": "reasoning", "id": "r", "summary": [{"type": "summary_text", "text": "Add them."}]}
    call = {"type": "function_call", "id": "fc", "call_id": "c1", "name": "add", "arguments": '{"a": 2}'}
    details = {"input_tokens_details": {"cached_tokens": 4}, "output_tokens_details": {"reasoning_tokens": 2}}
    usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15} | details
    server.respond = lambda request: {"id": "r", "model": MODEL, "output": [thought, call], "usage": usage}
    model, tool = run(lambda question: client.responses.create(model=MODEL, input=question).id).spans.itertuples()
    assert (model.input[-1].text, model.output.reasoning) == ("What is 2 + 3?", "Add them.")
    assert (model.reasoning_tokens, model.cost, tool.input) == (2, pytest.approx(COST), {"a": 2})


def test_usage_outlasts_the_limit_on_attributes(client):
    messages = [{"role": "user", "content": str(number)} for number in range(200)]
    assert_calls(run(lambda: client.chat.completions.create(model=MODEL, messages=messages).id), 1)


def test_evalbenchs_own_calls_are_recorded_once(server, client):
    exp = run(eb.Prompt("{{ question }}", model=server.model(MODEL)))
    assert_calls(exp, 1)
    assert len(exp.spans) == 1


def test_threads_keep_their_trial_and_their_parent(client, span):
    together = threading.Barrier(len(MANY), timeout=60)

    def task(question):
        random.seed(0)  # Every trial then draws the same span ids.
        with span(question), ThreadPoolExecutor() as pool:
            together.wait()
            list(pool.map(eb.step("ask")(lambda _: ask(client, question).id), range(2)))

    exp = run(task, data=MANY, concurrency=len(MANY))
    assert_calls(exp, 2)
    for (_, spans), name in zip(
        exp.spans.groupby("case", sort=False), (case["question"] for case in MANY), strict=True
    ):
        assert sorted(paths(spans)) == [name, *[f"{name} > ask"] * 2, *[f"{name} > ask > {MODEL}"] * 2]
        assert {reply.text for reply in spans.query("kind == 'model'")["output"]} == {f"The sum is {name}."}


def test_a_worker_that_is_handed_the_context_finds_the_trial(client, span):
    def work(given, question):
        context.attach(given)
        ask(eb.wrap(client), question)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()

        def task(question):
            with span("queued"):  # The empty context hides the trial, as a queue of the user's own would.
                job = pool.submit, work, context.get_current(), question
                contextvars.Context().run(*job).result()

        exp = run(task, data=MANY)
    assert_calls(exp, 1)
    assert len(exp.usage()) == 1


def test_instrumentors_that_do_not_nest(provider, client):
    """As LangChain's does, from callbacks: it makes no span current, and says what one was only at its end."""

    def task(question):
        for _ in range(2):
            outer = provider.get_tracer("callbacks").start_span("ChatOpenAI")
            ask(eb.wrap(client), question)
            outer.set_attributes(CHAT)
            outer.end()

    assert_calls(run(task), 2)


def test_equal_calls_side_by_side_are_two_calls(server, provider):
    server.respond = adding

    def task(question):
        calls = [provider.get_tracer("mine").start_span("chat", attributes=CHAT) for _ in range(2)]
        eb.chat(question, model=server.model(MODEL))
        for call in calls:
            call.end()

    assert_calls(run(task), 3)


@pytest.mark.parametrize("seen", ["in spans", "in the result", "only in the sum"])
def test_an_agents_total_counts_only_for_calls_that_have_no_span(server, span, seen):
    total = TOKENS | {"gen_ai.operation.name": "invoke_agent", "gen_ai.usage.input_tokens": 20}
    agent = adder(server)

    def task(question):
        with span("team", total), span("agent", total):
            for _ in range(2 * (seen == "in spans")):
                with span("chat", CHAT):
                    pass
            return agent.run_sync(question) if seen == "in the result" else "5"

    exp = run(task)
    assert exp.df["input_tokens"][0] == 20
    assert exp.usage()["spent"].sum() == pytest.approx(exp.df["cost"][0])


def test_a_tool_that_two_report_is_one_call(provider, span):
    def task():
        with span("execute_tool add", {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "add"}):
            attributes = {"openinference.span.kind": "TOOL", "tool.name": "add", "input.value": '{"a": 2}'}
            with provider.get_tracer("other").start_as_current_span("add", attributes=attributes):
                eb.agents.log_tool_call("add", {"a": 2}, 5)

    assert [(call["name"], call["result"]) for call in run(task).df["tool_calls"][0]] == [("add", 5)]


def test_a_failed_call_is_one_failed_span(server, provider, instrumented):
    agent = adder(server, provider)
    server.respond = lambda request: refusal(400, "too long")
    exp = eb.run(ONE, lambda question: agent.run(question))
    [call] = exp.spans.query("kind == 'model'").itertuples()
    assert "too long" in call.error
    assert exp.usage()["calls"].tolist() == [0]


def test_spending_counts_against_the_budget(client):
    exp = eb.run(MANY, lambda question: ask(client, question).id, budget=3.5 * COST)
    assert (exp.df["status"] == "ok").sum() == 3


def test_an_open_model_is_priced_by_its_server(span):
    def task(question):
        with span("embed", TOKENS | {"gen_ai.request.model": "text-embedding-3-small", "server.address": question}):
            pass

    costs = run(task, data=[{"question": "api.openai.com"}, {"question": "::1"}]).df["cost"]
    assert (costs[0], costs.isna()[1]) == (pytest.approx(10 * 0.02 / 1e6), True)


@pytest.mark.parametrize(("lifetime", "rate"), [("5m", 3.75), ("1h", 6)])
def test_anthropics_own_spans_count_and_price_cache_writes(server, provider, lifetime, rate):
    import anthropic

    model = "claude-sonnet-4-5"
    usage = {
        "input_tokens": 10,
        "output_tokens": 5,
        "cache_read_input_tokens": 100,
        "cache_creation_input_tokens": 1000,
        "cache_creation": {f"ephemeral_{lifetime}_input_tokens": 1000},
        "service_tier": "standard",
    }
    reply = {"id": "m", "type": "message", "role": "assistant", "model": model, "usage": usage}
    server.respond = lambda request: reply | {"content": [{"type": "text", "text": "5"}], "stop_reason": "end_turn"}
    client = anthropic.Anthropic(base_url=server.root, api_key="none", open_telemetry={"tracer_provider": provider})
    exp = run(lambda: client.messages.create(model=model, messages=[], max_tokens=9).content[0].text)
    [call] = exp.spans.query("kind == 'model'").itertuples()
    assert (call.input_tokens, call.cache_read_tokens, call.cache_write_tokens) == (1110, 100, 1000)
    assert call.cost == pytest.approx((10 * 3 + 100 * 0.3 + 1000 * rate + 5 * 15) / 1e6)


def test_a_scorers_spans_are_its_own(client, span):
    def judge(output):
        return bool(ask(client, "Is it right?"))

    def task(question):
        with span("answer"):
            eb.expect("5").to_pass(judge)

    exp = run(task, judge)
    assert paths(exp.spans) == ["answer"]
    assert exp.df["cost"].isna().all()
    assert exp.usage().set_index("role")["spent"].dropna().to_dict() == {"scorer": pytest.approx(2 * COST)}


def test_spans_outside_a_trial_or_after_it_change_nothing(provider, span):
    late = []

    def task():
        late.append((provider.get_tracer("mine").start_span("late", attributes=CHAT), contextvars.copy_context()))

    with span("around the run", CHAT):
        exp = run(task)
    [(unfinished, inside)] = late
    unfinished.end()
    inside.run(lambda: provider.get_tracer("mine").start_span("later", attributes=CHAT).end())
    for read in (exp, eb.last()):
        assert read.spans[["name", "error"]].to_numpy().tolist() == [
            ["late", "It had not finished when the trial ended."]
        ]


def test_a_call_that_outlasts_its_trial_is_paid_for(span):
    answered, done = threading.Event(), threading.Event()

    def task():
        with span("chat", CHAT):
            answered.wait(60)
        done.set()

    exp = eb.run(ONE, task, timeout=0.2)
    answered.set()
    assert done.wait(60)
    assert exp.spans["kind"].tolist() == ["step"]
    assert eb.last().usage()["spent"].sum() == pytest.approx((10 * 0.15 + 5 * 0.6) / 1e6)


def test_attributes_leak_no_keys(span, monkeypatch):
    monkeypatch.setenv("MY_API_KEY", "hunter2-in-use-1")
    request = {
        "url.full": "https://me:hunter2-pass@example.com/search?sig=hunter2",
        "http.request.header.x-custom": ["hunter2"],
        "db.password": "hunter2",
        "rows": 3,
    }
    settings = json.dumps({"client": {"api_key": "hunter2", "default_headers": {"x": "hunter2"}}})

    in_use, shaped, refused = "hunter2-in-use-1", "sk-hunter2" + "0" * 20, "Bearer hunter2-token was refused"

    def task():
        with span("GET", request), span("chain", {"input.value": settings, "output.value": shaped}):
            pass
        with span("tool", {"openinference.span.kind": "TOOL", "input.value": settings}):
            pass
        with span("chat", CHAT | {"llm.invocation_parameters": settings, "gen_ai.input.messages": in_use}):
            raise ValueError(refused)

    eb.run(ONE, task)
    spans = eb.last().spans
    assert (len(spans), spans["input"][0]["rows"]) == (4, 3)
    assert "hunter2" not in str(spans.to_dict())
    assert not any(b"hunter2" in file.read_bytes() for file in Path("store").rglob("*") if file.is_file())


@pytest.mark.parametrize(
    "messages",
    [
        '[{"role": "user", "par',
        "[1, null, [2]]",
        '[{"parts": [{"type": "tool_call"}, {"type": "blob"}, 3]}]',
        7,
        "\ud800",
    ],
)
def test_unreadable_messages_lose_no_usage(span, messages):
    def task():
        names = ["gen_ai.input.messages", "gen_ai.output.messages", "gen_ai.response.finish_reasons", "operation.cost"]
        with span("chat", CHAT | dict.fromkeys(names, messages)):
            pass

    assert_calls(run(task), 1)


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "opentelemetry.sdk.trace", None)
    with pytest.raises(eb.errors.UsageError, match='"otel" extra'):
        eb.span_processor()
