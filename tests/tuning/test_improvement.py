import asyncio
import json
import random
import re
import subprocess
import sys
from _thread import interrupt_main
from collections import Counter

import pytest
from PIL import Image
from pydantic import BaseModel

import evalbench as eb
from evalbench._util.reportable import ReportOptions
from evalbench.errors import ResumeError, SetupError, Unavailable, UsageError
from tests.support.cases import SMALL_MODEL, wait_until
from tests.support.server import completion, refusal, tool_call

DATA = [{"question": f"q{n}.", "expected": f"a{n}."} for n in range(60)]


def number_in(request):
    return int(re.findall(r"q(\d+)\.", json.dumps(request.body["messages"]))[-1])


def has_examples(request):
    return len(re.findall(r"q\d+\.", json.dumps(request.body))) > 1


def needs_examples(request):
    return f"a{number_in(request)}." if has_examples(request) else "Hard to say."


def is_rewriter(request):
    return request.body["model"] == "big"


@pytest.fixture
def improve(server):
    server.respond = needs_examples

    def improve(data=DATA, template="{{ question }}", scorers=(eb.scorers.exact,), prompt=(), **options):
        prompt = eb.Prompt(template, model=server.model(price=(1000, 1000)), **dict(prompt))
        return eb.improve(data, prompt, scorers, **{"max_trials": 50, "progress": False} | options)

    return improve


def sent(server):
    return Counter(json.dumps(request.body) for request in server.seen)


def test_it_finds_examples_and_gives_the_verdict_the_change_and_code_that_runs(improve, server):
    found = improve(metadata={"ticket": 7})
    assert found.experiment.metadata == found.final_check.metadata == {"ticket": 7}
    assert found.verdict == "better"
    assert found.prompt is found.candidate
    assert found.final_check.summary()["mean"].tolist() == [0, 1]
    assert found.trials == len(server.seen) <= 50
    assert found.spent == round(0.015 * found.trials, 3)
    assert "no failure in the 6 training cases" in repr(found)
    assert "raise max_trials" in repr(found)
    assert found.df[["variant", "score", "outcome"]].values.tolist()[-1] == ["examples", 1, "took the lead"]
    exec(found.code, names := {})
    assert names["prompt"]._arguments == found.prompt._arguments
    for shown in (repr(found), found._repr_html_()):
        assert "better: exact goes from 0.0% to 100.0%" in shown
        assert re.search(r"The change: \d examples with the expected answers", shown)
        assert "+ [assistant]" in shown
        assert "$0.015" in shown


def test_held_out_cases_run_once_at_the_end_and_reach_no_candidate_or_rewriter(improve, server):
    rewrites = iter(range(100))
    server.respond = lambda request: (
        f"<prompt>Try {next(rewrites)}: {{{{ question }}}}</prompt>"
        if is_rewriter(request)
        else needs_examples(request) * (number_in(request) % 4 > 0)
    )
    twins = [{"question": f"  Q{n}.".replace("Q", " q"), "expected": f"a{n}."} for n in range(60)]
    data = [row | {"row": at} for at, row in enumerate(DATA + twins)]
    found = improve(data, model=server.model("big"), id="row", max_trials=100)
    held_out = {int(text.strip(" q.")) for text in found.final_check.df["question"]}
    search, check = server.seen[: -2 * len(held_out)], server.seen[-2 * len(held_out) :]
    assert any(map(is_rewriter, search))
    assert held_out.isdisjoint(int(n) for one in search for n in re.findall(r"\b[qa](\d+)\.", str(one.body)))
    assert Counter(map(number_in, check)) == dict.fromkeys(held_out, 2)
    assert held_out.isdisjoint(map(int, re.findall(r"\b[qa](\d+)\.", found.candidate.source)))
    assert not any(f"a{number_in(one)}." in str(one.body) for one in server.seen if not is_rewriter(one))


def test_no_prompt_is_scored_on_a_case_that_it_has_as_an_example(improve, server):
    data = [{"question": f"The question q{n}.", "expected": f"a{n}."} for n in range(24)]
    server.respond = lambda request: needs_examples(request) * (number_in(request) % 3 > 0)
    given = " ".join(f"The question q{n}. a{n}." for n in (0, 1, 2, 3))
    found = improve(data, prompt={"system": given}, max_trials=200)
    assert len(found.df) > 3
    assert not any(f"a{number_in(one)}." in str(one.body) for one in server.seen)


