"""The table in Chromium, with outside requests blocked: in the report, in nbconvert and in JupyterLab."""

import re
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest
from playwright.sync_api import expect

import evalbench as eb
from tests.support.browser import write_notebook
from tests.support.cases import hidden_damage, questions, wait_until
from tests.support.server import completion, tool_call
from tests.support.suites import evalbench

HOSTILE = '</script><img src=x onerror="window.hacked=1"><!-- $5 and $6'
RUN = f"""
import evalbench as eb
data = [{{"question": f"q{{n}}", "expected": f"q{{n}}"}} for n in range(SIZE)]
new = lambda question: {HOSTILE!r} if question == "q7" else question
old = lambda question: "no" if question in ("q20", "q21") else question
exp = eb.run(data, {{"old": old, "new": new}}, eb.scorers.exact(), progress=False)
"""
CHARTS = """
import evalbench as eb
from IPython.display import display
cases = [{"n": n} for n in range(1000)]
a = eb.run(cases, lambda n: n >= 25, {"right": lambda output: output}, name="before", progress=False)
b = eb.run(cases, lambda n: n >= 22, {"right": lambda output: output}, name="after", progress=False)
models = ["anthropic/claude-haiku-5", "anthropic/claude-opus-5", "openai/gpt-6-luna"]
styles = ["step by step", "step by step, briefly"]
grid = eb.grid(lambda n, model, style: n < len(model + style), model=models, style=styles)
exp = eb.run(cases[:50], grid, {"right": lambda output: output}, progress=False)
display(eb.compare(a, b).chart("history"), eb.compare(a, b).chart("differences"), exp.chart())
"""
SLOW = """
import asyncio, pathlib
async def slow(n):
    pathlib.Path("started").touch()
    await asyncio.sleep(600)
eb.run(cases[:2], slow)
"""


def rows(scope):
    return scope.locator("table.cases tbody tr")


def use_the_table(page, scope):
    expect(rows(scope).first).to_contain_text("q7")
    scope.get_by_label("Sort").select_option("improvements first")
    expect(rows(scope).first).to_contain_text("q20")
    scope.get_by_role("button", name="Regressed").click()
    expect(rows(scope)).to_have_count(1)
    rows(scope).first.click()
    expect(scope.locator(".output").nth(1)).to_have_text(HOSTILE)
    page.keyboard.press("Escape")
    scope.get_by_role("button", name="All").click()
    scope.get_by_label("Search").press_sequentially("Q2")
    expect(rows(scope).first).to_contain_text("q20")
    rows(scope).first.click()
    page.keyboard.press("j")
    expect(scope.locator(".casebar")).to_contain_text("Case 22")
    page.keyboard.press("Escape")
    scope.get_by_label("Search").fill("")
    scope.get_by_label("Sort").select_option("regressions first")
    assert page.evaluate("window.hacked") is None


def visit(page, path):
    page.goto(Path(path).resolve().as_uri())


def test_the_report(page):
    exec(RUN, namespace := {"SIZE": 30})
    visit(page, namespace["exp"].to_html("report.html"))
    use_the_table(page, page)
    expect(page.locator("figure svg").first).to_be_visible()
    page.get_by_label("Baseline").select_option("new")
    expect(page.locator(".finding")).to_contain_text("whether old is better or worse than new")
    expect(page.get_by_role("button", name="Regressed")).to_have_text("Regressed2")
    assert page.blocked == []


def test_a_grid_has_one_verdict_a_column_for_each_axis_and_a_chart_of_effects(page):
    grid = eb.grid(lambda n, model, k: n < 4 * len(model) + k, model=["small", "very large"], k=[1, 2, 3])
    page.set_content(eb.run({"n": range(50)}, grid, {"right": lambda output: output}, progress=False)._repr_html_())
    expect(page.locator(".finding")).to_have_count(1)
    assert page.locator(".ranked thead th").all_inner_texts()[:4] == ["#", "model", "k", "right"]
    assert page.locator(".ranked .axis").all_inner_texts()[:2] == ["very large", "3"]
    expect(page.locator(".ranked .change")).to_have_count(0)
    expect(page.locator(".effects .bar")).to_have_count(3)
    expect(page.locator(".effects .change").first).to_have_text("▲ +40.0 pts, better")
    page.get_by_label("Baseline").select_option("model=small, k=3")
    expect(page.locator(".ranked thead")).to_contain_text("against model=small, k=3")
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_a_damaged_slice_leads_to_its_cases(page):
    visit(page, hidden_damage().to_html("report.html"))
    page.get_by_role("button", name="Show these cases").click()
    expect(rows(page)).to_have_count(15)
    expect(rows(page).last).to_contain_text("topic: billing")


