"""The playground and the labeller, in a real JupyterLab."""

import asyncio
import json
import re
import threading
from pathlib import Path

from playwright.sync_api import expect

import evalbench as eb
from evalbench.display.listings import diff, diff_html
from tests.support.cases import wait_until
from tests.support.server import refusal

PLAYGROUND = """
import evalbench as eb
data = [{"question": f"q{n}", "expected": f"q{n}"} for n in range(60)]
scorers = [eb.scorers.exact()]
prompt = eb.Prompt("Say {{ question }}", model=eb.Model("m", base_url="URL", api_key="my-own-key", price=(1, 2)))
panel = eb.playground(data, prompt, scorers)
panel
"""


def cell(page, index):
    return page.locator(".jp-Cell").nth(index).locator(".jp-OutputArea")


def press(panel, button, then, **typed):
    """With no pause between the typing and the click."""
    for box, text in typed.items():
        panel.get_by_label({"user": "User prompt"}.get(box, box.title()), exact=True).fill(text)
    panel.get_by_role("button", name=button).click()
    expect(panel.locator(".playground")).to_contain_text(then)
    expect(panel.get_by_role("button", name="Stop")).to_be_disabled()


def assert_means_match(panel, exp):
    rows = panel.locator("table.means:visible tbody tr")
    means = exp.df.dropna(subset="exact").groupby("variant", sort=False)["exact"].agg(["mean", "count"])
    expect(rows).to_have_count(len(means))
    for position, (variant, mean, count) in enumerate(means.itertuples()):
        for text in (variant, f"{mean:.1%}", f"n={count}"):
            expect(rows.nth(position)).to_contain_text(text)


def hold_back_messages(page):
    """Returns a list. While it has anything in it, the page's messages wait there, as they would for a busy kernel."""
    held = []

    def connect(socket):
        kernel = socket.connect_to_server()
        socket.on_message(lambda message: held.append(lambda: kernel.send(message)) if held else kernel.send(message))

    page.route_web_socket("**/api/kernels/**", connect)
    return held


