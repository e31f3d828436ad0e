"""`start` and `Job`, outside a notebook."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import evalbench as eb
from evalbench.analysis.analysis import Analysis
from evalbench.analysis.differences import compare
from evalbench.core.scores import FAILED, PASSED
from evalbench.core.table import TrialTable
from evalbench.core.trial import Trial
from evalbench.errors import RepeatedFailure, ResumeError, UsageError
from tests.support.cases import echo, questions, wait_until

EXACT = [eb.scorers.exact()]


class Turnstile:
    """Lets so many calls through, and holds the others until it is opened."""

    def __init__(self, calls):
        self._left = threading.Semaphore(calls)

    def __call__(self, question):
        self._left.acquire()
        return question

    def open(self):
        self._left.release(10_000)


def done(job):
    return int((job.experiment.df["status"] == "ok").sum())


def test_a_job_can_be_read_and_labelled_while_it_runs():
    task = Turnstile(30)
    job = eb.start(questions(100), {"old": lambda: "no", "new": task}, EXACT, concurrency=1, progress=False)
    wait_until(lambda: done(job) == 61 == job.experiment.df.filter(["exact"]).count().sum())  # Scores come later.
    early = job.experiment
    assert job.state == "running"
    assert "/200 trials" in repr(job)
    assert early.compare().verdict.startswith("new is better than old")
    assert "still running, with 139 trials to go" in repr(early)
    assert "resume" not in repr(early)
    assert "anytime-valid" in repr(early)
    assert "fail" in repr(early.diagnose())
    early.add_labels(early.df.query("status == 'ok'").head(3).assign(label="pass"))
    with pytest.raises(TimeoutError, match="still running"):
        job.wait(timeout=0.01)

    task.open()
    exp = job.wait()
    assert (job.state, done(job), exp.df["human"].count()) == ("finished", 200, 3)
    assert (early.df["status"] == "ok").sum() == 61
    assert exp.df["question"].unique().tolist() == [f"q{n}" for n in range(100)]
    assert "anytime" not in repr(exp)
    assert exp == eb.last()


def test_mistakes_are_raised_at_once():
    with pytest.raises(UsageError, match="asks for 'nothing'"):
        eb.start(questions(2), lambda question, nothing: 1)
    with pytest.raises(TypeError, match="repeets"):
        eb.start(questions(2), echo, repeets=2)
    assert eb.history().empty


def test_an_error_that_stops_a_job_is_told_and_then_raised_by_wait(capsys):
    job = eb.start(questions(200), lambda question: 1 / 0, concurrency=1, progress=False)
    told = []
    wait_until(lambda: told.append(capsys.readouterr().err) or "ZeroDivisionError" in "".join(told))
    for _ in range(2):
        with pytest.raises(RepeatedFailure) as raised:
            job.wait()
    assert job.state == "stopped"
    assert len(raised.value.__notes__) == 1


def test_a_job_takes_the_cases_in_a_seeded_order_with_each_cluster_together():
    def order(begin):
        seen = []
        data = [{"n": n, "document": n // 4} for n in range(40)]
        begin(data, lambda n: seen.append(n), cluster_by="document", concurrency=1, progress=False)
        return seen

    first, second = (order(lambda *given, **options: eb.start(*given, **options).wait()) for _ in range(2))
    assert first == second != sorted(first) == order(eb.run)
    assert all(len({n // 4 for n in first[at : at + 4]}) == 1 for at in range(0, 40, 4))


def test_a_job_stopped_by_hand_keeps_its_allowance_until_all_has_run(monkeypatch):
    monkeypatch.setattr("evalbench.engine.runner.GRACE_SECONDS", 0)
    task = Turnstile(7)
    arguments = questions(50), {"old": lambda: "no", "new": task}, EXACT
    job = eb.start(*arguments, concurrency=1, progress=False)
    wait_until(lambda: done(job) == 15)
    with pytest.raises(ResumeError, match="Another run"):
        eb.start(*arguments, resume=True)
    job.stop()
    assert job.state == "stopped"
    # Seven wins would do, had seven cases been planned.
    assert eb.run(questions(7), {"old": lambda: "no", "new": echo}, EXACT).compare().df["p_value"][0] < 0.02
    for exp in (job.wait(), eb.load_experiment(job.experiment.id)):
        assert exp.compare().df["p_value"][0] == pytest.approx(8 / 2**7)
        assert "unclear" in exp.compare().verdict
        assert "resume=True runs the rest" in repr(exp)
    eb.delete_experiment(eb.last().id)
    task.open()
    assert "anytime" not in repr(eb.run(*arguments, resume=True, progress=False))


def looks(template, passes, ends, every):
    """The verdicts that a job would give, if its trials had these outcomes and ended at these times."""
    names = template.variant_names
    trials = [
        Trial(case, names[variant], 0, "ok", scored={"exact": PASSED if passed else FAILED})
        for (case, variant), passed in np.ndenumerate(passes)
    ]
    table = TrialTable.joined([TrialTable.of(trials), TrialTable.blank(1)])
    for now in np.sort(ends, axis=None)[every::every]:
        seen = table.take(np.where(ends.ravel() <= now, np.arange(len(trials)), len(trials)))
        yield compare(Analysis(replace(template, table=seen, state="running")), {1: 0})[0].verdict


@pytest.mark.parametrize("slowness", [0, 60])
def test_equal_variants_that_are_looked_at_all_the_time_seldom_get_a_verdict(slowness):
    """With `slowness`, one variant's wrong answers come late, so that it seems ahead for a long while."""
    finished = eb.start(questions(80), {"a": echo, "b": echo}, EXACT, progress=False).wait()
    launched = finished._analysis.launch_positions[:, None]
    random = np.random.default_rng(0)
    alarms = 0
    for _ in range(60):
        passes = random.random((80, 2)) < 0.5
        ends = launched + random.random((80, 2)) * 8 + slowness * (~passes & [False, True])
        alarms += any(verdict != "unclear" for verdict in looks(finished._results, passes, ends, every=8))
    assert alarms <= 3


