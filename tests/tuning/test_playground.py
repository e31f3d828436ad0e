"""The playground's logic, by the messages that its page sends. A second call of `playground` stands for a restart."""

import asyncio
import threading
from pathlib import Path

import pytest

import evalbench as eb
from evalbench._util.reportable import ReportOptions
from evalbench.models import requests
from tests.support.cases import questions, wait_until
from tests.support.server import refusal
from tests.support.widgets import mark, press


@pytest.fixture
def open_panel(server):
    def open_panel(data=None, template="Say {{ question }}", model=None, **options):
        prompt = eb.Prompt(template, model=model or server.model(retries=0))
        return eb.playground(data or questions(40), prompt, [eb.scorers.exact()], **{"sample": 4} | options)

    return open_panel


def entries(panel):
    return {name: texts["user"] for name, texts in panel._controls.history["entries"].items()}


def test_attempts_drafts_the_baseline_and_looks_outlast_the_panel(open_panel, server):
    panel = open_panel()
    for user in ("Say {{ question }}", "{{ question }}", "{{ question }}!"):
        assert press(panel, "sample", user=user) is None
    press(panel, "baseline", "attempt 2")
    press(panel, "check")
    press(panel, "open", "attempt 1", user="one idea")
    press(panel, "open", "attempt 2", user="another idea")
    press(panel, "edit", user="{{ question }} half typed")
    calls, again = len(server.seen), open_panel()
    assert again._controls.history == panel._controls.history
    assert [entries(again)[f"draft {number}"] for number in (1, 2)] == ["one idea", "another idea"]
    assert (again.prompt.template, again.experiment) == ("{{ question }} half typed", panel.experiment)
    press(again, "check", user="{{ question }}!")
    assert (again.final_check.id, again._controls.history["looks"]) == (panel.final_check.id, 1)
    assert (again.final_check.variants["variant"].tolist(), len(server.seen)) == (["attempt 2", "attempt 3"], calls)

    press(again, "check", user="{{ question }}?")
    assert again.final_check.variants["variant"].tolist() == ["attempt 2", "attempt 4"]
    assert "'{{ question }}?'" in again._controls.editor["code"]
    press(again, "sample", user="{{ question }}.")
    assert (entries(again)["attempt 5"], again._controls.history["looks"]) == ("{{ question }}.", 2)


def test_two_panels_keep_each_others_edits(open_panel):
    one, other = open_panel(), open_panel()
    press(one, "edit", user="one idea")
    for typed in ("another", "another idea"):
        press(other, "edit", user=typed)
    again = open_panel()
    assert (again.prompt.template, entries(again)) == ("another idea", {"draft 1": "one idea"})


def test_the_selection_is_what_the_table_has_ticked(open_panel):
    panel = open_panel()
    with pytest.raises(eb.errors.UsageError, match="Nothing has been run"):
        _ = panel.selection
    press(panel, "sample")
    panel._table.children[0].picked = [1, 3]
    assert panel.selection.equals(panel.experiment.df.iloc[[1, 3]])
    assert eb.label(panel.experiment, trials=panel.selection)._controls.setup["size"] == 2


def test_other_data_is_another_playground_and_an_edited_cell_keeps_the_draft(open_panel):
    press(first := open_panel(), "sample")
    press(first, "edit", user="my draft")
    assert entries(open_panel([{"question": "other", "expected": "x"}])) == {}
    assert entries(open_panel(name="other")) == {}
    edited = open_panel(template="New {{ question }}")
    assert (edited.prompt.template, entries(edited)["draft 1"]) == ("New {{ question }}", "my draft")
    eb.delete_experiment(first.experiment)
    assert entries(open_panel()) == {}