def test_a_days_loop_with_a_restart(page, lab, server):
    def respond(request):
        question = re.search(r"q\d+", request.prompt)[0]
        if "Reply" in str(request.body) or len(request.body["messages"]) > 1:  # The suggestion.
            return question
        if request.prompt.startswith("Only"):
            return question if question[-1] < "6" else f"The answer is {question}."
        return request.prompt

    server.respond, held = respond, hold_back_messages(page)
    lab.open(
        PLAYGROUND.replace("URL", server.url),
        "eb.label(panel.experiment, 'Right?', n=30)",
        "panel.experiment.calibrate('exact', 'human')",
        "exec(panel.code); print('rerun', exp.df['exact'].sum())",
        "panel.final_check.to_html('report.html'); panel.experiment.to_excel('review.xlsx'); print('both sent')",
    )
    lab.run_cell(0)
    panel, labeller = cell(page, 0), page.locator(".labeller")
    editor = panel.get_by_label("User prompt")
    press(panel, "Run on 20", "attempt 1: 20/20")
    press(panel, "Run on 20", "attempt 2: 20/20", user="$5 <b>x</b> $6 {{ question }}")
    expect(panel.locator(".rendered")).to_contain_text("$5 <b>x</b> $6 q")
    press(panel, "Run on 20", "attempt 3: 20/20", user="Only {{ question }}")
    expect(panel.locator(".finding:visible").first).to_contain_text("attempt 3 is better than attempt 2")
    expect(panel.get_by_text("Why trials fail").first).to_be_visible()
    expect(panel).not_to_contain_text("did not run")
    expect(panel.get_by_text("has no kernel")).to_be_hidden()
    panel.get_by_label("Compare with").select_option("attempt 1")
    expect(panel.locator(".finding:visible").first).to_contain_text("attempt 3 is better than attempt 1")
    expect(panel.get_by_label("Baseline")).to_have_count(0)
    expect(panel.locator("table.means:visible tbody tr").last).to_contain_text("→ “Only”")
    editor.fill("a draft {{ question ")
    expect(panel.locator(".rendered")).to_contain_text("print statement', in")
    expect(panel.get_by_role("button", name="Run on 20")).to_be_disabled()
    expect(panel.get_by_label("Go back to").locator("option:checked")).to_have_text("an edit, not run")
    panel.get_by_label("Go back to").select_option(index=3)
    expect(panel.get_by_role("button", name="Run on 20")).to_be_enabled()
    expect(editor).to_have_value("Only {{ question }}")

    given = {}

    def label(outputs):
        for _ in range(outputs):
            output, expected = (labeller.locator(part).last.inner_text() for part in (".output", "dd"))
            given[output] = output == expected
            page.keyboard.press("P" if given[output] else "f")

    def saved():
        return eb.load_experiment("playground")

    lab.run_cell(1)
    labeller.locator(".output").click()
    assert "attempt" not in labeller.inner_html()
    label(10)
    expect(labeller).to_contain_text("10 of 30 labelled")
    held.append(lambda: None)
    label(5)
    page.keyboard.press("ArrowLeft")
    page.keyboard.press("ArrowRight")
    expect(labeller).to_contain_text("Not saved yet")
    expect(labeller).to_contain_text("10 of 30 labelled")
    while held:
        held[0]()
        del held[0]
    expect(labeller).to_contain_text("15 of 30 labelled")

    expect(panel.get_by_text("read-only")).to_be_hidden()
    lab.restart_kernel()
    expect(panel.get_by_text("read-only")).to_be_visible(timeout=5000)
    expect(editor).not_to_be_editable()
    expect(panel.get_by_role("button", name="Run on 20")).to_be_disabled()
    expect(panel.locator(".playground").get_by_role("status")).to_be_empty()
    labeller.locator(".output").click()
    page.keyboard.press("p")
    expect(labeller.get_by_role("alert")).to_contain_text("run this cell again", ignore_case=True)
    lab.command("docmanager:save")
    for reopened in (False, True):
        if reopened:
            lab.open()
        expect(panel.get_by_text("The playground has no kernel")).to_be_visible()
        expect(cell(page, 1).get_by_text("15 of 30 labels are saved")).to_be_visible()
        assert_means_match(panel, saved())

    lab.run_cell(0)
    expect(editor).to_have_value("Only {{ question }}")
    expect(panel.get_by_label("Go back to").locator("option")).to_contain_text(
        [*saved().variants["variant"], "draft 1"]
    )
    expect(panel.get_by_label("Compare with")).to_have_value("attempt 1")
    lab.run_cell(1)
    expect(labeller).to_contain_text("Output 16")
    panel.get_by_role("button", name="Add an example").click()
    page.keyboard.type("Only q99")
    page.keyboard.press("Tab")
    page.keyboard.type("q99")
    expect(panel.locator(".rendered")).to_contain_text("1 example, as in the editor")
    expect(panel.get_by_label("Go back to").locator("option:checked")).to_have_text("an edit, not run")
    panel.get_by_label("Remove example 1").click()
    expect(panel.get_by_label("Go back to")).to_have_value(re.compile("attempt 3: "))
    press(panel, "Suggest", "attempt 4: 20/20")
    labeller.locator(".output").click()
    label(15)
    expect(labeller).to_contain_text("All 30 labelled")
    page.keyboard.type("pf")
    expect(labeller).to_contain_text("That was the last one")
    page.keyboard.press("ArrowLeft")
    expect(labeller).to_contain_text("Output 30")
    expect(labeller.locator("[aria-pressed=true]")).to_contain_text("pass" if [*given.values()][-1] else "fail")
    labelled = saved().df.dropna(subset="human")
    assert (len(given), dict(zip(labelled["output"], labelled["human"], strict=True))) == (30, given)
    assert_means_match(panel, saved())

    seen = json.dumps([request.body for request in server.seen])
    press(panel, "Final check", "Looks at the held-out cases: 1")
    expect(panel.locator("h3:visible")).to_have_text("playground, held out")
    assert_means_match(panel, check := eb.load_experiment("playground, held out"))
    assert not any(f"{question}{end}" in seen for question in check.df["question"] for end in '"\\')
    bodies = [json.dumps(request.body) for request in server.seen]
    assert len(bodies) == len(set(bodies)) == saved().df["output"].count() + len(check.df)
    lab.run_cell(2)
    expect(cell(page, 2)).to_contain_text("trust exact")
    lab.run_cell(3)
    expect(cell(page, 3)).to_contain_text("rerun 60")

    calls = len(server.seen)
    lab.run_cell(4)
    expect(cell(page, 4)).to_contain_text("both sent")
    rows, trials = eb.load("review.xlsx", sheet="Cases"), saved().df.query("status == 'ok'")
    assert rows[["variant", "output"]].values.tolist() == trials[["variant", "output"]].values.tolist()
    assert (rows["human"] == "TRUE").sum() == trials["human"].sum()
    page.goto(Path("report.html").absolute().as_uri())
    assert_means_match(page, check)
    assert len(server.seen) == calls


