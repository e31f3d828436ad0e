"""Counts, filters, search and layout of the table, on plain pages."""

import gzip
import itertools
from dataclasses import asdict
from pathlib import Path

import pytest
from playwright.sync_api import expect

import evalbench as eb
from evalbench.cli.report import report
from evalbench.display.assets import script
from evalbench.display.selection import Query
from tests.support.browser import write_outputs
from tests.support.cases import echo, hidden_damage, questions, scored


def show(page, shown):
    page.set_content(shown._repr_html_())


def numbers(page):
    return page.locator("table.cases td.position")


def button(page, name):
    return page.get_by_role("group", name="Show").get_by_role("button", name=name)


def choose(page, label, option):
    page.get_by_label(label, exact=True).select_option(label=option)


def agent_run():
    def call(name, result):
        function = {"name": name, "arguments": '{"city": "Oslo"}'}
        asked = {"role": "assistant", "content": None, "tool_calls": [{"id": "1", "function": function}]}
        return [asked, {"role": "tool", "tool_call_id": "1", "content": result}]

    def agent(question):
        calls = {"q1": call("weather", "sunny"), "q2": call("weather", "Error: no such city"), "q3": call("book", "ok")}
        return [{"role": "user", "content": "hi"}, *calls.get(question, []), {"role": "assistant", "content": "done"}]

    scorers = {
        "fine": lambda question: eb.Score(question != "q4", reason="too curt" if question == "q4" else None),
        "tone": lambda question: {"q5": "rude", "q6": "dry", "q7": "warm"}.get(question, "polite"),
    }
    return eb.run(questions(8), {"agent": agent, "plain": lambda: "only here", "third": lambda: "-"}, scorers)


def test_search_covers_what_can_be_seen_and_nothing_else(page):
    show(page, exp := agent_run())
    explorer = exp.explore()
    hidden_id = exp.df["case"][0]
    found = {"WEATHER": [2, 3], "no such city": [3], "oslo": [2, 3, 4], "curt": [5], "rude": [6], hidden_id: []}
    for variant, searches in (("all", found), ("third", {"only here": []})):
        choose(page, "Variant", variant)
        for needle, cases in searches.items():
            page.get_by_label("Search").fill(needle)
            expect(numbers(page)).to_have_text([*map(str, cases)])
            explorer.query = explorer.query | {"search": needle, "variant": None if variant == "all" else 2}
            assert explorer.selection["question"].unique().tolist() == [f"q{case - 1}" for case in cases]


def test_tools_and_labels_have_filters_and_a_label_score_has_one_column(page):
    show(page, agent_run())
    for label, option, cases in (("Tool", "weather", "23"), ("Tool", "(any tool error)", "3"), ("Tool", "all", None)):
        choose(page, label, option)
        expect(numbers(page)).to_have_text(list(cases or "51234678"))
    choose(page, "Label", "tone: dry")
    expect(numbers(page)).to_have_text(["7"])
    expect(page.locator(".means thead th")).to_have_text(["variant", "fine", "tone", "mean latency"])
    expect(page.locator(".shares").first).to_contain_text("polite 62%")


def test_wrong_answers_and_errors_have_a_filter_each(page):
    calls = itertools.count()

    def task(question):
        if question == "q1" and next(calls):
            raise KeyError("lost")
        return question if question == "q0" else "no"

    show(page, eb.run(questions(3), task, eb.scorers.exact(), repeats=2, concurrency=1))
    expect(button(page, "Wrong")).to_have_text("Wrong2")
    button(page, "Errors").click()
    expect(page.locator("table.cases tbody tr")).to_contain_text(["KeyError"])
    button(page, "Wrong").click()
    expect(numbers(page)).to_have_text(["2", "3"])
    expect(page.locator("table.cases .error")).to_have_count(0)


def test_counts_are_of_all_the_cases_however_few_fit(page):
    preamble = "Answer as in these examples. " * 20
    data = [{"question": f"{preamble}Number {n} {'x' * 3000}", "n": n, "kind": "ab"[n % 2]} for n in range(3000)]
    variants = {"old": lambda n: n % 3 != 0, "new": lambda n: n % 5 != 0}
    exp = eb.run(data, variants, {"right": lambda output: output})
    show(page, exp)
    expect(page.get_by_role("group", name="Show").get_by_role("button")).to_have_text(
        ["All3,000", "Regressed400", "Improved800", "Wrong1,400", "Errors0"]
    )
    expect(page.locator("table.cases .preview").first).to_contain_text("… 5 xxx")
    button(page, "Improved").click()
    expect(page.locator("footer")).to_contain_text(" of 800 shown")
    expect(numbers(page)).to_have_count(10)
    choose(page, "Slice", "kind: a")
    expect(button(page, "Improved")).to_have_text("Improved400")
    page.get_by_label("Search").fill("examples. Number 6 x")
    expect(button(page, "All")).to_have_text("All1+")
    expect(page.locator("footer")).to_contain_text("Not all 3,000 cases are in this page")
    numbers(page).first.click()
    expect(page.locator("dd").first).to_contain_text(f"{preamble}Number 6 x")


