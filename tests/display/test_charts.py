import itertools
import re

import altair as alt
import numpy as np
import pytest

import evalbench as eb
from evalbench.display.charts.output import as_svg
from evalbench.errors import NotFound, UsageError
from tests.support.cases import questions, scored
from tests.support.priced import model, run


@pytest.mark.slow
def test_every_kind_draws_big_data_with_odd_names_and_changes_no_setting(server):
    settings = alt.renderers.active, alt.data_transformers.active, alt.theme.active, dict(alt.data_transformers.options)
    data = [{"question": "ab"[n % 2], "the.topic": f"t[{n % 3}]", "n": n, "expected": "a"} for n in range(5001)]

    def priced(n, question):
        return eb.chat(question, model=server.model(price=(1, 1))) if n == 0 else question

    exp = eb.run(data, {"a.b <i>": lambda: "a", "llama3:8b": priced}, [eb.scorers.exact(), eb.scorers.levenshtein()])
    for kind in ("scores", "differences", "distribution", "slices", "cost", "latency", "confusion", "history"):
        bundle = exp.chart(kind)._repr_mimebundle_()
        assert set(bundle) == {"application/vnd.vegalite.v5+json", "image/svg+xml", "text/plain"}
        assert "llama3:8b" in bundle["image/svg+xml"], kind
        assert "<i>" not in bundle["image/svg+xml"]
    assert settings == (
        alt.renderers.active,
        alt.data_transformers.active,
        alt.theme.active,
        alt.data_transformers.options,
    )


def test_an_edited_chart_still_shows_offline():
    chart = scored(a=[True, False]).chart().properties(title="Mine").configure_axis(grid=False)
    assert isinstance(chart, alt.LayerChart)
    assert ">Mine<" in chart._repr_mimebundle_()["image/svg+xml"]


def test_the_frontier_holds_the_variants_that_none_beats(server):
    server.respond = lambda request: request.body["model"]
    variants = {
        grade: eb.Prompt("?", model=server.model(grade, price=(price, 0)))
        for grade, price in (("0.5", 1), ("0.4", 2), ("0.9", 3))
    }
    data = eb.run([{"n": 1}], variants, lambda output: float(output)).chart("cost").layer[0].data
    assert data.set_index("variant")["frontier"].to_dict() == {"0.5": True, "0.4": False, "0.9": True}


def test_a_chart_that_does_not_apply_says_why():
    exp = scored(a=[True])
    with pytest.raises(UsageError, match="only one"):
        exp.chart("differences")
    with pytest.raises(NotFound, match="Did you mean 'scores'"):
        exp.chart("score")


def texts(chart):
    return re.findall(r">([^<>]+)</t(?:ext|span)>", chart._repr_mimebundle_()["image/svg+xml"])


@pytest.mark.parametrize("kind", ["scores", "differences", "distribution", "slices", "cost", "confusion", "history"])
def test_a_chart_of_no_data_is_a_message(kind):
    def down():
        raise eb.errors.Unavailable("down")

    data = [row | {"topic": "ab"[n % 2]} for n, row in enumerate(questions(10))]
    with pytest.raises(UsageError, match="There is nothing to draw: no "):
        eb.run(data, {"a": down, "b": down}, eb.scorers.exact(), progress=False).chart(kind)


def test_a_comparison_of_experiments_draws_their_history():
    old, _, new = (scored(**{name: [True, False]}, options={"name": name}) for name in ("old", "other", "new"))
    assert {"old", "other", "new"} & set(texts(eb.compare(old, new).chart("history"))) == {"old", "new"}


@pytest.mark.slow
def test_close_variants_get_distinct_ticks():
    exp = scored(a=[n >= 100 for n in range(4000)], b=[n >= 88 for n in range(4000)])
    for kind, unit in (("differences", " pts"), ("latency", "%")):
        ticks = [text for text in texts(exp.chart(kind)) if text.endswith(unit)]
        assert len(set(ticks)) == len(ticks) > 1


def test_pass_and_fail_and_labels_are_drawn_as_shares():
    exp = scored(a=[True, False, True], scorer={"ok": lambda output: output, "tone": lambda n: ["dry", "warm"][n > 0]})
    assert exp.chart("distribution").data.set_index("value")["trials"].to_dict() == {"pass": 2, "fail": 1}
    assert {"dry", "warm"} <= set(texts(exp.chart("distribution", score="tone")))


def test_slices_say_how_many_are_left_out():
    exp = scored(a=[True] * 250, b=[n > 9 for n in range(250)], columns={"topic": [f"t{n // 5}" for n in range(250)]})
    assert "The worst 40 of 50 slices" in texts(exp.chart("slices"))


def test_a_confusion_chart_takes_a_field_and_many_labels():
    data = [{"n": n, "expected": f"label {n}"} for n in [*range(40), *[5] * 5]]
    exp = eb.run(data, lambda n: {"intent": f"label {n // 2}"}, progress=False)
    chart = exp.chart("confusion", field="intent")
    assert texts(chart)[:2] == ["label 5 → label 2", "label 1 → label 0"]
    assert {"6", "Expected → predicted, for 17 of 44 mistakes"} <= set(texts(chart))
    perfect = eb.run(data, {"oracle": lambda n: f"label {n}"}, progress=False)
    assert texts(perfect.chart("confusion")) == ["oracle makes no mistake"]