def test_slow_and_failing_servers_and_awkward_labelling(page, lab, server):
    may_answer = threading.Event()

    async def respond(request):
        if request.body["model"] == "typo":
            return refusal(404, "no such model")
        while not may_answer.is_set() and "slow" in request.prompt:
            await asyncio.sleep(0.01)
        return request.prompt + "\nand more" * 100

    server.respond = respond
    lab.open(
        PLAYGROUND.replace("URL", server.url),
        "table = panel.experiment.df.query('variant == \"attempt 2\"')\neb.label(panel.experiment, trials=table)",
        "eb.label(panel.experiment, trials=table, labels=['fine', 'odd'])",
        PLAYGROUND.replace("URL", server.url).replace("range(60)", "range(70)"),
        "same = dict(zip(table['question'], table['output']))\n"
        "variants = {'old': lambda question: same[question], 'new': lambda: 'new'}\n"
        "cases = table.dropna(subset='output')[['question', 'expected']]\n"
        "eb.label(eb.run(cases, variants, name='playground'))",
    )
    lab.run_cell(0)
    panel = cell(page, 0)
    status = panel.locator(".playground").get_by_role("status")
    run, stop = (panel.get_by_role("button", name=name) for name in ("on 20", "Stop"))
    panel.get_by_label("User prompt").fill("No variable")
    expect(run).to_be_disabled()
    press(panel, "Run on 20", "no such model", user="{{ question }}", model="typo")
    expect(panel.get_by_role("button", name="Final check")).to_be_disabled()

    server.seen.clear()
    panel.get_by_label("Model", exact=True).fill("m")
    panel.get_by_label("User prompt").fill("slow {{ question }}")
    run.click()
    wait_until(lambda: len(server.seen) == 16)
    stop.click()
    expect(status).to_contain_text("Stopping attempt 2")
    expect(panel.get_by_role("button", name="Give up waiting")).to_be_visible()
    may_answer.set()
    expect(status).to_contain_text("16/20 trials")
    panel.get_by_role("button", name="Run the missing 4").click()
    expect(status).to_contain_text("4/4 trials")
    expect(stop).to_be_disabled()
    assert len(server.seen) == 20

    server.respond = lambda request: asyncio.sleep(600)
    panel.get_by_label("User prompt").fill("Then {{ question }}")
    run.click()
    expect(status).to_contain_text("has not replied for")
    press(panel, "Give up waiting", "calls cut off · interrupted after")
    server.respond = lambda request: refusal(429, "slow down")
    run.click()
    expect(status).to_contain_text("slow down")
    press(panel, "Stop", "interrupted after")
    server.respond = lambda request: refusal(500, "down for the day", {"retry-after": "86400"})
    press(panel, "Final check", "down for the day", user="Last {{ question }}")
    expect(panel.get_by_role("button", name="Run the missing")).to_be_visible()
    for text in ("resume=", "Looks at"):
        expect(panel).not_to_contain_text(text)
    server.respond = respond

    press(panel, "Final check", "Looks at the held-out cases: 1")
    expect(panel.locator(".finding:visible").first).to_contain_text("attempt 4 is better or worse than attempt 2")
    for text in ("'Last {{ question }}'", "api_key='<your key>'", "price=(1, 2)"):
        expect(panel.locator(".playground pre")).to_contain_text(text)
    panel.get_by_label("Go back to").select_option("attempt 1")
    panel.get_by_role("button", name="Remove attempt 1").click()
    expect(panel.locator("table.means:visible tbody tr")).to_have_count(3)

    lab.run_cell(1)
    labeller = cell(page, 1).locator(".labeller")
    labeller.locator(".output").click()
    page.keyboard.press("ArrowDown")
    assert labeller.locator(".output").evaluate("output => output.scrollTop") > 0
    page.keyboard.type("cbetter\nna fine point")
    labeller.get_by_role("button", name="fail").click(delay=200)
    expect(labeller).to_contain_text("1 of 20 labelled")
    lab.run_cell(2)
    other = cell(page, 2).locator(".labeller")
    other.locator(".output").click()
    page.keyboard.press("ArrowLeft")
    expect(other).to_contain_text("Labelled “fail” · Output 1")
    for key in ("ArrowRight", "2"):
        page.keyboard.press(key)
    expect(other).to_contain_text("2 of 20 labelled")
    first = eb.load_experiment("playground").df.dropna(subset="human.reason").iloc[0]
    assert first[["human", "human.reason", "human.metadata"]].tolist() == [
        "False",
        "a fine point",
        {"correction": "better"},
    ]

    lab.run_cell(4)
    expect(cell(page, 4).locator(".labeller")).to_contain_text("2 of 40 labelled")
    lab.run_cell(3)
    grown, before = cell(page, 3), eb.load_experiment("playground, held out").df["question"]
    expect(grown).to_contain_text("Looks at the held-out cases: 1")
    press(grown, "Final check", "Looks at the held-out cases: 2", user="Last {{ question }}")
    after = set(eb.load_experiment("playground, held out").df["question"])
    assert {question for question in after if int(question[1:]) < 60} == set(before) < after


