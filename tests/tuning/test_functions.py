"""`improve(tune=...)`."""

import json
import pickle
import random
import re
import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

import evalbench as eb
from evalbench.errors import SetupError, UsageError
from evalbench.tuning.functions.placeholders import with_placeholders
from evalbench.tuning.functions.traced import TracedPrompt
from evalbench.tuning.rewriter import UnusableRewrite
from tests.support.server import completion, tool_call

DATA = [{"question": f"The question q{n}.", "expected": f"a{n}"} for n in range(100)]


def number_in(request):
    return int(re.findall(r"[qk](\d+)", request.prompt)[-1])


def has_examples(request):
    return any(message["role"] == "assistant" for message in request.body["messages"])


def pipeline(question, search, answer):
    return answer(keyword=search(question=question)).strip()


def first_step_needs_examples(request):
    n = number_in(request)
    if request.prompt.startswith("Answer"):
        return f"a{n}" if request.prompt == f"Answer k{n}" else "No idea."
    return f"k{n}" if has_examples(request) or n % 3 == 0 else f"Perhaps q{n}?"


@pytest.fixture
def prompts(server):
    server.respond = first_step_needs_examples
    model = server.model(price=(1000, 1000))
    return {
        "search": eb.Prompt("Keyword for {{ question }}", model=model),
        "answer": eb.Prompt("Answer {{ keyword }}", model=model),
    }


def improve(task, tune, data=DATA, **options):
    return eb.improve(data, task, [eb.scorers.exact()], tune=tune, **{"progress": False} | options)


def test_a_step_gets_examples_from_its_own_calls_in_trials_that_passed(server, prompts):
    found = improve(pipeline, prompts)
    assert found.verdict == "better"
    assert found.values["answer"] is prompts["answer"]
    turns = [turn["content"] for turn in found.values["search"].template[:-1]]
    numbers = [int(reply[1:]) for reply in turns[1::2]]
    assert turns[::2] == [f"Keyword for The question q{n}." for n in numbers]
    assert {n % 3 for n in numbers} == {0}
    assert type(found.values["search"]) is eb.Prompt
    assert eb.run(DATA[:5], found.task, [eb.scorers.exact()]).df["exact"].all()
    exec(found.code, names := {})
    assert names["values"]["search"]._arguments == found.values["search"]._arguments
    assert "The change to search" in repr(found)
    assert "The change to answer" not in repr(found)
    assert re.search(r"search: examples .* \+\d+\.\d pts over original", repr(found))
    assert "+[assistant]" in found.final_check.compare().diff.replace("+ ", "+")


def test_a_rerun_is_free_and_the_budget_covers_every_step(server, prompts):
    first, calls = improve(pipeline, prompts, budget=3), len(server.seen)
    assert (first.verdict, first.spent) == ("better", pytest.approx(0.015 * calls))
    assert first.spent <= 3
    again = improve(pipeline, prompts, budget=3)
    assert (again.spent, again.looks, again.code, len(server.seen)) == (0, 1, first.code, calls)


def test_an_async_function_is_tuned_and_resumed_without_the_cache(server, prompts):
    async def awaiting(question, search, answer):
        return await answer.replace(temperature=0).run(keyword=await search.run(question=question))

    first, calls = improve(awaiting, prompts, cache=False), len(server.seen)
    again = improve(awaiting, prompts, cache=False, resume=True)
    assert (first.verdict, again.verdict, again.looks, len(server.seen)) == ("better", "better", 1, calls)


def test_the_last_step_is_told_the_form_when_the_first_already_had_the_answer(server, prompts):
    def respond(request):
        n = int(re.findall(r"\d+", request.prompt)[0])
        is_plain = request.prompt.startswith("Keyword") or "answer only" in request.prompt
        return f"a{n}" if is_plain else f"The answer is a{n}"

    server.respond = respond
    found = improve(pipeline, prompts)
    assert (found.verdict, found.df["variant"].tolist()) == ("better", ["original", "answer: instruction"])