def test_improving_the_result_again_does_not_score_it_on_its_examples(improve, server):
    server.respond = lambda request: needs_examples(request) * (number_in(request) % 3 > 0)
    first = improve(DATA[:30], max_trials=120)
    assert len(improve(DATA[:30], first.candidate.template, max_trials=120).df) > 1
    assert not any(f"a{number_in(one)}." in str(one.body) for one in server.seen)


def test_when_nothing_beats_the_original_the_held_out_cases_are_not_run(improve, server):
    server.respond = lambda request: ""
    found = improve(max_trials=100)
    assert (found.verdict, found.candidate, found.final_check) == ("unclear", None, None)
    assert found.prompt.template == "{{ question }}"
    assert found.df["cases"][1:].max() < 8
    unfolded = found._repr_html_().partition("<details")[0]
    assert all(text in unfolded for text in ("<strong>No better prompt was found.</strong>", "<table", ".prompt is"))
    assert "the output is empty" not in unfolded
    assert ".prompt" not in found._report_html(ReportOptions(["prompt"]))
    assert "the output is empty" in repr(found)
    assert set(eb.history()["name"]) == {"improve"}


@pytest.mark.slow
def test_a_model_that_answers_at_random_wins_searches_but_no_verdicts(improve, server):
    found = []
    for seed in range(12):
        server.respond = lambda request, seed=seed: random.Random(f"{seed}{request.body}").choice(["yes", "no"])
        found.append(improve([{"question": f"{seed} {n}", "expected": ("yes", "no")[n % 2]} for n in range(60)]))
    checked = [one for one in found if one.final_check is not None]
    assert len(checked) >= 4
    assert {one.verdict for one in found} == {"unclear"}
    assert all(one.prompt.template == "{{ question }}" and "is the original" in repr(one) for one in checked)


def test_a_second_look_is_corrected_for_and_a_rerun_is_free_and_no_look(improve, server):
    first, calls = improve(max_trials=24), len(server.seen)
    again = improve(max_trials=24)
    assert (first.verdict, again.verdict, again.looks, again.spent) == ("better", "better", 1, 0)
    assert len(server.seen) == calls
    second = improve(template="Now {{ question }}", max_trials=24, name="another")
    assert second.final_check.compare().df["p_value"].tolist() == pytest.approx([1 / 32])
    assert (second.verdict, second.looks) == ("unclear", 2)
    assert "needs p under 0.025" in repr(second)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": DATA[:8]}, "too few cases to show any gain"),
        ({"data": DATA[:4] * 30}, "too few cases"),
        (
            {"data": [row | {"doc": n % 5} for n, row in enumerate(DATA)], "cluster_by": "doc"},
            r"\d+ cases with \d values? of 'doc'",
        ),
        ({"scorers": [eb.metrics.percentile("output_tokens", 95)]}, "72 held-out cases, which takes max_trials=360"),
        ({"scorers": [eb.metrics.percentile("output_tokens", 0.95)], "max_trials": 360}, "the final check 72 cases"),
        ({"max_trials": 40, "repeats": 2}, "It takes 48"),
        ({"holdout": 1}, "holdout is a share"),
        ({"scorers": []}, "needs a scorer"),
        ({"template": "Hello"}, "reads no column"),
        ({"template": "{{ expected }}"}, "only scorers may see"),
        ({"model": "openai/gpt-6-luna"}, "needs a key"),
        ({"model": eb.Model("m", base_url="http://127.0.0.1:9"), "budget": 1}, "No price is known"),
    ],
)
def test_what_cannot_work_is_refused_before_any_call(improve, server, options, message):
    with pytest.raises((UsageError, SetupError), match=message):
        improve(**options)
    assert server.seen == []


def test_a_cut_off_reply_gets_more_tokens_and_a_wordy_one_an_instruction(improve, server):
    def respond(request):
        if request.body["max_tokens"] < 20:
            return completion("Let me", finish_reason="length")
        answer = ("red", "blue")[number_in(request) % 2]
        is_told = "one of these, and nothing else: blue, red" in request.prompt
        return answer if is_told or number_in(request) % 3 == 0 else f"I would say {answer} here."

    server.respond = respond
    data = [row | {"expected": ("red", "blue")[n % 2]} for n, row in enumerate(DATA)]
    found = improve(data, prompt={"max_tokens": 5}, max_trials=100)
    assert found.df.query("outcome == 'took the lead'")["variant"].tolist() == ["more tokens", "instruction"]
    assert (found.verdict, found.prompt.params) == ("better", {"max_tokens": 20})


