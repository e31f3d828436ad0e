"""Cells that redefine what a running job uses."""

import threading

import pytest

import evalbench as eb
from evalbench.errors import Redefined, ResumeError
from tests.support.cases import questions, wait_until

NOTEBOOK = """
PROMPT = "one"
SETTINGS = {"tone": "one"}
EXAMPLES = ["one"]
calls, counts, total = [], {"n": 0}, 0

def helper():
    return "one"

def bump(tally):
    for name in tally:
        tally[name] += 1

class Agent:
    def __init__(self):
        self.style, self.turns = "one", 0

    def answer(self):
        setattr(self, 'turns', self.turns + 1)
        return self.style

agent = Agent()

def task(question):
    turnstile.acquire()
    return " ".join([PROMPT, SETTINGS["tone"], helper(), agent.answer(), EXAMPLES[-1]])

def busy(question):
    global total
    total += 1
    calls.append(question)
    bump(counts)
    return task(question)

MARK = "one"
def judge(output):
    return MARK
"""


class Notebook:
    def __init__(self):
        self.turnstile = threading.Semaphore(5)
        self.names = {"__name__": "__main__", "turnstile": self.turnstile}
        self.run(NOTEBOOK)

    def run(self, cell):
        exec(compile(cell, "cell.py", "exec"), self.names)

    def start(self, task="task", **options):
        return eb.start(questions(20), self.names[task], self.names["judge"], progress=False, **options)

    def run_beside_a_job(self, cell, task="task"):
        job = self.start(task)
        wait_until(lambda: "5/20" in repr(job))
        self.run(cell)
        self.turnstile.release(1000)
        return job


@pytest.mark.parametrize(
    ("cell", "name"),
    [
        ("PROMPT = 'two'", "PROMPT"),
        ("del PROMPT", "PROMPT"),
        ("def helper(): return 'two'", "helper"),
        ("helper.__code__ = (lambda: 'two').__code__", "helper"),
        ("SETTINGS['tone'] = 'two'", r"SETTINGS\['tone'\]"),
        ("agent.style = 'two'", "agent.style"),
        ("Agent.answer = lambda self: 'two'", "Agent.answer"),
        ("MARK = 'two'", "MARK"),
    ],
)
def test_an_edit_stops_the_job_before_it_reaches_a_result(cell, name):
    job = Notebook().run_beside_a_job(cell)
    with pytest.raises(Redefined, match=f"^{name} was redefined"):
        job.wait()
    saved = job.experiment.df.query("status != 'not_run'")
    assert saved[["output", "judge"]].values.tolist() == [["one one one one one", "one"]] * 5


def test_only_the_first_version_can_resume():
    notebook = Notebook()
    notebook.run("Agent.answer = lambda self: self.style")
    with pytest.raises(Redefined):
        notebook.run_beside_a_job("PROMPT = 'two'").wait()
    with pytest.raises(ResumeError, match="PROMPT has changed"):
        notebook.start(resume=True)
    notebook.run("PROMPT = 'one'")
    assert notebook.start(resume=True).wait().df["output"].tolist() == ["one one one one one"] * 20


@pytest.mark.parametrize(
    "cell", ["other = 1", "def helper():\n    return 'one'  # Again.\nSETTINGS = {'tone': 'one'}", "def busy(): pass"]
)
def test_what_changes_nothing_and_what_the_task_writes_itself_is_no_edit(cell):
    assert Notebook().run_beside_a_job(cell, "busy").wait().df["output"].tolist() == ["one one one one one"] * 20


def test_a_change_that_the_task_could_have_made_is_noted():
    notebook = Notebook()
    notebook.run("Agent.answer = lambda self: self.style")
    [note] = notebook.run_beside_a_job("EXAMPLES.append('two')").wait().notes
    assert "EXAMPLES" in note
    assert "mix two versions" in note
    notebook.run("EXAMPLES.pop()")
    assert eb.run(questions(21), notebook.names["task"], resume=True).notes == [note]
