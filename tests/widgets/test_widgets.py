"""The playground and the labeller, in a real JupyterLab."""

import asyncio

import pytest
from playwright.sync_api import expect

import evalbench as eb
from evalbench.engine.driving import drive
from evalbench.errors import UsageError
from evalbench.views.progress import progress_listener
from evalbench.widgets.prompt_editor import PromptEditor
from tests.support.cases import echo, questions

PLAYGROUND = """
import evalbench as eb
data = [{{"question": f"q{{n}}", "expected": f"q{{n}}"}} for n in range(40)]
scorers = [eb.scorers.exact()]
prompt = eb.Prompt("Say {{{{ question }}}}", model=eb.Model("m", base_url="{url}"))
panel = eb.playground(data, prompt, scorers, sample=10)
panel
"""


def test_the_edit_run_look_loop(page, lab, server):
    server.respond = lambda request: asyncio.sleep(600 if "slow" in request.prompt else 0, request.prompt)
    lab.open(
        PLAYGROUND.format(url=server.url),
        "print('the kernel is', 'free')",
        "exec(panel.code); print('rerun', exp.df['exact'].sum())",
    )
    lab.run_cell(0)
    panel = page.locator(".jp-OutputArea-output").first
    editor = panel.get_by_placeholder("User prompt")

    def attempt(template, button, preview):
        editor.fill(template)
        expect(panel).to_contain_text(preview)
        panel.get_by_role("button", name=button).click()

    editor.fill("{{ questoin }}")
    expect(panel).to_contain_text("Did you mean 'question'?")
    attempt("Say {{ question }}", "Run on 10", "Say q")
    expect(panel.locator("table.means")).to_contain_text("n=10 of 31")
    editor.fill("{{ question }}")
    expect(panel.get_by_text("userSay q")).to_have_count(0)
    panel.get_by_role("button", name="Run on all 31").click()
    expect(panel.locator(".finding")).to_contain_text("attempt 2 is better than attempt 1")

    attempt("slow {{ question }}", "Run on 10", "slow q")
    expect(panel).to_contain_text("0/10 trials")
    lab.run_cell(1)
    expect(page.get_by_text("the kernel is free")).to_be_visible()
    panel.get_by_role("button", name="Stop").click()
    expect(panel.locator("table.means")).to_contain_text("attempt 3")

    attempt("$5 <b>{{ question }} $6", "Run on 10", "$5 <b>q")
    expect(panel).to_contain_text("Against the best of the others: attempt 4 is worse than attempt 2")
    panel.get_by_label("Go back to").select_option("attempt 2")
    expect(editor).to_have_value("{{ question }}")
    seen = {request.prompt for request in server.seen}
    panel.get_by_role("button", name="Final check on 9 held out").click()
    expect(panel.locator("h3")).to_have_text("playground, held out")
    expect(panel.locator(".finding")).to_contain_text("attempt 2 is better than attempt 1")

    assert not seen & set(eb.load_experiment("playground, held out").df["question"])
    assert eb.load_experiment("playground").summary()["scored"].tolist() == [10, 31, 0, 10]
    calls = len(server.seen)
    lab.run_cell(2)
    expect(page.get_by_text("rerun 40")).to_be_visible()
    assert len(server.seen) == calls


def test_labelling_by_keyboard_is_blind_saved_at_once_and_feeds_calibration(page, lab):
    def exp():
        return eb.load_experiment("run")

    eb.run(questions(10), {"SECRET_A": echo, "SECRET_B": str.upper}, {"judge": eb.scorers.exact()}, name="run")
    lab.open("import evalbench as eb\neb.label(eb.last(), 'Right?', n=4)")
    lab.run_cell(0)
    panel = page.locator(".labeller")
    panel.locator(".output").click()
    page.keyboard.press("n")
    page.keyboard.type("a fine point")
    page.keyboard.press("Enter")
    page.keyboard.press("c")
    page.keyboard.type("better")
    page.keyboard.press("Enter")
    for done, key in enumerate("fpp", 1):
        assert "SECRET" not in panel.inner_html()
        assert "judge" not in panel.inner_html()
        page.keyboard.press(key)
        expect(panel).to_contain_text(f"{done} of 4 labelled")
        assert exp().df["human"].count() == done
    first = exp().df.dropna(subset="human.reason").iloc[0]
    assert (first["human"], first["human.reason"], first["human.metadata"]) == (
        False,
        "a fine point",
        {"correction": "better"},
    )

    lab.restart_kernel()
    lab.run_cell(0)
    expect(panel).to_contain_text("Output 4")
    assert exp().calibrate("judge", "human").labelled == 3


def test_labels_outlive_a_resume_and_a_scorer_cannot_replace_them():
    def run(**options):
        return eb.run(questions(6), lambda question: 1 / (question != "q0"), {"judge": lambda: True}, **options)

    labeller = eb.label(exp := run(), labels=["fine", "odd"], name="tone")
    labeller._act(None, {"index": 0, "label": "odd", "note": "", "correction": "", "step": 1}, [])
    eb.label(exp)._act(None, {"index": 0, "label": "pass", "note": "", "correction": "", "step": 1}, [])
    assert exp.df["tone"].dropna().tolist() == ["odd"]
    summary = run(resume=True).summary()
    assert summary[["score", "mean", "scored", "errors"]].values.tolist()[::2] == [
        ["judge", 5 / 6, 6, 1],
        ["human", 1, 1, 0],
    ]
    with pytest.raises(UsageError, match="people's labels"):
        exp.score(human=lambda: False)
    with pytest.raises(UsageError, match="already has a column"):
        eb.label(exp, name="judge")


def test_labels_belong_to_their_question_and_to_the_outputs_that_were_seen():
    exp = eb.run(questions(3), lambda: "same", name="a")
    eb.label(exp, "Is it kind?")._act(None, {"index": 0, "label": "pass", "note": "", "correction": "", "step": 1}, [])
    with pytest.raises(UsageError, match="another name="):
        eb.label(exp, "Is it rude?")
    again = eb.run(questions(3), lambda: "same", name="a")
    assert again.df["human"].equals(exp.df["human"])
    assert eb.last() == again
    assert (eb.label(again).item["question"], eb.label(again).item["index"]) == ("Is it kind?", 1)
    assert "human" not in eb.run(questions(3), lambda: "other", name="a").df


def test_the_playground_keeps_the_server_for_another_model_and_remembers_looks_at_held_out_cases(server):
    prompt = eb.Prompt("{{ question }}", model=server.model())
    for looks in (1, 2):
        attempts = eb.playground(questions(40), prompt, [eb.scorers.exact()])._attempts
        drive(attempts.plan(prompt, 2, progress_listener(False)))
        drive(attempts.plan_final_check(prompt, progress_listener(False)))
        assert attempts.looks() == looks
    editor = PromptEditor(prompt, attempts.cases, [])
    editor.model.value = "another"
    assert (editor.prompt().model.name, editor.prompt().model.base_url) == ("another", prompt.model.base_url)