def test_the_rewriter_reads_failures_and_reasons_and_its_bad_replies_are_not_run(improve, server):
    replies = iter(["<prompt>{{ question }} is {{ expected }}</prompt>", "", "<prompt>Use the {% code %}.</prompt>"])
    server.respond = lambda request: (
        next(replies) if is_rewriter(request) else f"a{number_in(request)}." * ("{% code %}" in request.prompt)
    )
    scorer = {"right": lambda output, expected: eb.Score(output == expected, "it lacks the code")}
    found = improve(scorers=scorer, model=server.model("big"), max_trials=70)
    assert "it lacks the code" in next(filter(is_rewriter, server.seen)).prompt
    assert found.prompt.render(question="x")[-1]["content"] == "Use the {% code %}.\n\nquestion: x"
    assert "1 rewrite could not be used: the text was empty." in repr(found)
    assert "1 rewrite could not be used: the text used the variable 'expected'" in repr(found)


def test_the_budget_covers_judges_and_rewrites_and_leaves_enough_for_the_final_check(improve, server):
    def judge(output, expected):
        return eb.chat(output, model=server.model("judge", price=(1000, 1000))) == expected

    rewrites = iter(range(100))
    replies = {
        "big": lambda request: f"<prompt>Try {next(rewrites)}: {{{{ question }}}}</prompt>",
        "judge": lambda request: request.prompt,
        "test-model": lambda request: needs_examples(request) if number_in(request) % 9 else "no",
    }
    server.respond = lambda request: replies[request.body["model"]](request)
    options = {"scorers": [judge], "model": server.model("big", price=(100, 100)), "max_trials": 1000, "budget": 2}
    found, calls = improve(**options), Counter(request.body["model"] for request in server.seen)
    assert calls["big"]
    assert 1.5 < found.spent == pytest.approx(0.0015 * calls["big"] + 0.015 * (calls.total() - calls["big"]))
    assert found.spent <= 2
    assert found.verdict == "better"
    assert (improve(**options).spent, len(server.seen)) == (0, calls.total())


@pytest.mark.parametrize("budget", [0, 0.05])
def test_a_budget_that_is_too_small_says_so(improve, server, budget):
    found = improve(budget=budget)
    assert found.spent <= budget
    assert (found.verdict, found.final_check) == ("unclear", None)
    assert repr(found).startswith("The budget was too small to test a candidate")
    assert "No candidate beat" not in repr(found)
    assert found.trials == len(server.seen)
    assert ("a budget of about $0.75 would cover" in repr(found)) == (budget > 0)


@pytest.mark.parametrize("at", [9, 45])
def test_an_interrupt_and_a_resume_pay_for_nothing_twice_without_the_cache(improve, server, at, capsys):
    def respond(request):
        if len(server.seen) == at:
            interrupt_main()
            return asyncio.sleep(0.5, needs_examples(request))
        return "<prompt>Please: {{ question }}</prompt>" if is_rewriter(request) else needs_examples(request)

    server.respond, options = respond, {"model": server.model("big"), "cache": False, "max_trials": 60}
    with pytest.raises(KeyboardInterrupt):
        improve(**options)
    assert "call improve again with resume=True" in capsys.readouterr().err
    found = improve(**options, resume=True)
    assert (found.verdict, found.looks, len(eb.history())) == ("better", 1, 2)
    assert max(sent(server).values()) == 1
    assert sum(not is_rewriter(request) for request in server.seen) == found.trials <= 60
    with pytest.raises(ResumeError, match="has changed"):
        improve(template="Other {{ question }}", resume=True)


@pytest.mark.slow
def test_after_a_kill_in_the_final_check_a_plain_rerun_pays_only_for_the_rest(improve, server):
    server.respond = lambda request: asyncio.sleep(600 * (len(server.seen) == 40), needs_examples(request))
    prompt = f"eb.Prompt('{{{{ question }}}}', model=eb.Model('test-model', base_url={server.url!r}))"
    code = f"import evalbench as eb; eb.improve({DATA}, {prompt}, eb.scorers.exact, max_trials=50, concurrency=1)"
    with subprocess.Popen([sys.executable, "-c", code]) as process:
        try:
            wait_until(lambda: len(server.seen) == 40)
        finally:
            process.kill()
    found = improve()
    assert (found.verdict, found.looks, len(server.seen)) == ("better", 1, found.trials + 1)