def test_an_open_case_shows_all_that_is_known(page, server):
    server.respond = lambda request: completion("the big cat", tool_calls=[tool_call("search", {"q": "cats"})])

    def crashes(question):
        raise KeyError("lost")

    variants = {
        "old": lambda: "the small cat",
        "new": eb.Prompt("Say: {{ question }}", model=server.model()),
        "bad": crashes,
    }
    visit(page, eb.run(questions(1), variants, eb.scorers.exact(), repeats=2).to_html("report.html", code=True))
    page.locator(".panel").press("Enter")
    page.keyboard.press("d")
    new, bad = page.locator(".panel .card").nth(1), page.locator(".panel .card").nth(2)
    assert (new.locator("del").all_inner_texts(), new.locator("ins").all_inner_texts()) == (["small"], ["big"])
    page.keyboard.press("d")
    expect(new.locator("del")).to_have_text("q0")
    new.get_by_role("button", name="2").click()
    new.get_by_text("Prompt", exact=True).click()
    for text in ("Say: q0", 'search {"q": "cats"}', "got 'the big cat'", "15 tokens"):
        expect(new).to_contain_text(text)
    expect(bad).to_contain_text('raise KeyError("lost")')


@pytest.mark.parametrize(
    "command",
    [["nbconvert", "--execute", "--to", "html", "test.ipynb"], ["evalbench.cli", "report", "test.ipynb", "--execute"]],
    ids=["stock nbconvert", "evalbench report"],
)
def test_exported_notebooks(page, command):
    is_ours = command[0] != "nbconvert"
    write_notebook("test.ipynb", "SIZE = 30" + RUN + "exp", "exp.explore()", "exp.chart() | exp.chart()")
    subprocess.run([sys.executable, "-m", *command], check=True)
    visit(page, "test.html")
    for output in (0, 1):
        use_the_table(page, page.locator(".jp-OutputArea-output:has(.evalbench)").nth(output))
    assert (
        page.locator("img.evalbench-chart" if is_ours else ".jp-RenderedSVG img").evaluate(
            "image => image.naturalWidth"
        )
        > 100
    )
    if is_ours:
        assert page.blocked == []
        expect(page.get_by_text("import evalbench")).to_have_count(0)


def read_charts_in_the_dark_and_in_a_narrow_window(page, lab):
    lab.command("apputils:change-theme", theme="JupyterLab Dark")
    charts = page.locator(".jp-RenderedVegaCommon5 svg.marks")
    expect(charts).to_have_count(3)
    history, differences, grid = charts.all()
    expect(history.locator(".role-mark.mark-symbol path")).to_have_count(2)
    for chart, unit in ((history, "%"), (differences, " pts")):
        ticks = [text for text in chart.locator(".role-axis-label text").all_text_contents() if text.endswith(unit)]
        assert len(set(ticks)) == len(ticks) > 1
    names = grid.locator(".role-axis-label text", has_text="step")
    assert len(set(names.all_text_contents())) == 6
    for name in names.all():
        expect(name).to_have_css("fill", re.compile(r"rgba?\(255, 255, 255"))
    boxes = sorted((name.bounding_box() for name in names.all()), key=lambda box: box["y"])
    assert all(upper["y"] + upper["height"] <= lower["y"] for upper, lower in pairwise(boxes))

    wide = page.viewport_size
    lab.command("application:toggle-left-area")
    page.set_viewport_size(wide | {"width": 390})
    page.wait_for_function("jupyterapp.shell.currentWidget.node.clientWidth < 390")
    for chart in charts.all():
        pane, box = chart.locator("xpath=ancestor::*[contains(@class, 'jp-OutputArea-output')]"), chart.bounding_box()
        assert pane.evaluate("pane => pane.scrollWidth <= pane.clientWidth")
        assert 200 < box["width"] < box["x"] + box["width"] <= 390
    page.set_viewport_size(wide)


def interrupt_the_second_cell(page, lab):
    page.evaluate("jupyterapp.shell.currentWidget.content.activeCellIndex = 1")
    page.evaluate("void jupyterapp.commands.execute('notebook:run-cell')")
    wait_until((lab.folder / "started").exists)
    lab.command("notebook:interrupt-kernel")
    lab.wait_for_kernel()
    output = page.locator(".jp-Cell").nth(1).locator(".jp-OutputArea")
    expect(output).to_contain_text(re.compile(r"Interrupted\. 0 of 2 .* resume=True\.\s*KeyboardInterrupt:\s*$"))


def switch_notebook(page, lab, name):
    """Quicker than loading JupyterLab again."""
    page.evaluate("jupyterapp.shell.currentWidget.dispose()")
    lab.command("docmanager:open", path=name)
    lab.wait_for_kernel()


