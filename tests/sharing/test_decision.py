import re
from html import unescape

import pytest

import evalbench as eb
from evalbench.errors import NotFound, UsageError
from tests.support.priced import large_and_small, model, run, tickets


def first_screen(path):
    html = re.search(r"<main.*</main>", path.read_text("utf-8"), re.DOTALL)[0]
    return " ".join(unescape(re.sub(r"<[^>]+>", " ", html)).split())


def test_a_choice_gives_the_saving_for_a_month_the_risk_and_three_examples():
    choice = run(large_and_small(), size=200).cheapest(0.05)
    text = first_screen(choice.to_html("page.html", title="Small?", note="<b>For Ana</b>", volume=100_000))
    assert text.startswith(f"Small? <b>For Ana</b> ▲ Asking small first costs {choice.saving:.0%} less than large")
    assert f"Saves ${1000 * choice.saving:.0f} a month" in text
    assert f"At worst {-100 * choice.low:.1f} points worse" in text
    assert text.count("Please help with order") == 3
    assert "Worse in" in text
    assert "the same 200 test cases" in text
    assert text.count("exact") == 1
    assert "answers that pass a check named “exact”, which compares them with the expected answers." in text


def test_a_free_choice_is_not_said_to_cost_100_percent_less():
    choice = run({"large": model("large", 0.01), "own": model("own", 0.0)}, size=80).cheapest(0.05)
    assert repr(choice).startswith("own saves all the cost of large, and is at most")


def test_where_nothing_is_proved_the_page_promises_no_saving():
    text = first_screen(run(large_and_small(), size=20).cheapest(0.02).to_html("page.html"))
    assert "Keep large" in text
    assert "Would save" in text
    assert "Saves" not in text


def test_hidden_columns_and_addresses_stay_out_but_the_loss_does_not():
    variants = {"large": model("large", 0.01), "http://gpu.internal/v1": model("s", 0.001, 0.2, weak_on="legal")}
    exp = run(variants)
    for result in (exp, exp.cheapest(0.1)):
        path = result.to_html("page.html", title="Small?", columns=[])
        assert "On a group that a hidden column marks" in first_screen(path)
        assert not re.search("Please help|gpu.internal|topic is", path.read_text("utf-8"))


def test_an_experiments_page_follows_the_verdict_and_leaves_out_other_variants():
    exp = run({"old": model("old", 0.01, 0.3), "rival": model("rival", 1), "new": model("new", 0.02, 0.05)}, size=100)
    path = exp.to_html("page.html", variants=["old", "new"])
    assert "Use new: it is better than old. Adds $10.00 per 1,000 requests" in first_screen(path)
    assert "all the 2 alternatives" in first_screen(path)
    assert "rival" not in path.read_text("utf-8")
    assert "Keep new: old is worse" in first_screen(exp.to_html("page.html", variants=["new", "old"]))
    assert "rival has a quality of 100.0%" in first_screen(exp.to_html("page.html", variants=["rival"]))


def test_an_unclear_comparison_of_experiments_is_not_called_equal():
    old, new = (run({"bot": model(name, None, 0.2)}, size=30, name=name) for name in ("old", "new"))
    text = first_screen(eb.compare(old, new).to_html("page.html", title="Ship?"))
    assert "do not show whether" in text
    assert "Cost Unknown" in text
    assert "points worse" in text


def test_mistakes_are_named():
    exp = run(large_and_small(), size=10)
    for options in ({"volume": "many"}, {"volume": 0}, {"variants": "large"}, {"variants": []}):
        with pytest.raises(UsageError, match=next(iter(options))):
            exp.to_html("page.html", **options)
    with pytest.raises(NotFound):
        exp.to_html("page.html", variants=["huge"])


def test_it_prints_on_one_page_and_fits_a_phone(page):
    data = tickets()
    data["ticket"] = [f"{text} {'and many more words ' * 40}" for text in data["ticket"]]
    variants = {"large": model("large", 0.01), "small": model("small", 0.001, 0.2, weak_on="legal")}
    exp = eb.run(data, variants, eb.scorers.exact(), progress=False)
    path = exp.cheapest(0.1).to_html("page.html", title="Small?", note="Some words. " * 40, volume=10**6)
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(path.resolve().as_uri())
    assert len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) == 1
    assert not page.get_by_text("The main options").is_visible()
    page.get_by_text("For engineers").click()
    assert page.get_by_text("The main options").is_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_a_clear_gain_among_many_variants_is_no_loss_at_worst():
    variants = {f"first {n}": lambda ticket, n=n: ticket < n for n in (30, 20, 25, 35, 40, 60)}
    exp = eb.run({"ticket": range(60)}, variants, {"ok": lambda output: output})
    assert "At worst No worse" in first_screen(exp.to_html("page.html", title="Which?"))


def labelled(passing, liked):
    """Each variant answers in its own words. The check passes some variants, and people like some."""
    data = [{"n": n, "old": f"old {n}", "new": f"new {n}", "third": f"third {n}"} for n in range(40)]
    variants = {name: eb.recorded(name) for name in dict.fromkeys(["old", "new", *passing])}
    exp = eb.run(data, variants, {"ok": lambda variant: variant in passing})
    rows = exp.compare().to_label(60, judge="ok")
    exp.add_labels(rows.assign(label=rows["variant"].isin(liked)))
    return exp