def test_the_cost_chart_names_a_leader_that_has_no_price():
    exp = run({"cheap": model("cheap", 0.001, 0.5), "own": model("own", None)}, size=20)
    assert "1 variant left out, with no known cost: #1 own" in texts(exp.chart("cost"))


def test_the_slices_chart_names_a_loss_on_a_slice_that_is_too_small_to_test():
    topics = ["rare" if n < 3 else "ab"[n % 2] for n in range(20)]
    exp = scored(a=[True] * 20, b=[n >= 3 for n in range(20)], columns={"topic": topics})
    assert {"Left out: 1 slice with under 5 cases. The worst:", "topic: rare (−100.0 pts on 3 cases)"} <= {
        *texts(exp.chart("slices"))
    }


def test_each_label_of_a_distribution_has_a_colour_of_its_own():
    chart = scored(a=[f"label {n % 25}" for n in range(60)]).chart("distribution")
    fills = re.findall(r'aria-roledescription="bar"[^>]* fill="(#\w+)"', as_svg(chart.to_dict()))
    assert (len(fills), len(set(fills)), chart.data["trials"].sum()) == (10, 10, 60)


def test_an_outlier_is_named_and_does_not_squeeze_a_histogram():
    chart = scored(a=[*np.linspace(1, 2, 20).tolist(), 300.0]).chart("distribution")
    assert chart.data["trials"].tolist() == [1] * 20
    assert "Off the scale: 1 trial, at 300.0" in texts(chart)


def test_joined_charts_show_offline():
    exp = scored(a=[True, False], b=[True, True])
    assert {"Means with 95% intervals", "Change against a"} <= set(
        texts(exp.chart() | exp.chart("differences") & exp.chart())
    )


def test_thirty_variants_can_be_read_in_the_dark_and_in_a_narrow_pane(page):
    models = ["openai/gpt-6-luna", "openai/gpt-6-sol", "anthropic/claude-haiku-5", "anthropic/claude-opus-5", "local/a"]

    def answer(n, model, style, temperature):
        skill = models.index(model) * 6 + len(style) // 10 * 3 + temperature * 2
        eb.agents.log_usage(input_tokens=1, output_tokens=1, cost=1e-5 * 1.3**skill * (1 + 2 * (skill % 2)))
        return "ab"[(n % 2) ^ (n > skill)]

    grid = eb.grid(answer, model=models, style=["direct", "step by step"], temperature=[0, 0.5, 1])
    data = [{"n": n, "expected": "ab"[n % 2]} for n in range(32)]
    exp = eb.run(data, grid, [eb.scorers.exact(), eb.metrics.f1()], progress=False)
    assert exp.chart(score="f1").data["variant"].nunique() == 30
    labels = [text for text in texts(exp.chart(score="f1")) if "temp=" in text]
    assert (len(set(labels)), labels[0], any("#" in label for label in labels)) == (
        30,
        "a, step by step, temp=1",
        False,
    )
    cost = texts(exp.chart("cost"))
    assert sum("temp=" in text for text in cost) == exp.rank()["pareto"].sum() < 30
    assert "dollars per trial (log scale)" in cost

    page.emulate_media(color_scheme="dark")
    page.goto(exp.to_html("report.html").resolve().as_uri())
    for chart in page.locator("figure svg").all():
        assert float(chart.get_attribute("width")) <= 450
        shown = chart.locator("text:not([opacity='0'])")
        assert set(shown.evaluate_all("all => all.map(text => getComputedStyle(text).fill)")) == {"rgb(255, 255, 255)"}
        boxes = shown.evaluate_all("all => all.map(text => text.getBoundingClientRect().toJSON())")
        for one, other in itertools.combinations(boxes, 2):
            across = min(one["right"], other["right"]) - max(one["left"], other["left"])
            assert across <= 0 or min(one["bottom"], other["bottom"]) - max(one["top"], other["top"]) <= 3


def test_equal_costs_have_ticks_that_show_their_size():
    def task(n):
        eb.agents.log_usage(input_tokens=1, output_tokens=1, cost=0.00012)
        return n

    exp = eb.run({"n": range(9), "expected": range(9)}, {"a": task, "b": task}, [eb.scorers.exact()])
    assert ">0.00010<" in as_svg(exp.chart("cost").to_dict())


def test_the_history_compares_runs_on_the_cases_that_they_share():
    def run_on(cases):
        return eb.run({"n": cases}, lambda n: n < 60 or n % 2 == 0, {"grade": lambda output: output}, name="same")

    runs = [run_on(cases) for cases in (range(900, 910), range(60), range(120), range(199, -1, -1))]
    chart = runs[-1].chart("history")
    [rows] = chart.to_dict()["datasets"].values()
    assert [row["mean"] for row in rows] == [1, 1, 1]
    assert {"On the 60 cases that all these runs have", "1 run is left out: unfinished, or not comparable"} <= {
        *texts(chart)
    }


def test_the_distribution_shows_the_trials_that_could_not_be_scored():
    exp = scored(a=[1, 0, 0], scorer={"runs": lambda output: 1 / output > 0})
    [rows] = exp.chart("distribution").to_dict()["datasets"].values()
    assert {row["value"]: row["trials"] for row in rows} == {"pass": 1, "no score": 2}