def test_the_step_whose_replies_are_cut_off_gets_more_tokens(server, prompts):
    def respond(request):
        if request.prompt.startswith("Keyword") and request.body["max_tokens"] < 50:
            return completion("Well, q0", finish_reason="length")
        return first_step_needs_examples(request) if request.prompt.startswith("Answer") else f"k{number_in(request)}"

    server.respond = respond
    found = improve(pipeline, {name: prompt.replace(max_tokens=5) for name, prompt in prompts.items()})
    assert [prompt.params["max_tokens"] for prompt in found.values.values()] == [80, 5]


def test_only_the_string_that_the_failures_used_is_rewritten_and_no_held_out_case_is_read(server):
    def routed(question, odd, even):
        template = odd if int(re.findall(r"\d+", question)[0]) % 2 else even
        return eb.chat(template.format(question=question), model=server.model())

    def respond(request):
        if request.body["model"] == "big":
            return '<prompt>Reply as in {"code": "a1"}.</prompt>'
        n = number_in(request)
        return f"a{n}" if n % 2 or '{"code": "a1"}' in request.prompt else "A mistake"

    server.respond = respond
    found = improve(routed, {"odd": "Odd one: {question}", "even": "Even one: {question}"}, model=server.model("big"))
    assert found.df["variant"].tolist() == ["original", "even: rewrite"]
    assert found.values == {
        "odd": "Odd one: {question}",
        "even": 'Reply as in {{"code": "a1"}}.\n\nquestion: {question}',
    }
    [request] = (one.prompt for one in server.seen if one.body["model"] == "big")
    assert "A mistake" in request
    held_out = set(found.final_check.df["question"])
    assert held_out
    assert not any(question in request for question in held_out)


@pytest.mark.slow
def test_a_pydantic_ai_agents_instructions_and_a_tools_description_are_tuned(server, capsys):
    from pydantic_ai import Agent, Tool
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    def respond(request):
        body = request.body
        if body["model"] == "big":
            is_tool = "the part 'description'" in request.prompt
            return "<prompt>Finds any answer.</prompt>" if is_tool else "<prompt>Give the bare result.</prompt>"
        n = int(re.findall(r"q(\d+)", json.dumps(body["messages"]))[0])
        if body["messages"][-1]["role"] == "tool":
            return f"a{n}" if "bare" in body["messages"][0]["content"] or n % 2 else f"It is a{n}"
        if "any answer" in body["tools"][0]["function"]["description"] or n % 3 == 0:
            return completion(None, finish_reason="tool_calls", tool_calls=[tool_call("look_up", {"n": n})])
        return "No idea."

    def look_up(n: int) -> str:
        return f"a{n}"

    async def agent(question, instructions, description):
        tools = [Tool(look_up, description=description)]
        return await Agent(model, instructions=instructions, tools=tools).run(question)

    def named(request):
        reply = respond(request)
        return (completion(reply) if isinstance(reply, str) else reply) | {"model": request.body["model"]}

    server.respond = named
    model = OpenAIChatModel("small", provider=OpenAIProvider(base_url=server.url, api_key="none"))
    found = improve(agent, {"instructions": "Help.", "description": "A tool."}, model=server.model("big"))
    assert found.values == {"instructions": "Give the bare result.", "description": "Finds any answer."}
    assert any('Tool look_up {"n":' in one.prompt for one in server.seen if one.body["model"] == "big")
    assert capsys.readouterr().err.count("The task calls tools. This search will run it up to 200 times") == 1


def test_a_prompt_with_tools_is_warned_of_before_any_call(server, capsys):
    def look_up(word: str) -> str:
        """Finds a word."""

    warnings = []
    server.respond = lambda request: warnings.append(capsys.readouterr().err) or "no"
    eb.improve(
        DATA, eb.Prompt("{{ question }}", model=server.model(), tools=[look_up]), eb.scorers.exact, concurrency=1
    )
    assert "The task has tools. This search will run it up to 200 times" in warnings[0]


def test_a_part_that_cannot_be_tuned_is_named(prompts, capsys):
    found = improve(
        lambda question, search, note: eb.chat(question, model=search.model),
        {"search": prompts["search"], "note": "Hi"},
    )
    assert "Only a model can rewrite a string, so 'note' will stay the same" in capsys.readouterr().err
    assert "The function never called 'search'" in repr(found)


