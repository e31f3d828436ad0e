import altair as alt
import pytest

import evalbench as eb
from evalbench.errors import NotFound, UsageError
from tests.support.cases import scored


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
    data = eb.run([{"n": 1}], variants, lambda output: float(output)).chart("cost").data
    assert data.set_index("variant")["frontier"].to_dict() == {"0.5": True, "0.4": False, "0.9": True}


def test_a_chart_that_does_not_apply_says_why():
    exp = scored(a=[True])
    with pytest.raises(UsageError, match="only one"):
        exp.chart("differences")
    with pytest.raises(NotFound, match="Did you mean 'scores'"):
        exp.chart("score")