@pytest.mark.parametrize(
    ("passing", "liked", "headline"),
    [
        (["new"], ["old"], "Keep old: people score new lower. People would score new"),
        (["old", "new"], ["old"], "Keep old: people score new lower."),
        (["old", "new"], ["new"], "Use new: people score it higher than old."),
        (["old"], ["new"], "People score new higher than old, but an automatic check scores it lower."),
        (["new", "third"], ["old", "third"], "Use third: it is better than old."),
        (["new", "third"], ["third"], "Use third: it is better than old. People would score third"),
    ],
)
def test_people_count_for_more_than_the_check(passing, liked, headline):
    assert headline in first_screen(labelled(passing, liked).to_html("page.html", title="New?"))


def test_a_variant_that_people_reject_is_never_the_cheapest_choice():
    costs = {"old": 2, "new": 1}
    choice = labelled(["old", "new"], ["old"]).cheapest(0.1, baseline="old", costs=costs)
    assert choice.name == "old"
    assert "people score it clearly lower than old: 'new'" in first_screen(choice.to_html("page.html"))


def test_a_leader_that_people_reject_is_not_the_baseline():
    choice = labelled(["new"], ["old"]).cheapest(0.1, costs={"old": 2, "new": 1})
    assert (choice.baseline, choice.name) == ("old", "old")
    assert "new does best by the automatic check, at 100.0%, but people clearly prefer another" in repr(choice)


def test_of_two_that_people_prefer_the_page_shows_the_one_that_they_like_more():
    data = [{"n": n, "old": f"old {n}", "a": f"a {n}", "b": f"b {n}"} for n in range(40)]
    exp = eb.run(data, {name: eb.recorded(name) for name in ("old", "a", "b")}, {"ok": lambda output: True})
    rows = exp.compare().to_label(120)
    exp.add_labels(rows.assign(label=(rows["variant"] == "b") | ((rows["variant"] == "a") & (rows["n"] < 20))))
    assert "Use b: people score it higher than old." in first_screen(exp.to_html("page.html", title="New?"))


def test_the_page_recommends_no_variant_that_people_rank_below_another():
    rates = {"old": 15, "a": 11, "b": 20}
    exp = eb.run(
        {"n": range(20)}, {name: lambda n, name=name: name for name in rates}, {"ok": lambda output: output == "a"}
    )
    exp.add_labels(exp.df.assign(label=exp.df["n"] < exp.df["variant"].map(rates).astype(int)))
    assert "whether b is better or worse than old" in first_screen(exp.to_html("page.html", title="New?"))


def test_the_page_names_a_group_that_people_find_worse_and_the_labels_that_are_missing():
    data = {"n": range(60), "topic": ["billing", "other", "other"] * 20}
    exp = eb.run(data, {"old": lambda n: "old", "new": lambda n: "new"}, {"ok": lambda output: True})
    rows = exp.df[:-2]
    exp.add_labels(rows.assign(label=(rows["variant"] == "old") | (rows["topic"] == "other")))
    text = first_screen(exp.to_html("page.html", title="New?"))
    assert "Where topic is billing (20 cases), people's score goes from 100.0% to 0.0%." in text
    assert "People left 2 outputs without a pass" in text
    with pytest.raises(AssertionError, match="People left 2 outputs without a pass"):
        exp.gate(baseline="old")


def test_an_unclear_verdict_of_people_stands_beside_the_check():
    choice = labelled(["old", "new"], ["old", "new"]).cheapest(0.1, baseline="old", costs={"old": 2, "new": 1})
    assert "It is unclear whether people would prefer new to old" in repr(choice)
    text = first_screen(choice.to_html("page.html"))
    assert "worse by an automatic check. It takes the place of old, with no handing over. It is unclear whether" in text
    assert re.search(r"At worst, by the check .* At worst, by people [\d.]+ points worse", text)


def test_the_page_says_that_two_sets_of_labels_disagree():
    exp = labelled(["old", "new"], ["old"])
    rows = exp.compare().to_label(80, name="second")
    exp.add_labels(rows.assign(label=rows["variant"] == "new"), name="second")
    text = first_screen(exp.to_html("page.html", title="New?"))
    assert "People's labels disagree on whether new is better than old. On “human”: People would score new" in text
    assert "People's labels disagree on whether old is better than 'new'." in repr(exp.cheapest(0.1, costs={"old": 1}))


def test_a_choice_that_later_labels_overturn_writes_no_page():
    exp = eb.run({"n": range(40)}, {"old": lambda n: "old", "new": lambda n: "new"}, {"ok": lambda output: True})
    choice = exp.cheapest(0.1, baseline="old", costs={"old": 2, "new": 1})
    rows = exp.compare().to_label(60)
    assert "▲ new costs 50% less" in first_screen(choice.to_html("page.html"))
    exp.add_labels(rows.assign(label=rows["variant"] == "old"))
    with pytest.raises(UsageError, match="Call cheapest again"):
        choice.to_html("page.html")


def test_a_dearer_variant_that_people_reject_is_no_lost_saving():
    choice = labelled(["old", "new"], ["old"]).cheapest(0.1, baseline="old", costs={"old": 1, "new": 2})
    assert "Keep old: no other variant is known to be cheaper." in repr(choice)
    assert "people" not in repr(choice).lower()


def test_the_page_says_what_a_model_wrote_and_judged(server):
    server.respond = lambda request: '{"answer": "yes"}'
    data = [{"question": n, "generated": n < 2} for n in range(3)]
    exp = eb.run(data, lambda question: "Hi", eb.scorers.judge("Good?", model=server.model()))
    text = first_screen(exp.to_html("page.html", title="Good?"))
    assert "That check asks a model, which can be wrong. A model wrote 2 of the cases." in text
