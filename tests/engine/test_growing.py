"""Experiments that grow, and handles that cannot undo each other."""

import sqlite3
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext

import pytest

import evalbench as eb
from evalbench.errors import ResumeError, SetupError, StoreError, UsageError
from tests.support.cases import echo, questions
from tests.support.server import refusal

CALLS = Counter()


def counted(question):
    CALLS[question] += 1
    return question


def rows(table):
    with closing(sqlite3.connect("store/evalbench.db")) as store:
        return set(store.execute(f"SELECT * FROM {table}"))


@pytest.fixture(autouse=True)
def _no_calls_yet():
    CALLS.clear()


def resume(data, tasks=counted, scorers=(eb.scorers.exact,), **options):
    exp = eb.run(data, tasks, list(scorers), name="grows", resume=True, **options)
    assert eb.last() == exp
    assert len(eb.history()) == 1
    return exp.df


def test_cases_come_and_go_and_only_new_ones_run():
    resume(questions(3))
    trials, scores = rows("trials"), rows("scores")
    assert resume(questions(5)[:0:-1])["output"].tolist() == ["q4", "q3", "q2", "q1"]
    assert resume(questions(5))["exact"].tolist() == [True] * 5
    assert set(CALLS.values()) == {1}
    assert (len(rows("trials") - trials), len(rows("scores") - scores), trials - rows("trials")) == (2, 2, set())


def test_a_new_variant_and_more_repeats_add_rows_and_rewrite_none():
    resume(questions(2), {"a": counted})
    trials = rows("trials")
    assert resume(questions(2), {"b": echo})["variant"].tolist() == ["a", "b"] * 2
    assert resume(questions(2), {"a": counted, "b": echo}, repeats=2)["exact"].tolist() == [True] * 8
    assert (CALLS.total(), len(rows("trials") - trials), trials - rows("trials")) == (4, 6, set())


def test_a_corrected_answer_is_scored_again_and_leaves_no_old_score_that_read_it():
    data = questions(2)
    resume(data)
    eb.last().score(later=lambda output, expected: output == expected, short=lambda output: len(output) < 3)
    df = resume([data[0], data[1] | {"expected": "other"}])
    assert df["exact"].tolist() == [True, False]
    assert (df["later"].notna().tolist(), df["short"].tolist()) == ([True, False], [True, True])
    assert CALLS.total() == 2


def test_under_an_id_only_an_edit_that_the_task_reads_runs_it_again():
    data = [{"id": n, "question": f"q{n}", "note": "", "expected": "new"} for n in range(2)]
    resume(data, id="id")
    df = resume([data[0] | {"note": "checked"}, data[1] | {"question": "new"}], id="id")
    assert df[["note", "output", "exact"]].values.tolist() == [["checked", "q0", False], ["", "new", True]]
    assert CALLS == {"q0": 1, "q1": 1, "new": 1}


def test_an_edited_column_of_recorded_outputs_is_read_again():
    for said in ("old", "new"):
        assert resume([{"q": "?", "said": said, "expected": "new"}], eb.recorded("said"))["output"][0] == said


def test_a_new_column_does_not_make_the_cases_new():
    resume(questions(2), {"a": counted})
    for size in (2, 3):
        df = resume([row | {"hint": "h"} for row in questions(size)], {"a": counted, "b": lambda hint: hint})
    assert df["output"].tolist() == ["q0", "h", "q1", "h", "q2", "h"]
    assert set(CALLS.values()) == {1}


def test_cases_gives_clean_rows_to_run_again():
    data = [row | {"cost": 3, "expected": "q1"} for row in questions(3)]
    exp, wanted = eb.run(data, [echo, counted], eb.scorers.exact(), repeats=2), "counted"  # noqa: F841
    assert exp.cases("variant == @wanted and not exact").to_dict("records") == [data[0], data[2]]
    assert set(eb.run(exp.cases(), echo).df["case"]) == set(exp.df["case"])
    with pytest.raises(UsageError, match="exakt.*The columns are"):
        exp.cases("exakt")


def test_an_old_handle_never_writes_old_state():
    def costly(question):
        eb.agents.log_usage(cost=1)
        return question

    first = eb.run(questions(4), costly, budget=2)
    eb.run(questions(6), costly, resume=True)
    first.score(eb.scorers.exact())
    assert eb.history()[["state", "cases", "mean", "spent"]].values.tolist() == [["finished", 6, 1, 6]]
    assert eb.last() == first


@pytest.mark.parametrize("rubric", ["Kind?", "Edited?"])
@pytest.mark.parametrize("status", [401, 503])
def test_a_rescoring_that_fails_erases_no_score_and_mixes_no_versions(server, rubric, status):
    def judge(text):
        return {"kind": eb.scorers.judge(text, model=server.model(retries=0))}

    server.respond = lambda request: '{"answer": "yes"}'
    exp = eb.run(questions(40), echo, judge("Kind?"), cache=False)
    server.respond = lambda request: refusal(status) if "q3" in request.prompt else '{"answer": "no"}'
    with pytest.raises(SetupError) if status == 401 else nullcontext():
        exp.score(judge(rubric))
    assert eb.last() == exp
    assert exp.df["kind"].notna().all()
    assert exp.df["kind"].all() or rubric == "Kind?"
    server.respond = lambda request: '{"answer": "no"}'
    assert not exp.score(judge(rubric)).df["kind"].any()


