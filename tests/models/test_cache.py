import asyncio

import pytest

import evalbench as eb
from tests.support.cases import echo, questions
from tests.support.server import completion, refusal


@pytest.fixture
def prompt(server):
    """Every reply is different, so a replayed one can be told."""
    server.respond = lambda request: f"reply {len(server.seen)}"
    return eb.Prompt("{{ question }}", model=server.model(price=(1e5, 0)))


def test_repeats_are_distinct_calls_and_then_free(server, prompt):
    first, second = (eb.run(questions(1), prompt, repeats=3) for _ in range(2))
    assert len(server.seen) == first.df["output"].nunique() == 3
    assert second.df["output"].equals(first.df["output"])
    assert second.df["cached"].all()
    assert second.usage()[["cost", "spent"]].values.tolist() == [[3, 0]]


def test_identical_cases_and_identical_calls_stay_independent(server, prompt):
    data = [{"question": "same", "topic": topic} for topic in "aab"]
    for _ in range(2):
        outputs = eb.run(data, lambda question: [prompt(question=question) for _ in range(2)]).df["output"]
        assert len(set(outputs.sum())) == len(server.seen) == 6


def test_a_scorer_does_not_replay_the_tasks_reply(server, prompt):
    exp = eb.run(questions(1), prompt, {"consistent": lambda question, output: prompt(question=question) == output})
    assert not exp.df["consistent"][0]
    assert exp.usage()[["role", "name", "calls", "cost"]].values.tolist() == [
        ["task", "prompt", 1, 1],
        ["scorer", "consistent", 1, 1],
    ]
    assert exp.df["cost"][0] == 1


def test_variants_that_send_the_same_request_pay_once(server, prompt):
    exp = eb.run(questions(5), {"a": prompt, "b": prompt})
    assert len(server.seen) == exp.usage()["spent"].sum() == 5


def test_an_edit_pays_only_for_what_changed(server, prompt):
    eb.run(questions(5), prompt)
    eb.run([*questions(6)[::-1]], {"renamed": prompt})
    assert len(server.seen) == 6
    for changed in (
        prompt.replace(temperature=0),
        prompt.replace(system="s"),
        prompt.replace(model=server.model("other")),
    ):
        assert not eb.run(questions(1), changed).df["cached"][0]
    assert not eb.run(questions(1), prompt.replace(model=server.model(headers={"X-Route": "b"}))).df["cached"][0]
    assert eb.run(questions(1), prompt.replace(model=server.model(api_key="rotated"))).df["cached"][0]


def test_a_rerun_pays_only_for_the_call_that_failed(server, prompt, capsys):
    server.respond = lambda request: refusal(400) if request.prompt == "q2" else "fine"
    eb.run(questions(5), prompt)
    server.respond = lambda request: "fine"
    exp = eb.run(questions(5), prompt)
    assert len(server.seen) == 6
    assert "1 new model call, 4 from the cache" in capsys.readouterr().err
    assert "5 model calls: 1 new, 4 from the cache" in repr(exp)


def test_rerunning_does_not_launder_the_models_own_failures(server, prompt):
    server.respond = lambda request: completion(None, refusal="no") if len(server.seen) == 1 else "fine"
    assert [eb.run(questions(1), prompt).df["status"][0] for _ in range(2)] == ["failed", "failed"]


def test_the_cache_can_be_bypassed_and_cleared(server, prompt):
    eb.run(questions(2), prompt)
    eb.run(questions(2), prompt, cache=False)
    assert eb.clear_cache() == 2
    eb.run(questions(2), prompt)
    assert len(server.seen) == 6


def test_calls_outside_a_run_are_fresh_samples(prompt):
    assert prompt(question="q") != prompt(question="q")


def test_a_cache_hit_has_the_first_calls_latency_and_parallel_ones_overlap(server):
    async def slow(request):
        await asyncio.sleep(0.3)
        return "done"

    async def fan_out(question):
        await asyncio.gather(*(eb.achat(f"{question}{n}", model=server.model()) for n in range(8)))
        await eb.achat("sum up", model=server.model())

    server.respond = slow
    first, second = (eb.run(questions(1), fan_out) for _ in range(2))
    assert second.df["cached"][0]
    calls = second.spans["seconds"]
    assert calls.tolist() == pytest.approx(first.spans["seconds"].tolist(), abs=1e-3)
    assert calls[:8].max() + calls[8] <= second.df["latency"][0] < calls.sum()


def test_a_task_without_model_calls_has_no_known_cost():
    assert eb.run(questions(1), echo).usage()[["cost", "spent"]].isna().all(axis=None)


@pytest.mark.parametrize("role", ["task", "scorer"])
def test_different_cases_that_send_one_request_each_keep_a_sample_of_their_own(server, prompt, role):
    def ask(question):
        return str(eb.chat("the same", model=prompt.model))

    def samples(data, **options):
        df = eb.run(data, *([ask] if role == "task" else [echo, {"asked": ask}]), **options).df
        return dict(zip(df["question"], df["output" if role == "task" else "asked"], strict=True))

    first = samples(questions(100))
    assert len(set(first.values())) == 100
    assert samples(questions(100)[::-1]) == first
    assert samples(questions(100)[40:50]).items() <= first.items()
    assert set(samples([row | {"topic": "a"} for row in questions(100)]).values()) == set(first.values())
    assert len(server.seen) == 100
    assert len(set(samples([row | {"topic": "a"} for row in questions(110)]).values())) == len(server.seen) == 110


@pytest.mark.parametrize("header", ["x-portkey-provider", "accept-language", "x-portkey-virtual-key", "x-trace-mode"])
def test_headers_that_can_change_the_reply_each_get_their_own(server, prompt, header):
    variants = {to: prompt.replace(model=server.model(headers={header: to})) for to in "ab"}
    variants["c"] = prompt.replace(extra_headers={header: "c"})
    assert eb.run(questions(1), variants).df["output"].nunique() == 3
    assert sorted(request.headers[header] for request in server.seen) == ["a", "b", "c"]