def test_an_alert_leads_to_its_cases_whatever_was_chosen(page):
    damaged = hidden_damage().df
    grades = {name: damaged.query("variant == @name")["grade"].tolist() for name in ("old", "new")}
    topics = damaged.query("variant == 'old'")["topic"].tolist()
    scorers = {"grade": lambda output: output, "even": lambda n: n % 2 == 0}
    show(page, scored(**grades, same=grades["old"], scorer=scorers, columns={"topic": topics}))
    choose(page, "Score", "even")
    choose(page, "Variant", "same")
    page.get_by_role("button", name="Show these cases").click()
    expect(page.locator(".pager")).to_contain_text("1–10 of 15")
    expect(page.locator("table.cases thead th").last).to_have_text("new")


@pytest.mark.parametrize("width", [390, 560])
def test_nothing_is_off_screen_in_a_narrow_report(page, width):
    page.set_viewport_size({"width": width, "height": 800})
    variants = {f"model=gpt-{n}, temperature=0.{n}, style=step by step": echo for n in range(4)}
    exp = eb.run(questions(12), variants, {"exact": eb.scorers.exact(), "tone": lambda question: question[:2]})
    page.goto(exp.to_html("report.html").resolve().as_uri())
    parts = page.locator("tbody td, tbody th, select, button, figure svg")
    expect(numbers(page)).to_have_count(12)
    assert max(parts.evaluate_all("parts => parts.map(part => part.getBoundingClientRect().right)")) <= width


def test_the_page_and_python_answer_queries_alike(page):
    grades = [0.2, 0.9, None, ValueError("x"), 0.5, ["ungradable"], 0.9]
    variants = {name: [grades[n * step % 7] for n in range(30)] for step, name in enumerate("abc", 1)}
    exp = scored(**variants, columns={"topic": list("xyz") * 10}, options={"repeats": 2})
    show(page, exp)
    data = "JSON.parse(document.querySelector('[type*=json]').text)"
    page.add_script_tag(content=f"{{{script('display/table/cases/query.js')}\nwindow.ask = inlineSource({data})}}")
    explorer, filters = exp.explore(), ["all", "regressed", "improved", "wrong", "errors"]
    facets = [{}, {"Slice": explorer.table["facets"][-1]["name"]}]
    options = itertools.product([None, 2], filters, facets, ["", "0.9"], ["data", "drop", "gain", "lowest"])
    queries = [asdict(Query([None, 0, 0], "grade", *settings)) for settings in options]
    answers = page.evaluate(
        "all => Promise.all(all.map(async one => (await ask(one, 0, 99)).cases.map(item => item.position)))", queries
    )
    for explorer.query, answer in zip(queries, answers, strict=True):
        assert answer == explorer.selection["n"].unique().tolist(), explorer.query


def test_a_report_withholds_slices_tools_and_what_a_search_could_find(page):
    assert "billing" not in hidden_damage().to_html("a.html", columns=["n"]).read_text("utf-8")
    page.goto(agent_run().to_html("a.html", columns=["question"]).resolve().as_uri())
    page.get_by_label("Search").fill("no such city")  # It is part of the output.
    expect(numbers(page)).to_have_text(["3"])
    expect(page.get_by_label("Tool", exact=True).or_(page.get_by_label("Slice"))).to_have_count(0)


def test_a_table_saved_by_the_first_release_is_left_out_of_a_report():
    html = gzip.decompress((Path(__file__).parents[1] / "fixtures/released-table.html.gz").read_bytes()).decode()
    write_outputs("a.ipynb", html)
    report("a.ipynb", column=["question"])
    reported = Path("a.html").read_text("utf-8")
    assert ("PRIVATE" in html, "PRIVATE" in reported, "An output was left out" in reported) == (True, False, True)


def test_the_explorer_remembers_by_name_and_selects_the_variants_on_show():
    first = agent_run().explore()
    tool = next(facet["name"] for facet in first.table["facets"] if facet["label"] == "weather")
    first.query, first.picked = first.query | {"variant": 0, "facets": {"Tool": tool}}, [2, 7]
    assert eb.last().explore().selection[["question", "variant"]].values.tolist() == [["q2", "agent"]]
    assert len(eb.last().compare().explore().selection) == 24


def test_each_comparison_of_experiments_remembers_its_own_ticks():
    old, new, newer = (scored(a=[True, False, True]) for _ in range(3))
    eb.compare(old, new).explore().picked = [1]
    reopened = eb.compare(eb.load_experiment(old.id), eb.load_experiment(new.id))
    shown = (reopened, eb.compare(old, newer), eb.compare(new, old), old)
    assert [one.explore().picked for one in shown] == [[1], [], [], []]