def use_a_tutorials_saved_table(page, lab):
    evalbench("notebooks", "--no-lab", "--folder", str(lab.folder))
    switch_notebook(page, lab, "1-quick-start.ipynb")
    page.evaluate("""() => {
        const notebook = jupyterapp.shell.currentWidget.content;
        notebook.scrollToItem(notebook.model.toJSON().cells.findIndex(cell => /<script/.test(JSON.stringify(cell))));
    }""")
    rows(page).first.click()
    expect(page.locator(".casebar").first).to_contain_text("Case")


def test_in_jupyterlab_the_table_charts_an_interrupt_and_a_tutorial(page, lab, monkeypatch):
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(lab.folder / ".jupyter"))
    lab.open("SIZE = 30" + RUN + "exp", "exp.chart()", *["print('filler\\n' * 30)"] * 40)
    lab.command("notebook:run-all-cells")
    expect(page.locator(".jp-Cell[data-windowed-list-index='41']")).to_contain_text("filler\nfiller")

    def scroll_to(cell):
        page.evaluate("cell => jupyterapp.shell.currentWidget.content.scrollToItem(cell, 'start')", cell)

    output = page.locator(".jp-OutputArea-output").first
    for _ in range(2):
        scroll_to(0)
        use_the_table(page, output)
        scroll_to(41)
    scroll_to(1)
    expect(page.locator(".jp-RenderedVegaCommon5 canvas, .jp-RenderedVegaCommon5 svg").first).to_be_visible()
    lab.restart_kernel()
    lab.command("docmanager:save")
    lab.open()
    scroll_to(0)
    use_the_table(page, output)
    assert page.evaluate("jupyterapp.shell.currentWidget.content.widgets.length") == 42

    write_notebook(lab.folder / "charts.ipynb", CHARTS, SLOW)
    switch_notebook(page, lab, "charts.ipynb")
    lab.run_cell(0)
    read_charts_in_the_dark_and_in_a_narrow_window(page, lab)
    interrupt_the_second_cell(page, lab)
    use_a_tutorials_saved_table(page, lab)


def test_the_explorers_selection_is_what_it_shows_also_after_a_restart(page, lab):
    lab.open(
        "SIZE = 3000" + RUN,
        "import evalbench as eb; table = eb.last().explore(); table",
        "print('got', table.selection['question'].tolist())",
        "table.picked = []",
        "exp.chart('differences') | exp.chart('latency')",
        "import os, time\nprint('Now', 'busy', flush=True)\nwhile not os.path.exists('free'): time.sleep(0.01)",
    )
    cell = page.locator(".jp-Cell").nth(1)
    output = cell.locator(".jp-OutputArea-output").first

    def assert_selected(line, questions):
        expect(output.locator(".selection")).to_contain_text(line)
        lab.run_cell(2)
        expect(page.get_by_text(f"got {[question for question in questions for _ in 'ab']}")).to_be_visible()

    lab.run_cell(0)
    lab.run_cell(1)
    use_the_table(page, output)
    expect(cell.get_by_text("No kernel answers")).to_be_hidden()
    output.get_by_label("Select case 8", exact=True).check()
    page.keyboard.press("ArrowDown")
    page.keyboard.press("x")
    assert_selected("2 ticked cases.", ["q7", "q20"])
    output.get_by_label("Search").fill("q2999")
    assert_selected("1 matching case. The filters hide 2 ticked cases.", ["q2999"])
    output.get_by_label("Search").fill("")
    expect(rows(output)).to_have_count(10)
    lab.start_cell(5)
    expect(page.get_by_text("Now busy")).to_be_attached()  # A widget's message also makes the status busy.
    output.get_by_role("button", name="Improved").click()
    if page.evaluate("jupyterapp.shell.currentWidget.sessionContext.session.kernel.commsOverSubshells") == "disabled":
        # Otherwise, as in JupyterLab 4.4, a busy kernel still answers widgets.
        expect(output.locator("[aria-live]")).to_contain_text("Waiting for the kernel")
    (lab.folder / "free").touch()
    expect(output.locator("[aria-live]")).to_be_empty()
    assert_selected("1 ticked case. The filters hide 1", ["q20"])
    lab.run_cell(4)
    lab.command("apputils:change-theme", theme="JupyterLab Dark")
    label = page.locator(".jp-RenderedVegaCommon5 svg text").first
    expect(label).to_have_css("fill", re.compile(r"rgba?\(255, 255, 255"))

    lab.restart_kernel()
    page.evaluate("jupyterapp.shell.currentWidget.content.scrollToItem(1, 'start')")
    expect(cell.get_by_text("No kernel answers")).to_be_visible()
    expect(cell.locator("table.cases:visible")).to_have_count(1)
    lab.run_cell(1)
    expect(rows(output)).to_have_count(2)
    expect(output.get_by_label("Select case 21", exact=True)).to_be_checked()
    lab.run_cell(3)
    expect(output.get_by_label("Select case 21", exact=True)).not_to_be_checked()
    assert_selected("2 matching cases.", ["q20", "q21"])