def test_an_interrupted_resume_keeps_every_score():
    def task(question):
        if CALLS.total() in (7, 9) and not CALLS.update(["stop"]):
            raise KeyboardInterrupt
        return counted(question)

    for saved in (7, 8):
        with pytest.raises(KeyboardInterrupt):
            eb.run(questions(20), task, eb.scorers.exact(), resume=True, concurrency=1)
        assert eb.last().df["exact"].sum() == saved


def test_a_second_run_on_one_experiment_is_refused_while_the_first_goes_on():
    started, go_on = threading.Event(), threading.Event()

    def task(question):
        started.set()
        return go_on.wait() and question

    with ThreadPoolExecutor() as pool:
        first = pool.submit(eb.run, questions(2), task, resume=True)
        started.wait()
        with pytest.raises(ResumeError, match="Another run is working on the trials"):
            eb.run(questions(2), task, resume=True)
        go_on.set()
        assert eb.run(questions(2), task, resume=first.result() is not None).id == first.result().id


def test_deleting_an_experiment_stops_its_run_and_leaves_no_rows():
    def task(question):
        if question == "q3":
            eb.delete_experiment("task")

    with pytest.raises(StoreError, match="was deleted"):
        eb.run(questions(9), task, eb.scorers.exact(), concurrency=1)
    assert rows("trials") == rows("scores") == rows("cases") == set()


def test_a_verdict_reads_no_output():
    eb.run(questions(30), [echo, lambda: "x"], eb.scorers.exact())
    with closing(sqlite3.connect("store/evalbench.db")) as store, store:
        store.execute("UPDATE trials SET output = '{'")
    assert "task is worse than echo" in eb.last().compare().verdict
    assert "task is worse than echo" in repr(eb.last())
    assert eb.last().chart().to_dict()
    assert eb.history()["mean"][0] == 1


def test_scoring_a_colleagues_file_keeps_what_either_side_added(monkeypatch):
    eb.run(questions(2), echo).to_parquet("a.parquet")
    eb.last().score(mine=lambda: 1)
    with monkeypatch.context() as elsewhere:
        elsewhere.setenv("EVALBENCH_HOME", "theirs")
        eb.read_parquet("a.parquet").score(theirs=lambda: 2).to_parquet("b.parquet")
    eb.read_parquet("b.parquet").score(more=lambda: 3)
    assert eb.last().summary().set_index("score")["mean"].to_dict() == {"mine": 1, "theirs": 2, "more": 3}


@pytest.mark.parametrize("option", ["progress", "budget", "timeout", "concurrency", "executor"])
def test_a_scorer_named_like_an_option_is_a_clear_error(option):
    with pytest.raises(UsageError, match=option):
        eb.run(questions(1), echo).score(eb.scorers.exact(), **{option: lambda output: 1})


class Page:
    def __init__(self, text):
        self.text = text


def test_cases_that_hold_objects_are_known_again():
    for size in (2, 3):
        exp = eb.run([{"page": Page(f"q{n}")} for n in range(size)], lambda page: counted(page.text), resume=True)
    assert exp.df["output"].tolist() == ["q0", "q1", "q2"]
    assert set(CALLS.values()) == {1}


def test_an_unchanged_scorer_keeps_its_column_when_one_before_it_is_dropped():
    has = eb.scorers.contains
    eb.run(questions(1), counted, [has("q0"), has("z")], name="a")
    df = eb.run(questions(1), counted, [has("z")], name="a", resume=True).df
    assert df[["contains", "contains_2"]].values.tolist() == [[True, False]]


def test_a_global_that_the_task_fills_itself_never_stops_a_resume():
    for sizes in ([1, 2], [3]):
        exec("INDEX = None\ndef task():\n    global INDEX\n    INDEX = INDEX or {'a': 1}", restarted := {})
        for size in sizes:
            exp = eb.run(questions(size), restarted["task"], name="a", resume=True)
    assert (len(exp.df), len(eb.history())) == (3, 1)


@pytest.mark.parametrize(
    "code",
    [
        "from jinja2 import Template\nprompt = Template('WORD {{ x }}')\ndef task(): return prompt.render(x=1)",
        "from langchain_core.prompts import ChatPromptTemplate as Chat\n"
        "chain = Chat([('user', 'WORD {x}')]) | str\ndef task(): return chain.invoke({'x': 1})",
        "from langchain_core.prompts import PromptTemplate as Text\n"
        "prompt = Text.from_template('{x}').partial(x='WORD')\ndef task(): return prompt.format()",
        "from jinja2 import *\nprompts = Environment(loader=DictLoader({'a': 'WORD'}))\n"
        "def task(): return prompts.get_template('a').render()",
        "def tool(): 'WORD'\ndef task(): return tool.__doc__",
        "def task():\n    from late import outer\n    return outer.TEXT",
    ],
)
def test_an_edit_in_a_librarys_template_a_docstring_or_a_late_import_is_noticed(code, tmp_path, monkeypatch):
    (package := tmp_path / "late").mkdir()
    (package / "outer.py").write_text("from .inner import TEXT")
    monkeypatch.syspath_prepend(tmp_path)

    def grow(word, size):
        (package / "inner.py").write_text(f"TEXT = {word!r}  # {size}")
        exec(code.replace("WORD", word), namespace := {})
        return eb.run(questions(size), namespace["task"], name="a", resume=True).df

    grow("old", 1)
    assert grow("old", 2)["output"].str.contains("old").tolist() == [True, True]
    with pytest.raises(eb.errors.ResumeError, match="has changed"):
        grow("new", 3)