@pytest.mark.parametrize(("before", "options"), [(90, {}), (90, {"holdout": 0.6}), (8, {})])
def test_a_case_that_was_seen_is_never_held_out(open_panel, before, options):
    press(panel := open_panel(questions(before)), "sample")
    grown = open_panel([row | {"tag": "x"} for row in questions(100)], "{{ tag }} {{ question }}", **options)
    press(grown, "check")
    held_out = set(grown.final_check.df["question"])
    assert held_out.isdisjoint(panel.experiment.df["question"])
    assert held_out > set(panel._attempts.held_out.column("question"))


def test_a_broken_attempt_is_no_baseline_and_can_be_removed(open_panel, server):
    server.respond = lambda request: refusal(404, "no such model") if request.body["model"] == "typo" else "q1"
    panel = open_panel()
    assert "no such model" in press(panel, "sample", model="typo")
    assert "no baseline" in press(panel, "check")
    press(panel, "sample", model="test-model")
    assert panel._display.baselines == {}
    press(panel, "check", user="{{ question }}")
    assert panel.final_check.variants["variant"].tolist() == ["attempt 2", "attempt 3"]
    press(panel, "remove", "attempt 1")
    press(panel, "remove", "attempt 3")
    assert "only attempt" in press(panel, "remove", "attempt 2")
    press(panel, "sample", user="{{ question }}")
    assert eb.load_experiment("playground").variants["variant"].tolist() == ["attempt 2", "attempt 4"]
    assert panel._display.overview.warnings == []


def test_an_outage_is_explained_is_no_look_and_a_button_fills_the_gaps(open_panel, server):
    press(panel := open_panel(), "sample")
    echo, server.respond = server.respond, lambda request: refusal(429, "slow down")
    for action, typed in (("all", {}), ("check", {"user": "{{ question }}"})):
        press(panel, action, **typed)
        [warning] = panel._display.overview.warnings
        assert "slow down" in warning
        assert panel._controls.history["advice"].startswith("Run the missing")
    assert panel._controls.history["looks"] == 0
    server.respond = echo
    press(panel, "advice", user="an edit that the button is not about")
    press(panel, "all", user="Say {{ question }}")
    assert panel.final_check.variants["variant"].tolist() == ["attempt 1", "attempt 2"]
    first = panel.experiment.df.query("variant == 'attempt 1'")
    assert {*first["status"], *panel.final_check.df["status"]} == {"ok"}
    assert panel._controls.history["looks"] == 1


def test_a_new_panel_stops_the_old_one_and_takes_over_its_calls(open_panel, server):
    may_answer = threading.Event()
    server.respond = lambda request: asyncio.to_thread(lambda: may_answer.wait() and "late")
    press(old := open_panel(), "sample", wait=False)
    wait_until(lambda: len(server.seen) == 4)
    new = open_panel()
    wait_until(lambda: not old._controls.status["isRunning"])
    press(new, "sample", wait=False)
    wait_until(lambda: "0/4" in new._controls.status["line"])
    may_answer.set()
    press(new, "edit")
    assert (new.experiment.df["output"].count(), len(server.seen)) == (4, 4)


def test_a_new_panel_takes_over_replies_that_have_come_but_are_not_cached_yet(open_panel, server, monkeypatch):
    may_save, arrived, asked = threading.Event(), [], []
    commit, join = requests.commit, requests.SharedRequest.join

    async def slow_commit(run, save):
        arrived.append(save)
        while not may_save.is_set():
            await asyncio.sleep(0.01)
        await commit(run, save)

    monkeypatch.setattr(requests, "commit", slow_commit)
    monkeypatch.setattr(requests.SharedRequest, "join", lambda *given: (join(*given), asked.append(given))[0])
    press(old := open_panel(), "sample", wait=False)
    wait_until(lambda: len(arrived) == 4)
    new = open_panel()
    wait_until(lambda: not old._controls.status["isRunning"])
    press(new, "sample", wait=False)
    wait_until(lambda: len(asked) == 4)
    may_save.set()
    press(new, "edit")
    assert (new.experiment.df["output"].count(), len(server.seen)) == (4, 4)


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ({"user": " \n"}, "The user prompt is empty."),
        ({"parameters": "model='x'"}, "model does not go in Parameters. Set it in the Model box."),
        ({"parameters": "seed=1, seed=2"}, "Write each parameter once"),
        ({"parameters": "**{}"}, "Write each parameter once"),
        ({"user": "{{ questoin }}"}, "Did you mean 'question'?"),
        ({"user": "{{ question.first.second }}"}, "first"),
        ({"user": "Say something"}, "Add a variable: {{ question }}"),
    ],
)
def test_a_mistake_is_refused_before_any_call(open_panel, server, typed, message):
    panel = open_panel()
    assert message in press(panel, "sample", **typed)
    assert message in panel._controls.editor["problem"]
    assert (server.seen, entries(panel)) == ([], {})