def test_an_outage_or_a_broken_scorer_is_not_taken_for_a_weak_prompt(improve, server):
    with pytest.raises(UsageError, match="No training case got a score.*ZeroDivisionError"):
        improve(scorers=[lambda output: 1 / 0], max_trials=200)
    assert len(server.seen) == 6
    with pytest.raises(UsageError, match="must give a pass, a fail or a number"):
        improve(scorers=[lambda output: "polite"])
    server.respond = lambda request: refusal(429) if has_examples(request) else "no"
    with pytest.raises(Unavailable, match="(?s)not answering.*is saved"):
        improve(name="outage")
    server.respond = needs_examples
    assert improve(name="outage", resume=True).verdict == "better"


def test_a_candidate_that_the_provider_refuses_is_dropped(improve, server):
    def respond(request):
        if request.body["max_tokens"] > 5:
            return refusal(400, "max_tokens is too large")
        return needs_examples(request) if has_examples(request) else completion("", finish_reason="length")

    server.respond = respond
    found = improve(prompt={"max_tokens": 5}, max_trials=150)
    assert "too large" in found.df.set_index("variant")["outcome"]["more tokens"]
    assert found.verdict == "better"


def test_a_scorer_that_keeps_state_scores_each_trial_once_and_lower_can_be_better(improve):
    outputs = []

    @eb.scorer(higher_is_better=False)
    def mistakes(output, expected):
        outputs.append(output)
        return 0 if output == expected else 3

    found = improve(scorers=[mistakes], repeats=2, max_trials=100)
    assert found.verdict == "better"
    assert len(outputs) == found.trials <= 100


class Answer(BaseModel):
    answer: str


def look_up(word: str) -> str:
    """Finds a word."""
    return word


def with_tools(request):
    if request.body["messages"][-1]["role"] != "tool":
        return completion(None, tool_calls=[tool_call("look_up", {"word": "x"})])
    return needs_examples(request)


def as_json(request):
    assert all(
        Answer.model_validate_json(one["content"])
        for one in request.body["messages"][:-1]
        if one["role"] == "assistant"
    )
    return json.dumps({"answer": needs_examples(request)})


HISTORY = [row | {"history": [{"role": "user", "content": row["question"]}]} for row in DATA]
SHAPES = {
    "system": {"prompt": {"system": "Be brief."}},
    "long instruction": {"template": "Read with care. " * 30 + "{{ question }}"},
    "messages": {"template": [{"role": "system", "content": "Hi"}, {"role": "user", "content": "{{ question }}"}]},
    "input in the system message": {"template": "Answer it.", "prompt": {"system": "{{ question }}"}},
    "conversation": {"data": HISTORY, "template": "{{ history }}"},
    "conversation in a list": {"data": HISTORY, "template": ["{{ history }}", {"role": "user", "content": "Well?"}]},
    "schema": {"prompt": {"schema": Answer}, "scorers": [eb.scorers.exact(field="answer")], "respond": as_json},
    "tools": {"prompt": {"tools": [look_up]}, "respond": with_tools},
    "accepted answers": {"data": [row | {"expected": [row["expected"], "other"]} for row in DATA]},
    "template code in the data": {
        "data": [row | {"question": "{{ 1/0 }}{% x {#" + row["question"] + "{"} for row in DATA]
    },
}


@pytest.mark.parametrize("shape", SHAPES)
def test_each_kind_of_prompt_and_data_gets_examples(improve, server, shape):
    def asked_last(request):
        """In the system message, the case comes before its examples."""
        numbers = re.findall(r"q(\d+)\.", json.dumps(request.body))
        return (
            next(f"a{n}." for n in numbers if f"a{n}." not in str(request.body)) if len(numbers) > 1 else "Hard to say."
        )

    options = dict(SHAPES[shape])
    server.respond = options.pop("respond", asked_last)
    found = improve(**options, max_trials=40)
    assert found.verdict == "better"
    assert "other" not in found.prompt.source
    exec(found.code, names := {"Answer": Answer, "look_up": look_up})
    assert names["prompt"]._arguments == found.prompt._arguments
    if shape == "template code in the data":
        assert all(
            re.fullmatch(r"\{\{ 1/0 \}\}\{% x \{#q\d+\.\{", one["content"])
            for one in found.prompt.render(question="")[:-1:2]
        )


