import evalbench as eb
from evalbench.display import progress
from evalbench.engine import tally
from tests.support.cases import questions, wait_until


def test_the_time_left_ignores_a_burst_of_quick_trials_at_the_start(monkeypatch):
    """By a clock of its own, 56 trials take no time and the others a second each."""
    now, seen = [0.0], []
    monkeypatch.setattr(tally, "monotonic", lambda: now[0])
    monkeypatch.setattr(progress._Quiet, "update", lambda self, moment: seen.append(moment))

    def task(question):
        if (number := int(question[1:])) in range(56, 66):
            wait_until(lambda: seen and seen[-1].done == number)
            now[0] += 1

    eb.run(questions(200), task, concurrency=1, progress=False)
    assert {moment.seconds_left for moment in seen if moment.done == 56 and not moment.seconds} == {None}
    assert 130 <= next(moment.seconds_left for moment in seen if moment.done == 65) <= 140