def test_keys_stay_out_of_the_code_and_the_store(open_panel, server):
    key, typed = "sk-abcdefghij0123456789", "tok-9876543210zyxwvuts"
    panel = open_panel(model=server.model(api_key=key, price=(1, 2)))
    press(panel, "sample", parameters=f"extra_headers={{'x-api-key': {typed!r}}}")
    assert "api_key='<your key>', price=(1, 2)" in panel.code
    stored = b"".join(file.read_bytes() for file in Path("store").glob("*.db*"))
    assert not any(secret in panel.code or secret.encode() in stored for secret in (key, typed))
    press(panel, "sample", model="another")
    assert (server.seen[-1].body["model"], server.seen[-1].headers["x-api-key"]) == ("another", typed)


def test_the_parameters_box_hides_secrets_and_the_model_still_gets_them(server):
    def panel(header):
        extras = {"extra_headers": {"X-Gateway": header}, "extra_body": {"api_key": "b0dy-secret", "top_k": 5}}
        return eb.playground(questions(40), eb.Prompt("{{ question }}", model=server.model(), **extras), sample=4)

    first = panel("open sesame")
    shown = first._controls.editor["texts"]["parameters"]
    assert shown == "extra_headers={'X-Gateway': '[redacted]'}, extra_body={'api_key': '[redacted]', 'top_k': 5}"
    assert press(first, "sample", parameters=shown.replace("5", "6")) is None
    sent = server.seen[-1]
    assert (sent.headers["X-Gateway"], sent.body["api_key"], sent.body["top_k"]) == ("open sesame", "b0dy-secret", 6)
    assert not any(b"sesame" in file.read_bytes() for file in Path("store").glob("*.db*"))
    assert panel("a new one").prompt.params["extra_headers"] == {"X-Gateway": "a new one"}


def test_an_attempt_that_the_cell_can_no_longer_make_is_not_run_under_its_name(open_panel, server):
    press(open_panel(), "sample")
    moved = open_panel(model=eb.Model("test-model", base_url=f"{server.root}/v2"))
    assert "Choose a newer attempt" in press(moved, "check")
    assert press(moved, "sample") is None
    assert list(entries(moved)) == ["attempt 1", "attempt 2"]
    assert open_panel(model="local")._display.focus == 1


def test_suggestions_see_no_held_out_case_skip_their_examples_and_do_not_repeat(open_panel, server):
    data = [{"question": f"<q{n}>", "expected": f"<a{n}>"} for n in range(40)]
    server.respond = lambda request: "```\nBetter {{ question }}\n```" if request.body["model"] == "writer" else "no"
    for _ in range(2):
        panel = open_panel(data, sample=12, rewriter=server.model("writer"))
        press(panel, "open", "attempt 1") if entries(panel) else None
        assert press(panel, "suggest") is None
    assert len(set(panel.experiment.variants["source"])) == 3
    sent = str([request.body for request in server.seen])
    assert "writer" in sent
    assert not any(value in sent for row in panel._attempts.held_out.rows for value in row.values())

    press(panel, "all", system="Be brief.")
    edited = panel.experiment.df.query("variant == 'attempt 4'")
    quoted = [question in panel.prompt.source for question in edited["question"]]
    assert any(quoted)
    assert (edited["status"] == "not_run").tolist() == quoted


