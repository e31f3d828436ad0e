import datetime
import json
import random
import re
import time
from _thread import interrupt_main

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import evalbench as eb
from evalbench.diagnosis.diagnosed import diagnose
from evalbench.errors import SetupError, UsageError
from evalbench.withholding.shareable import shareable
from tests.support.cases import hidden_damage, scored
from tests.support.diagnoses import found, replies
from tests.support.server import refusal

ODD = [
    *(None, "", "A.", "yes", "I cannot", "\ud800", "x " * 200, "9" * 5000, "[[" * 3000, "1e999", "İİ a"),
    *(0, 2.5, True, float("inf"), [], {}, ["a"], {"a": "yes"}, b"x", (1,), {1}, datetime.date(2020, 1, 1)),
    *([{"role": "assistant", "content": None}], Image.new("RGB", (2, 2))),
]
GRADES = [[True, False], [False], [True], [0, 3, 7.5], [None, True, False], [0.1, 0.9], [None], [-1, 0]]
THEMES = [
    {"name": "Wrong unit", "description": "It answers in miles.", "fix": "Name the unit."},
    {"name": "Rounding", "description": "It rounds too early.", "fix": "Ask for decimals."},
]


@settings(max_examples=40)
@given(st.integers(0, 10**6))
def test_odd_data_never_raises_and_every_failure_is_counted(seed):
    pick = random.Random(seed)
    inputs, answers, outputs = (pick.sample(ODD, pick.choice([1, 3, 20])) for _ in range(3))
    data = [
        {"q": pick.choice(inputs), "c": n // 3, "expected": pick.choice(answers)} for n in range(pick.choice([1, 24]))
    ]
    grades = pick.choice(GRADES)
    exp = eb.run(
        data,
        dict.fromkeys("ab", lambda q: pick.choice(outputs) if pick.random() > 0.1 else 1 / 0),
        eb.scorer(lambda output: pick.choice(grades), higher_is_better=seed % 4 > 0),
        expected="expected" if seed % 5 else None,
        repeats=pick.choice([1, 2]),
        cluster_by=pick.choice([None, "c"]),
        concurrency=1,
    )
    for diagnosis in (exp.diagnose(), exp.compare().diagnose()):
        covered = {row for i in diagnosis.df.index for row in diagnosis.trials(i).index}
        total = re.search(r": (\d+|no) (failure|regress)", repr(diagnosis))[1].replace("no", "0")
        assert len(covered) + len(diagnosis.unexplained) == int(total)
        assert diagnosis._repr_html_().encode()


def test_nothing_to_explain():
    diagnosis = scored(a=[True, True]).diagnose()
    assert list(diagnosis.df.columns) == ["variant", "kind", "finding", "failures", "of", "p_adjusted", "next_step"]
    assert repr(diagnosis) == "a: no failures on grade in 2 trials"


@pytest.mark.parametrize(
    ("grades", "scale", "threshold", "failing", "rule"),
    [
        ([0.1, 0.4, 0.5, 0.9], {}, None, [0.1, 0.4], "under 0.500"),
        ([0.1, 0.4, 0.5, 0.9], {}, 0.8, [0.1, 0.4, 0.5], "under 0.800"),
        ([1, 2, 4, 5], {"range": (1, 5), "higher_is_better": False}, None, [4, 5], "over 3.00"),
        ([10, 20, 30, 40, 50, 60, 70, 80], {"higher_is_better": False}, None, [70, 80], "over 60.00"),
        ([0] * 9 + [4], {"higher_is_better": False}, None, [4], "over 0.000"),
    ],
)
def test_what_fails_on_a_numeric_score(grades, scale, threshold, failing, rule):
    diagnosis = scored(a=grades, scorer=eb.scorer(lambda output: output, **scale)).diagnose(threshold=threshold)
    assert diagnosis.unexplained["output"].tolist() == failing
    assert rule in diagnosis.notes[0]


def test_mistakes_are_named():
    exp = scored(a=[None, "x"], scorer={"given": lambda output: output is not None, "tone": lambda output: "warm"})
    for attempt, message in [
        (lambda: exp.diagnose("tone=warm"), "is a label"),
        (lambda: exp.diagnose(threshold="high"), "threshold is"),
        (lambda: exp.diagnose().trials(1), "It has 1 finding,"),
        (lambda: exp.diagnose().judge(0), "Only a theme"),
        (lambda: scored(a=[1], scorer=lambda: "warm").diagnose(), "needs a pass/fail or numeric score"),
    ]:
        with pytest.raises(UsageError, match=message):
            attempt()


def test_saved_experiments_and_comparisons_of_them_give_the_same_findings():
    exp = hidden_damage()
    for again in (eb.last(), eb.read_parquet(exp.to_parquet("exp.parquet"))):
        assert again.diagnose().df.equals(exp.diagnose().df)
    old, new = (replies([(output, "a"), ("b", "b"), ("x", "c")]) for output in ("a", ""))
    assert found(eb.compare(old, new)) == [["no_answer", 1, 1]]


def test_withheld_columns_are_not_quoted_or_missed():
    columns = {"text": [f"t{n}" for n in range(40)], "client": ["Acme" if n < 10 else "Zed" for n in range(40)]}
    columns["day"] = [n % 38 for n in range(40)]
    exp = replies([(f"It is gold{n}." if n < 10 else f"gold{n}", f"gold{n}") for n in range(40)], **columns)

    def texts(columns):
        analysis = exp._analysis.with_results(shareable(exp._results, columns))
        return " ".join(one.text for one in diagnose(analysis, analysis.primary).findings)

    assert "Acme" in texts(None)
    assert texts(["day"]) == (
        "Cases where day is under 18 fail more often: 50% of 20 pass, against 100% of the rest (p < 0.001)."
    )
    assert "different labels" not in texts(["day", "expected"])


def test_outputs_stay_text_in_the_display(page):
    attack = "<img src=x onerror=document.title='hit'>\x1b[2J"
    diagnosis = scored(**{attack: [ValueError(attack), True], "b": [True, True]}).diagnose()
    page.set_content(diagnosis._repr_html_())
    page.locator("summary").first.click()
    assert page.locator("img").count() == 0
    assert "<img src=x" in page.locator("td").last.inner_text()
    assert "\x1b" not in repr(diagnosis)


def themer(request):
    """Plays a model that notes, groups and sorts."""
    shape = request.body.get("response_format")
    theme = "Wrong unit" if "miles" in request.prompt else "Rounding" if "about" in request.prompt else "other"
    if shape is None:
        return f"{theme}."
    [name] = shape["json_schema"]["schema"]["properties"]
    answer = theme if name == "theme" else "yes" if theme == "Wrong unit" else "no"
    return json.dumps({name: THEMES if name == "themes" else {"reason": f"It is {theme}.", "answer": answer}})


@pytest.fixture
def distances(server):
    server.respond = themer
    outputs = [f"{n} miles" for n in range(6)] + [f"about {n}" for n in range(3)] + ["blue", "", "far 11"]
    return replies([(output, f"far {n}") for n, output in enumerate(outputs)])


def test_themes_are_marked_paid_for_once_and_can_become_a_judge(distances, server):
    model = server.model(price=(1000, 2000))  # 2 cents a call.
    diagnosis = distances.diagnose(model=model)
    assert found(eb.last(), model=model) == [["theme", 6, 11], ["theme", 3, 11], ["no_answer", 1, 11]]
    assert len(server.seen) == 10 + 1 + 10
    assert (
        diagnosis.df["finding"][0] == "6 of 11 failures fit the model-labelled theme “Wrong unit”: It answers in miles."
    )
    assert set(diagnosis.trials(1)["theme.reason"]) == {"It is Rounding."}
    assert diagnosis.unexplained["output"].tolist() == ["blue"]
    assert "21 new model calls, 0 from the cache. Spent: $0.42." in diagnosis.notes[-1]
    for exp in (distances, eb.last()):
        assert exp.usage().set_index("name")["spent"]["themes"] == pytest.approx(0.42)
    assert len(eb.history()) == 1
    assert distances.score(diagnosis.judge(0)).df["wrong_unit"].tolist() == [True] * 6 + [False] * 6


def test_a_budget_stops_themes_and_a_higher_one_goes_on(distances, server):
    model = server.model(price=(1000, 2000))
    partial = distances.diagnose(model=model, budget=0.31)
    assert len(server.seen) == 15
    assert "budget ran out" in repr(partial)
    assert "sorted 4 of the 10" in partial.notes[-1]
    assert partial.df.query("kind == 'theme'")["finding"].str.startswith("At least").all()
    assert found(distances, model=model, budget=0.13)[0] == ["theme", 6, 11]
    assert len(server.seen) == 21
    with pytest.raises(SetupError, match="price"):
        distances.diagnose(model=server.model(), budget=1)


def test_an_interrupt_loses_no_paid_reply(distances, server):
    def respond(request):
        if len(server.seen) == 5:
            interrupt_main()
            time.sleep(0.3)
        return themer(request)

    server.respond = respond
    with pytest.raises(KeyboardInterrupt):
        distances.diagnose(model=server.model(), concurrency=1)
    assert len(server.seen) < 21
    assert found(distances, model=server.model())[0] == ["theme", 6, 11]
    assert len(server.seen) == 21


def test_a_model_that_cannot_group_leaves_the_other_findings_and_is_asked_again(distances, server):
    server.respond = lambda request: "Hm."
    diagnosis = distances.diagnose(model=server.model())
    assert diagnosis.df["kind"].tolist() == ["no_answer"]
    assert diagnosis.notes[0].startswith("Grouping the notes: 1 call failed.")
    server.respond = themer
    assert found(distances, model=server.model())[0] == ["theme", 6, 11]
    server.respond = lambda request: refusal(401, "bad key")
    with pytest.raises(SetupError, match="bad key"):
        distances.diagnose(model=server.model("another"))


@pytest.mark.parametrize("note", ["", " \n", "I'm sorry, but I can't help with that."])
def test_no_theme_is_made_from_empty_or_refused_notes_and_they_are_asked_for_again(distances, server, note):
    server.respond = lambda request: note
    assert distances.diagnose(model=server.model()).notes[0].startswith("Noting what went wrong: 10 calls failed.")
    assert len(server.seen) == 10
    server.respond = themer
    assert found(distances, model=server.model())[0] == ["theme", 6, 11]


@pytest.mark.parametrize("themes", [[], [{"name": "Other", "description": "d", "fix": "f"}]])
def test_a_grouping_with_no_theme_is_asked_for_again(distances, server, themes):
    def respond(request):
        return json.dumps({"themes": themes}) if "response_format" in request.body else 'It says "I cannot tell".'

    server.respond = respond
    for calls in (11, 12):
        assert "named no theme" in distances.diagnose(model=server.model()).notes[0]
        assert len(server.seen) == calls


def test_themes_of_regressions_see_the_baselines_output(server):
    server.respond = themer
    data = [{"n": n, "expected": "5 km", "old": "5 km" if n else "no", "new": "3 miles"} for n in range(4)]
    comparison = eb.run(data, [eb.recorded("old"), eb.recorded("new")], eb.scorers.exact()).compare()
    assert found(comparison, model=server.model()) == [["theme", 3, 3]]
    assert re.search(r"<better_output-\w+>\n5 km", server.seen[0].prompt)


@pytest.mark.parametrize("between", ["\n", " "])
def test_what_the_cases_share_is_cut_before_what_sets_one_apart(server, between):
    policy = between.join(f"Rule {n} of the airline's policy is to be kind." for n in range(200))

    def conversation(n):
        turns = [("system", f"Today is day {n}. {policy}"), ("user", f"Move my flight F{n}X")]
        turns += [("assistant", f"Step {step} for booking {n} is under way now") for step in range(120)]
        return [{"role": role, "content": text} for role, text in turns]

    server.respond = themer
    exp = eb.run({"n": range(8)}, conversation, {"solved": lambda n: n > 5})
    exp.diagnose(model=server.model())
    notes = [request.prompt for request in server.seen[:6]]
    assert all(any(f"flight F{n}X" in note for note in notes) for n in range(6))
    assert not any("Rule 100 " in note or len(note) > 6500 for note in notes)


def test_the_model_reads_each_customers_request_in_tau_bench(server, public_data):
    data = eb.load(public_data / "tau_bench/gpt-4o-airline.json").query("trial == 0")[["task_id", "reward", "traj"]]
    server.respond = themer
    eb.run(data, eb.recorded("traj"), lambda reward: reward).diagnose(model=server.model())
    sent = " ".join(request.prompt for request in server.seen)
    requests = [traj[1]["content"] for traj in data.query("reward == 0")["traj"]]
    assert sum(json.dumps(text, ensure_ascii=False) in sent for text in requests) == len(requests) == 29