def test_with_no_expected_answers_the_examples_are_replies_that_scored_well(improve, server):
    server.respond = lambda request: "kind" if has_examples(request) or number_in(request) % 3 == 0 else "rude"
    data = [{"question": row["question"]} for row in DATA]
    found = improve(data, scorers=[lambda output: output == "kind"], max_trials=100)
    assert found.verdict == "better"
    assert {turn["content"] for turn in found.prompt.template if turn["role"] == "assistant"} == {"kind"}


def test_cases_with_images_get_instructions_and_no_examples(improve, server):
    data = [{"image": Image.new("RGB", (1, 1), (n, 0, 0)), "expected": "7"} for n in range(30)]
    server.respond = lambda request: "7" if "number only" in str(request.body) else "I count 7 of them."
    assert improve(data, "How many? {{ image }}").verdict == "better"
    server.respond = lambda request: "8"
    assert "Cases with media" in repr(improve(data, "Count: {{ image }}"))


def test_the_display_names_damage_to_another_score_and_keeps_users_text_as_text(improve):
    data = [row | {"question": "<script>\x1b[2J" + row["question"]} for row in DATA]
    found = improve(data, scorers={"exact": eb.scorers.exact(), "long": lambda output: len(output) > 5})
    assert "The candidate is worse on long" in repr(found)
    assert "<strong>The candidate is worse on long" in found._repr_html_()
    assert "\x1b" not in repr(found)
    assert "<script>" not in found._repr_html_()


@pytest.mark.slow
def test_it_improves_a_bare_prompt_for_a_real_model():
    data = [{"sign": n, "expected": n} for n in range(10)] + [{"sign": c, "expected": c} for c in "abcdefghijklmnop"]
    prompt = eb.Prompt("Say {{ sign }}", model=SMALL_MODEL, max_tokens=2)
    found = eb.improve(data, prompt, eb.scorers.exact, max_trials=42)
    assert found.verdict == "better", found


def test_taking_the_best_replies_as_examples_does_not_hand_the_rival_only_its_failures(improve, server):
    server.respond = lambda request: "kind" if number_in(request) % 6 == 0 else "rude"
    data = [{"question": f"q{n}."} for n in range(200)]
    found = improve(data, scorers={"kind": lambda output: output == "kind"}, max_trials=200)
    original, examples = found.df.itertuples()
    assert 0 < original.score * original.cases <= 4  # Few enough for all to be examples.
    assert examples.rival_score > 0


@eb.metric
def share_right(output, expected):
    return sum(one == other for one, other in zip(output, expected, strict=True)) / len(output)


@pytest.mark.parametrize("metric", [eb.metrics.f1(), share_right], ids=["f1", "own"])
def test_a_metric_can_be_the_score_to_improve(improve, server, metric):
    server.respond = lambda request: "xyz"[number_in(request) % 3] if has_examples(request) else "x"
    found = improve([row | {"expected": "xyz"[n % 3]} for n, row in enumerate(DATA)], scorers=[metric], max_trials=80)
    assert found.verdict == "better"
    assert "to 1.000 on" in repr(found)


def crashes_on_junk(output, expected):
    if output == "junk":
        raise ValueError("boom")
    return output == expected


def wrong(output, expected):
    return not crashes_on_junk(output, expected)


@pytest.mark.parametrize("scorer", [crashes_on_junk, eb.scorer(higher_is_better=False)(wrong)], ids=["higher", "lower"])
def test_replies_that_crash_the_scorer_do_not_win_the_race(improve, server, scorer):
    def respond(request):
        n = number_in(request)
        return (f"a{n}." if n % 4 == 1 else "junk") if has_examples(request) else f"a{n}." if n % 3 else "no"

    server.respond = respond
    found = improve(scorers=[scorer], max_trials=80)
    assert found.candidate is None
    assert 0 < found.df["score"][1] < 1
    assert re.search(r"In the search, \w+ could not score \d+ trials. ValueError: boom", repr(found))


def test_a_candidate_must_also_hold_on_the_cases_where_its_rival_has_no_score(improve, server):
    def respond(request):
        n = number_in(request)
        if has_examples(request):
            return f"a{n}." if n % 3 == 0 else "no"
        return "junk" if n % 3 else "no"

    server.respond = respond
    found = improve(scorers=[crashes_on_junk], max_trials=100)
    assert found.candidate is None
    assert 0 < found.df["score"][1] < found.df["rival_score"][1]