def test_suggested_examples_are_turns_that_are_shown_saved_edited_and_given_as_code(open_panel, server):
    def respond(request):
        has_example = any(message["role"] == "assistant" for message in request.body["messages"])
        return request.body["messages"][-1]["content"].removeprefix("Say ") if has_example else "no"

    server.respond = respond
    assert press(open_panel(), "suggest") is None
    panel = open_panel()
    first, *others = examples = panel._controls.editor["texts"]["examples"]
    assert first == [f"Say {first[1]}", first[1]]
    assert panel.experiment.summary()["mean"].tolist() == [0, 1]
    assert all(repr(message) in panel.code for message, _ in examples)

    assert "Example 1 needs both" in press(panel, "all", examples=[[first[0], ""]])
    assert press(panel, "all", examples=[*others, ["", ""]]) is None
    left_out = panel.experiment.df.query("variant == 'attempt 3' and status == 'not_run'")
    assert set(left_out["expected"]) == {reply for _, reply in others}


def test_an_example_that_shows_part_of_a_case_is_not_scored_either(open_panel):
    data = [{"question": f"{n} and some more words", "expected": f"a{n}"} for n in range(40)]
    press(panel := open_panel(data, "{{ question[:6] }}"), "suggest")
    press(panel, "all")
    left_out = panel.experiment.df.query("variant == 'attempt 2' and status == 'not_run'")
    assert set(left_out["expected"]) == {reply for _, reply in panel._controls.editor["texts"]["examples"]} != set()


def test_the_final_check_leaves_out_a_held_out_case_that_is_an_example(open_panel):
    press(panel := open_panel(), "sample")
    case = panel._attempts.held_out.rows[0]
    assert press(panel, "check", examples=[[f"Say {case['question']}", case["expected"]]]) is None
    assert panel.final_check.df.query("status == 'not_run'")["question"].tolist() == [case["question"]] * 2
    assert "leaves out the 1 case" in panel._display.overview.warnings[0]
    assert "no result for" not in panel._plain_output()._repr_html_()


def test_a_prompt_with_examples_opens_and_another_conversation_is_refused(open_panel):
    texts = {"system": "Be brief.", "user": "one", "assistant": "1"}
    messages = [{"role": role, "content": text} for role, text in [*texts.items(), ("user", "{{ question }}")]]
    assert open_panel(template=messages).prompt.render(question="two")[:3] == messages[:3]
    for template in (messages[:3], messages[2:], ["{{ history }}", messages[3]]):
        with pytest.raises(eb.errors.UsageError, match="in turn"):
            open_panel(template=template)


def test_the_experiment_warns_only_of_trials_that_were_asked_for(open_panel, server):
    panel = open_panel(model=server.model(price=(1000, 0)), budget=0.055, concurrency=1)
    for user in ("Say {{ question }}", "{{ question }}"):
        assert press(panel, "sample", user=user) is None
    for exp in (panel.experiment, eb.read_parquet(panel.experiment.to_parquet("attempts.parquet"))):
        assert "did not run" not in repr(exp)
    assert "budget" in press(panel, "all")
    waiting = len(panel.experiment.df.query("variant == 'attempt 2' and status == 'not_run'"))
    assert f"{waiting} trials did not run" in repr(eb.load_experiment("playground"))


def test_the_runs_of_one_press_share_its_budget(open_panel, server):
    panel = open_panel(model=server.model(price=(1000, 0)), sample=6, budget=0.085)
    assert "budget" in press(panel, "suggest")
    assert len(server.seen) == 8