PAIRS = """
import evalbench as eb
variants = {"old": lambda n: n % 4 and f"{n} is wrong", "new": lambda n: n % 4 and f"{n} is right"}
exp = eb.run({"n": range(60)}, variants, {"judge": lambda: True}, name="pairs", resume=True, progress=False)
comparison = exp.compare()
eb.label(comparison, "Right?", judge="judge", n=20)
"""


def test_a_comparison_is_labelled_in_pairs_with_a_restart(page, lab):
    lab.open(PAIRS, "comparison.calibrate('judge', 'human')", "comparison")
    labeller = cell(page, 0).locator(".labeller")
    current = labeller.locator("[aria-current=true] .output")

    def label(outputs):
        for _ in range(outputs):
            page.keyboard.press("p" if "right" in current.inner_text() else "f")

    lab.run_cell(0)
    current.click()
    left, right = (one.bounding_box() for one in labeller.locator(".output").all())
    assert left["y"] == right["y"]
    assert left["x"] < right["x"]
    assert not re.search(r"\b(old|new|judge)\b", labeller.inner_html())
    page.keyboard.press("ArrowRight")
    label(8)
    expect(labeller).to_contain_text("8 of 20 labelled")
    lab.restart_kernel()
    lab.run_cell(0)
    expect(labeller).to_contain_text("Label 10")
    expect(labeller.locator("[aria-current=true]")).to_contain_text("Output 2")
    current.click()
    label(10)
    page.keyboard.press("ArrowRight")  # Skips the last one.
    labeller.get_by_role("button", name="Label 2 skipped outputs").click()
    label(1)
    expect(labeller).to_contain_text("Label 20")
    label(1)
    expect(labeller).to_contain_text("All 20 labelled")
    rows = eb.load_experiment("pairs").df.dropna(subset="human")
    assert (len(rows), rows["human"].tolist()) == (20, (rows["variant"] == "new").tolist())
    for index in (1, 2):
        lab.run_cell(index)
    expect(cell(page, 1)).to_contain_text("People would score new 75 points higher than old")
    expect(cell(page, 2).locator(".finding:visible").nth(1)).to_contain_text("from 20 labels.The judge alone says 0.")


def test_a_diff_on_a_phone_breaks_no_word_under_jupyters_style(page):
    changed = diff_html(diff("", "Reply with the international standard format, and absolutely nothing else"))
    page.set_content(f'<style>pre {{ word-break: break-all }}</style><div style="width:230px">{changed}</div>')
    lines_of_each_word = """span => [...span.textContent.matchAll(/\\S+/g)].map(word => {
        const range = new Range();
        range.setStart(span.firstChild, word.index);
        range.setEnd(span.firstChild, word.index + word[0].length);
        return range.getClientRects().length;
    })"""
    assert set(page.locator("pre span").evaluate(lines_of_each_word)) == {1}
