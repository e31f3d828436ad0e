import pytest

import evalbench as eb
from evalbench.errors import ResumeError
from tests.support.cases import echo, questions
from tests.support.server import refusal

NOTEBOOK = """
import re
SUFFIX = "!"
SETTINGS = {"style": "plain"}
class Agent:
    greeting = "hi"
    def reply(self, text):
        return self.greeting + text
agent = Agent()
def helper(text):
    return re.sub("x", "y", text, count=1) + SUFFIX
def make(mark):
    def task(question, times=1):
        return agent.reply(helper(question)) * times + mark + SETTINGS["style"]
    return task
task = make("?")
"""


def define(source):
    namespace = {"__name__": "__main__"}
    exec(compile(source, "<cell>", "exec"), namespace)
    return namespace["task"]


def test_an_interrupt_saves_and_resume_runs_only_the_rest(capsys):
    calls = []

    def task(question):
        calls.append(question)
        if len(calls) == 101:
            raise KeyboardInterrupt
        return 1 / (question != "q7")

    with pytest.raises(KeyboardInterrupt):
        eb.run(questions(200), task, {"old": lambda: 1}, name="long", concurrency=1)
    assert "100 of 200 trials of 'long' are saved" in capsys.readouterr().err
    assert eb.last().df["status"].value_counts().to_dict() == {"ok": 99, "not_run": 100, "failed": 1}
    assert eb.history()["state"][0] == "interrupted"

    exp = eb.run(questions(200)[::-1], task, {"new": lambda: 1}, name="long", resume=True)
    assert "100 outputs reused, 100 to run" in capsys.readouterr().err
    assert len(calls) == 201
    assert exp.df["status"].value_counts().to_dict() == {"ok": 199, "failed": 1}
    assert exp.summary()[["score", "scored"]].values.tolist() == [["new", 200], ["old", 100]]
    assert eb.last() == exp
    assert eb.history()["state"].tolist() == ["finished"]


def test_resume_takes_up_unavailable_trials(server):
    server.respond = lambda request: refusal(503) if request.prompt == "q1" else request.prompt
    prompt = eb.Prompt("{{ question }}", model=server.model(retries=1))
    first = eb.run(questions(3), prompt, eb.scorers.exact(), cache=False)
    assert first.df["status"].tolist() == ["ok", "unavailable", "ok"]
    assert first.summary()[["mean", "scored", "errors"]].values.tolist() == [[1, 2, 1]]
    server.respond, server.seen = lambda request: request.prompt, []
    assert eb.run(questions(3), prompt, eb.scorers.exact(), cache=False, resume=True).df["exact"].all()
    assert [request.prompt for request in server.seen] == ["q1"]


def test_resume_with_nothing_saved_starts_the_run():
    assert len(eb.run(questions(2), echo, resume=True).df) == 2


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ('"!"', '"."', "SUFFIX"),
        ('"plain"', '"terse"', "SETTINGS"),
        ('"x", "y"', '"x", "z"', "helper"),
        ("count=1", "flags=1", "helper"),
        ('"?"', '"??"', "mark"),
        ("times=1", "times=2", "times"),
        ("* times +", "* 2 +", "the task"),
        ('"hi"', '"yo"', "Agent.greeting"),
        ("self.greeting + text", "text", "Agent.reply"),
    ],
)
def test_resume_refuses_a_changed_task(old, new, named):
    eb.run(questions(1), define(NOTEBOOK))
    with pytest.raises(ResumeError, match=f"{named}.* has changed"):
        eb.run(questions(1), define(NOTEBOOK.replace(old, new)), resume=True)


def test_comments_and_layout_are_no_change():
    first = eb.run(questions(1), define(NOTEBOOK))
    edited = "\n\n# a note\n" + NOTEBOOK.replace("+ SUFFIX", "+   SUFFIX  # why")
    assert eb.run(questions(1), define(edited), resume=True).id == first.id


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"data": questions(3)}, "changed in 1 case"),
        ({"data": [*questions(1), {"question": "q1", "expected": "other"}]}, "changed in 1 case"),
        ({"data": [row | {"topic": "a"} for row in questions(2)]}, "columns differ in 'topic'"),
        ({"repeats": 2}, "repeats=1"),
        ({"task_or_variants": {"other": echo}}, "variants were 'echo'"),
    ],
)
def test_resume_refuses_another_design(changes, message):
    arguments = {"data": questions(2), "task_or_variants": echo, "name": "run"}
    first = eb.run(**arguments)
    with pytest.raises(ResumeError, match=message):
        eb.run(**arguments | changes, resume=True)
    assert eb.last() == first


def test_resume_refuses_a_changed_prompt(server):
    prompt = eb.Prompt("{{ question }}", model=server.model())
    eb.run(questions(1), prompt)
    with pytest.raises(ResumeError):
        eb.run(questions(1), prompt.replace(temperature=1), resume=True)


def test_money_spent_before_a_resume_stays_spent(server):
    model = server.model(price=(1e5, 0))
    arguments = (questions(2), echo, {"judge": lambda output: eb.chat(output, model=model)})
    eb.run(*arguments)
    judge = eb.run(*arguments, resume=True).usage().iloc[-1]
    assert (judge["cached_calls"], judge["spent"]) == (2, 2.0)


def test_scores_added_later_outlive_a_resume():
    eb.run(questions(3), echo, eb.scorers.contains()).score(later=lambda: 0.5)
    exp = eb.run(questions(3), echo, eb.scorers.exact(), resume=True)
    assert list(exp.summary()["score"]) == ["exact", "contains", "later"]
    assert eb.last() == exp


@pytest.mark.parametrize(
    "holder", ["types.SimpleNamespace(text=%r)", "argparse.Namespace(text=%r)", "string.Template(%r)"]
)
def test_a_change_inside_a_holder_of_settings_is_seen(holder):
    source = f"import argparse, string, types\nSETTINGS = {holder}\ndef task(): return str(vars(SETTINGS))"
    eb.run(questions(1), define(source % "old"))
    with pytest.raises(ResumeError, match="SETTINGS"):
        eb.run(questions(1), define(source % "new"), resume=True)
