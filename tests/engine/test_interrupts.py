"""Ctrl-C can arrive after any call that the waiting thread makes."""

import sys
from contextlib import contextmanager
from itertools import count

import evalbench as eb
from evalbench.engine.runner import Runner
from tests.support.cases import echo, questions

WAITING = Runner.wait.__code__


@contextmanager
def interrupting(after_calls):
    """Counted from the start of the wait for a run. It gives a list that is empty if the run ended first."""
    calls, raised = [], []

    def watch(frame, event, argument):
        if event == "return" and frame.f_code is WAITING:
            sys.setprofile(None)
        elif event in ("call", "c_return") and (calls or frame.f_back.f_code is WAITING):
            calls.append(event)
            if len(calls) > after_calls:
                raised.append(KeyboardInterrupt())
                raise raised[0]

    sys.setprofile(watch)
    try:
        yield raised
    except KeyboardInterrupt:
        assert raised
    finally:
        sys.setprofile(None)


def test_a_run_can_be_resumed_wherever_the_interrupt_fell():
    for moment in count(2):
        with interrupting(moment) as raised:
            eb.run(questions(2), echo, name=str(moment), progress=False)
        resumed = eb.run(questions(2), echo, name=str(moment), progress=False, resume=True)
        assert resumed.df["output"].tolist() == ["q0", "q1"]
        if not raised:
            break
    assert moment > 10