def test_the_findings_are_the_attempts_own_and_advise_no_resume(server):
    server.respond = lambda request: '{"a": 1}' if request.prompt.startswith("JSON") else "prose"
    prompt = eb.Prompt("{{ question }}", model=server.model(), schema={"type": "object"})
    panel = eb.playground(questions(40), prompt, [eb.scorers.exact()], sample=6)
    for user in ("JSON {{ question }}", "{{ question }}"):
        press(panel, "sample", user=user)
    assert {cause.label for cause in panel._display.causes.top[1]} == {"attempt 2"}
    assert "resume=" not in panel._plain_output()._repr_html_()


def test_a_finding_about_errors_advises_only_what_the_panel_can_do(open_panel, server):
    server.respond = lambda request: refusal(400, f"Nein, {request.prompt}.")
    panel = open_panel(sample=6)
    press(panel, "sample")
    assert [cause.next_step for cause in panel._display.causes.all] == [""]
    assert "retry=" not in panel._plain_output()._repr_html_()


def test_a_wait_that_the_server_asked_for_is_explained_also_to_the_next_press(open_panel, server):
    server.respond = lambda request: refusal(429, "slow down", {"retry-after": "100"})
    panel = open_panel(model=server.model(), sample=1)
    for user, way_out in (("{{ question }}", "drop"), ("{{ question }}!", "stop")):
        press(panel, "sample", wait=False, user=user)
        wait_until(lambda: "slow down" in panel._controls.status["line"])
        press(panel, way_out)
    assert len(server.seen) == 1


@pytest.mark.parametrize("runs_first", [False, True])
def test_other_answers_to_the_same_inputs_are_another_playground(open_panel, runs_first):
    right = [row | {"expected": f"Say {row['question']}"} for row in questions(40)]
    first = open_panel(right)
    if runs_first:
        press(first, "sample")
    second = open_panel()
    assert (entries(second), second._display) == ({}, None)
    press(second, "sample")
    press(first, "sample")
    assert [panel.experiment.summary()["mean"][0] for panel in (open_panel(right), open_panel())] == [1, 0]


def test_scores_of_an_edited_or_removed_scorer_are_not_shown(server):
    def panel(**scorers):
        return eb.playground(questions(40), eb.Prompt("{{ question }}", model=server.model()), scorers, sample=4)

    def means(one):
        view = one._display.overview
        return {score: [row.cells[at].value for row in view.rows] for at, score in enumerate(view.scores)}

    assert press(first := panel(good=lambda: True, short=lambda: True), "sample") is None
    assert means(first) == means(panel(good=lambda: True, short=lambda: True)) != {}
    edited = panel(good=lambda: False)
    assert means(edited) == {}
    assert edited._controls.history["advice"] == "Score the outputs again"
    press(edited, "advice")
    assert (means(edited), edited._controls.history["advice"]) == ({"good": ["0.0%"]}, None)
    press(edited, "sample", user="{{ question }}!")
    assert (means(edited), edited._display.overview.warnings) == ({"good": ["0.0%", "0.0%"]}, [])


def test_corrected_data_is_all_the_data_and_goes_on_with_the_same_playground(open_panel):
    press(panel := open_panel(questions(90), sample=12), "sample")
    labeller = eb.label(panel.experiment)
    for index, trial in enumerate(labeller._sample.trials):
        mark(labeller, index, correction=trial.output)
    data = panel.experiment.corrected_data()
    assert data["question"].tolist() == [row["question"] for row in questions(90)]
    assert (data["expected"] == "Say " + data["question"]).sum() == 12
    again = open_panel(data.to_dict("records"), sample=12)
    assert (list(entries(again)), again._display.overview.scores) == (["attempt 1"], ["human"])
    press(again, "sample")
    assert again._display.overview.rows[0].cells[0].value == "100.0%"


def test_the_final_check_asks_for_more_after_each_look_as_improve_does(open_panel, server):
    press(panel := open_panel(), "sample")
    mended = panel._attempts.held_out.column("question")[:6]
    server.respond = lambda request: request.prompt[1:] if request.prompt[1:] in mended else "no"
    verdicts = []
    for user in ("!{{ question }}", "?{{ question }}"):
        assert press(panel, "check", user=user) is None
        assert panel.final_check.compare().df["p_value"].tolist() == pytest.approx([1 / 32])
        verdicts.append(panel._display.overview.contrast.headlines["exact"].verdict)
    assert verdicts == ["better", "unclear"]
    assert "needs p under 0.025" in panel._plain_output()._repr_html_()