def test_two_jobs_keep_separate_bills_and_pay_for_no_other_cell(server):
    model = eb.Model("m", base_url=server.url, api_key="key", price=(1, 2))
    go = threading.Event()

    def ask(question):
        go.wait()
        with ThreadPoolExecutor() as pool:
            return pool.submit(eb.chat, question, model=model).result()

    jobs = [eb.start(questions(size), ask, cache=False, budget=5, progress=False) for size in (3, 5)]
    with ThreadPoolExecutor() as pool:
        pool.submit(eb.chat, "mine", model=model).result()
    go.set()
    paid = [sum(usage.calls for usage in job.wait()._results.spent.values()) for job in jobs]
    assert (paid, len(server.seen)) == ([3, 5], 9)


@pytest.mark.slow
def test_another_process_sees_a_run_in_progress_until_its_process_dies():
    code = "import evalbench as eb, time; eb.start([{'n': 0}, {'n': 600}], lambda n: time.sleep(n)).wait()"
    with subprocess.Popen([sys.executable, "-c", code]) as process:
        try:
            wait_until(lambda: len(eb.history()) and (eb.last().df["status"] == "ok").any())
            assert eb.history()["state"].tolist() == ["running"]
            assert "still running" in repr(eb.last())
            assert "resume" not in repr(eb.last())
        finally:
            process.kill()
    assert "resume=True runs the rest" in repr(eb.last())
    assert "still running" not in repr(eb.last())


@pytest.mark.slow
def test_a_script_that_does_not_wait_is_told_so():
    code = "import evalbench as eb, time; eb.start([{'n': 600}], lambda n: time.sleep(n), progress=False)"
    assert "before job.wait()" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