def test_a_task_whose_calls_are_not_seen_is_warned_of(server, capsys):
    server.respond = lambda request: "<prompt>Other</prompt>"
    improve(lambda question, text: text, {"text": "First"}, model=server.model("big"))
    assert "records no model call, so no cache or budget covers it" in capsys.readouterr().err


@pytest.mark.slow
def test_a_model_that_answers_at_random_gets_no_verdict(server, prompts):
    verdicts = []
    for seed in range(5):
        server.respond = lambda request, seed=seed: random.Random(f"{seed}{request.body}").choice(["yes", "no"])
        data = [{"question": f"{seed} {n}", "expected": ("yes", "no")[n % 2]} for n in range(60)]
        found = improve(pipeline, prompts, data, max_trials=60)
        verdicts.append((found.verdict, found.final_check is not None))
        assert found.values == prompts
    assert ("unclear", True) in verdicts


@pytest.mark.parametrize(
    ("task", "tune", "message"),
    [
        (pipeline, None, "Say which of the function's keyword arguments"),
        (pipeline, {"serach": "Find it."}, "cannot call pipeline so.*serach"),
        (pipeline, {"search": 3}, "strings and Prompts, and 'search' is 3"),
        (pipeline, {"search": "a", "answer": "b"}, "Only a model can rewrite a string"),
        (eb.Prompt("{{ question }}", model="local"), {"system": "Hi"}, "leave out tune="),
        (lambda text: text, {"text": eb.Prompt("Hi", model="openai/gpt-6-luna")}, "needs a key"),
        ("{{ question }}", None, "starts from a function or a Prompt"),
    ],
)
def test_what_cannot_work_is_refused_before_any_call(task, tune, message):
    with pytest.raises((UsageError, SetupError), match=message):
        improve(task, tune)
    assert eb.history().empty


def test_a_traced_prompt_can_go_to_a_cluster(prompts):
    copy = pickle.loads(pickle.dumps(TracedPrompt.of(prompts["search"], "search")))
    spans = eb.run(DATA[:1], lambda question: copy(question=question)).spans
    assert spans["name"][0] == "prompt search"


@pytest.mark.parametrize(
    ("original", "new", "kept"),
    [
        ("Say {q}", 'Say {q} as {"a": {"b": 1}}', 'Say {q} as {{"a": {{"b": 1}}}}'),
        ("Say {q}", 'Say {q} as {{"a": 1}}', 'Say {q} as {{"a": 1}}'),
        ('Say {q} as {"a": 1}', 'Write {q} as {"b": 2}', 'Write {q} as {"b": 2}'),
        ("Say {{q}}", "Write {{ q }} as {x}", "Write {{q}} as {x}"),
        ("Say %(q)s", "Be 100% sure of %(q)s", "Be 100%% sure of %(q)s"),
        ("Say $q", "It costs $5.", "It costs $$5.\n\nq: $q"),
        ("Be brief.", 'Reply as {"a": 1}, for $5 or 50%.', 'Reply as {"a": 1}, for $5 or 50%.'),
        ("Say {q}", "Say {q} and {context}", None),
        ("Be brief.", "Answer {question}", None),
        ("Add {} to {}", "Add up {}", None),
        ("{% for d in docs %}{{ d }}{% endfor %}", "Read {{ d }}", None),
        (
            "{% if a %}{{ a }}{% endif %} {{ q }}",
            "{{ q }} {% if a %}{{ a }}{% endif %}",
            "{{ q }} {% if a %}{{ a }}{% endif %}",
        ),
    ],
)
def test_placeholders_survive_a_rewrite(original, new, kept):
    if kept is None:
        with pytest.raises(UnusableRewrite):
            with_placeholders(new, original)
    else:
        assert with_placeholders(new, original) == kept


@given(st.lists(st.sampled_from([*'{}%$" :s', "{q}", "$q", "%(q)s", "{{", "}}"])).map("".join))
def test_a_rewrite_that_is_used_can_be_filled_in_as_the_original_was(new):
    fills = {
        "{q}": lambda text: text.format(q="¶"),
        "%(q)s": lambda text: text % {"q": "¶"},
        "$q": lambda text: string.Template(text).substitute(q="¶"),
    }
    for original, fill in fills.items():
        try:
            kept = with_placeholders(new, original)
        except UnusableRewrite:
            continue
        assert "¶" in fill(kept)