def test_rewrites_count_in_what_the_experiment_has_spent(open_panel, server):
    server.respond = lambda request: "<prompt>Do {{ question }}</prompt>" if request.body["model"] == "big" else "no"
    panel = open_panel(model=server.model(price=(1000, 0)), rewriter=server.model("big", price=(1, 4000)))
    assert press(panel, "suggest") is None
    assert panel.experiment.usage().set_index("name")["spent"]["rewrites"] == pytest.approx(0.02001)


def test_each_attempt_says_what_it_changed_and_the_table_has_no_baseline_picker(open_panel):
    press(panel := open_panel(), "sample")
    press(panel, "sample", user="Say {{ question }} and no more")
    press(panel, "sample", user="Repeat {{ question }} and no more", parameters="seed=1")
    press(panel, "open", "attempt 1")
    press(panel, "sample", system="Be brief.", examples=[["Say one", "one"]])
    table = open_panel()._table.children[0].table
    assert [row["note"] for row in table["rows"]] == [
        None,
        "Adds “and no more”",
        "“Say” → “Repeat” · seed=1",
        "From attempt 1: System: Adds “Be brief.” · Adds 1 example",
    ]
    assert len(table["contrasts"]) == 1
    assert "Be brief." in panel._plain_output()._repr_html_()
    assert "Be brief." not in panel._plain_output()._report_html(ReportOptions([], code=False))


def test_one_button_runs_an_attempt_and_its_baseline_on_all_cases(open_panel):
    panel = open_panel(questions(16), holdout=0)
    for user in ("Say {{ question }}", "{{ question }}"):
        press(panel, "sample", user=user)
    assert panel._controls.history["advice"] == "Compare on all 16"
    press(panel, "advice")
    assert (panel._display.overview.contrast.headlines["exact"].verdict, panel._display.focus) == ("better", 1)
    assert (set(panel.experiment.df["status"]), panel._controls.history["advice"]) == ({"ok"}, None)


def test_the_preview_gets_to_the_case_past_examples_and_a_long_opening(open_panel):
    panel = open_panel()
    press(panel, "edit", system="Be brief.", examples=[["a", "b"]] * 9, user="A rule. " * 500 + "Say {{ question }}")
    system, examples, (_, text), (_, expected) = panel._controls.editor["preview"]
    assert (system, examples) == (["system", "Be brief."], ["9 examples, as in the editor", ""])
    assert text.endswith(f"Say {expected}")
    assert len(text) < 200


def test_a_final_check_of_the_baseline_alone_is_refused_and_is_no_look(open_panel, server):
    press(panel := open_panel(), "sample")
    assert "compares two prompts" in press(panel, "check")
    assert (panel.final_check, panel._controls.history["looks"], len(server.seen)) == (None, 0, 4)


def test_after_stop_the_replies_that_were_on_their_way_are_counted_and_shown(open_panel, server, monkeypatch):
    monkeypatch.setattr("evalbench.engine.runner.GRACE_SECONDS", 0)
    may_answer = threading.Event()
    server.respond = lambda request: asyncio.to_thread(lambda: may_answer.wait() and "late")
    panel = open_panel(model=server.model(price=(1000, 0)), concurrency=3)
    press(panel, "sample", wait=False)
    wait_until(lambda: len(server.seen) == 3)
    press(panel, "stop", wait=False)
    wait_until(lambda: panel._controls.status["isWaiting"])
    may_answer.set()
    press(panel, "edit")
    assert "3/4 trials · 3 new model calls · $0.030 spent" in panel._controls.status["line"]
    assert panel._controls.history["advice"] == "Run the missing 1"
