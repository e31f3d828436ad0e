import time

import numpy as np
import openai
import pandas as pd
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
    assert first.summary()[["mean", "mean_at_best", "scored", "errors"]].values.tolist() == [[2 / 3, 1, 2, 1]]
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
        ({"data": questions(4)[2:]}, "none of its cases"),
        ({"data": [{"text": "q0", "expected": "q0"}], "task_or_variants": {"a": lambda: 1}}, "none of its input"),
        ({"repeats": 1}, "repeats=2"),
        ({"id": "question"}, "id=None"),
    ],
)
def test_resume_refuses_another_design(changes, message):
    arguments = {"data": questions(2), "task_or_variants": echo, "name": "run", "repeats": 2}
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
    assert eb.run(*arguments, resume=True).usage()["spent"].iloc[-1] == 2.0
    assert eb.last().score(judge=lambda output: eb.chat(output + "!", model=model)).usage()["spent"].iloc[-1] == 4.0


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


def test_resume_refuses_a_changed_route_but_not_a_new_key(server):
    def prompt(**settings):
        return eb.Prompt("{{ question }}", model=server.model(**settings))

    first = eb.run(questions(1), prompt(headers={"x-portkey-provider": "a"}))
    with pytest.raises(ResumeError, match="address or headers has changed"):
        eb.run(questions(2), prompt(headers={"x-portkey-provider": "b"}), resume=True)
    rotated = prompt(headers={"x-portkey-provider": "a", "x-portkey-api-key": "new"}, api_key="new")
    assert eb.run(questions(2), rotated, resume=True).id == first.id


@pytest.mark.parametrize("reading", ['os.environ["MODEL"]', 'os.getenv("MODEL", "x")', "os.environ.get(NAME)"])
def test_resume_refuses_a_model_that_the_environment_has_changed(monkeypatch, reading):
    task = define(f"import os\nNAME = 'MODEL'\ndef task(): return {reading}")
    monkeypatch.setenv("MODEL", "small")
    eb.run(questions(1), task)
    monkeypatch.setenv("MODEL", "large")
    with pytest.raises(ResumeError, match="the environment variable MODEL has changed"):
        eb.run(questions(2), task, resume=True)


def test_resume_refuses_a_client_or_a_frameworks_model_that_has_changed(server):
    from langchain_openai import ChatOpenAI

    def task_with(held):
        return lambda: str(type(held))

    clients = (openai.OpenAI(base_url=server.url, api_key="k", default_headers={"x-route": to}) for to in "ab")
    models = (ChatOpenAI(model=name, api_key="k") for name in "ab")
    for old, new in (clients, models):
        eb.run(questions(1), task_with(old))
        with pytest.raises(ResumeError, match="held"):
            eb.run(questions(1), task_with(new), resume=True)


@pytest.mark.parametrize("holder", [np.asarray, pd.DataFrame, list])
def test_a_large_array_is_fingerprinted_by_its_bytes(holder, monkeypatch):
    def task_with(values):
        index = holder(values)
        return lambda: len(index)

    values = np.zeros((1000, 1900))
    monkeypatch.setattr("evalbench.engine.fingerprints.encode", lambda value: short(value))

    def short(value):
        assert len(repr(value)) < 10_000, "it made a Python object of every number"
        return repr(value)

    first = eb.run(questions(1), task_with(values))
    assert eb.run(questions(1), task_with(values.copy()), resume=True).id == first.id
    values[500, 500] = 1
    with pytest.raises(ResumeError, match="index has changed"):
        eb.run(questions(1), task_with(values), resume=True)


AGENTS = {
    "pydantic-ai": """
from pydantic_ai import Agent
from pydantic_ai.models.test import TestModel
agent = Agent(TestModel(), instructions="Be terse", model_settings={"temperature": 0.1}, retries=1)
@agent.tool_plain
def weather(city: str):
    "Gives the weather"
    return "sunny"
async def task():
    return (await agent.run("x")).output
""",
    "openai-agents": """
from agents import Agent, ModelSettings, function_tool
@function_tool
def weather(city: str):
    "Gives the weather"
    return "sunny"
agent = Agent(name="a", instructions="Be terse", tools=[weather], model_settings=ModelSettings(temperature=0.1))
def task():
    return agent.name
""",
    "langgraph": """
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
def weather(city: str):
    "Gives the weather"
    return "sunny"
model = ChatOpenAI(model="m", api_key="k", temperature=0.1, max_retries=1)
agent = create_agent(model, [weather], system_prompt="Be terse")
def task():
    return agent.name
""",
}


@pytest.mark.parametrize("library", AGENTS)
def test_resume_refuses_an_edit_anywhere_in_a_librarys_agent(library):
    source = AGENTS[library]
    tried = define(source)
    eb.run(questions(1), tried, name="a try before the run")
    first = eb.run(questions(1), tried)
    for old, new in [("terse", "kind"), ("Gives the", "Finds the"), ('"sunny"', '"wet"'), ("0.1", "0.9")]:
        with pytest.raises(ResumeError, match="has changed"):
            eb.run(questions(2), define(source.replace(old, new)), resume=True)
    assert eb.run(questions(2), define(source.replace("retries=1", "retries=9")), resume=True).id == first.id


@pytest.mark.parametrize("folder", ["site-packages", "dist-packages"])
def test_a_librarys_clocks_and_ids_are_no_change(folder, tmp_path):
    (path := tmp_path / folder / "clocked.py").parent.mkdir()
    path.write_text("""
import time, uuid
class Client:
    def __init__(self, model, session=None):
        self.model, self.session, self.made, self.when = model, session or uuid.uuid4().hex, time.time(), time.ctime()
""")
    source = f"""
import importlib.util, sys
spec = importlib.util.spec_from_file_location("clocked", {str(path)!r})
sys.modules["clocked"] = clocked = importlib.util.module_from_spec(spec)
spec.loader.exec_module(clocked)
client = clocked.Client("small")
def task(): return client.model
"""
    first = eb.run(questions(1), define(source))
    time.sleep(1)
    assert eb.run(questions(2), define(source), resume=True).id == first.id
    with pytest.raises(ResumeError, match="client.model has changed"):
        eb.run(questions(2), define(source.replace("small", "large")), resume=True)