def test_the_final_check_shows_a_scorers_errors_and_counts_them_against_the_candidate(improve, server):
    held_out = [int(text[1:-1]) for text in improve(max_trials=80).final_check.df["question"].unique()]
    server.respond = lambda request: (
        "junk" if number_in(request) == held_out[has_examples(request)] else needs_examples(request)
    )
    found, cases = improve(scorers=[crashes_on_junk], max_trials=80, cache=False), len(held_out)
    assert f"better: crashes_on_junk goes from {1 / cases:.1%} at best to {1 - 1 / cases:.1%} at worst" in repr(found)
    assert f"on {cases} held-out cases" in repr(found)
    assert "In the final check, crashes_on_junk could not score 2 trials. ValueError: boom" in repr(found)


def test_an_outage_in_the_final_check_shows_the_error_and_the_way_on(improve, server):
    server.respond = lambda request: refusal(429) if len(server.seen) > 30 else needs_examples(request)
    assert re.search(r"In the final check, \d+ errors were due to an outage; resume=True.*429", repr(improve()))
    server.respond = needs_examples
    assert improve(resume=True).verdict == "better"


@pytest.mark.parametrize(("needed", "limits"), [(100, [40, 160]), (10**9, [40, 160, 640])])
def test_the_token_limit_goes_up_while_replies_are_still_cut_off(improve, server, needed, limits):
    server.respond = lambda request: (
        f"a{number_in(request)}." if request.body["max_tokens"] > needed else completion("So", finish_reason="length")
    )
    found = improve(prompt={"max_tokens": 10}, max_trials=80)
    assert [int(limit) for limit in re.findall(r"max_tokens=(\d+)", " ".join(found.df["change"]))] == limits
    assert found.prompt.params["max_tokens"] == (160 if needed == 100 else 10)


def test_a_refusal_to_rewrite_is_not_run_and_the_verdict_counts_its_clusters(improve, server):
    server.respond = lambda request: "I cannot help with that." if is_rewriter(request) else needs_examples(request)
    found = improve([row | {"doc": n // 2} for n, row in enumerate(DATA)], model=server.model("big"), cluster_by="doc")
    assert "3 rewrites could not be used: the model refused." in repr(found)
    assert not any("I cannot" in str(one.body) for one in server.seen)
    assert f"held-out cases in {found.final_check.df['doc'].nunique()} clusters" in repr(found)


def test_further_examples_join_the_list_in_the_system_message(improve, server):
    server.respond = lambda request: "no"
    improve(template="Read with care. " * 30 + "{{ question }}", prompt={"system": "Examples:\n\nq: x\nReply: y"})
    systems = [one.body["messages"][0]["content"] for one in server.seen if has_examples(one)]
    assert {system.lower().count("examples:") for system in systems} == {1}


def test_a_first_scorer_that_scores_no_held_out_case_gives_no_verdict_from_the_second(improve, server):
    graded = []

    def first(output, expected):
        graded.append(output)
        return crashes_on_junk("junk" if len(graded) > 12 else output, expected)

    found = improve(scorers=[first, eb.scorers.exact])
    assert found.verdict == "unclear"
    assert f"In the final check, first could not score {len(found.final_check.df)} trials" in repr(found)


def test_a_budget_that_was_passed_is_reported(improve):
    assert "over the budget of $0.010," in repr(improve(budget=0.009999))


@pytest.mark.parametrize(
    "scorer",
    [
        lambda output, expected: None if output == "???" else str(output) == str(expected),
        eb.scorer(lambda output, expected: abs(int(output) - int(expected)), higher_is_better=False),
    ],
    ids=["none", "no range"],
)
def test_a_prompt_does_not_win_by_replies_that_get_no_score(server, scorer):
    def respond(request):
        n = number_in(request)
        return (str(n) if n % 5 < 3 else "???") if has_examples(request) else str(n + 3 * (n % 3 == 0))

    server.respond = respond
    data = [{"question": f"q{n}.", "expected": n} for n in range(200)]
    found = eb.improve(data, eb.Prompt("{{ question }}", model=server.model()), [scorer], progress=False)
    assert found.verdict == "unclear"
    assert found.df["outcome"].str.contains("dropped|took the lead").any()
