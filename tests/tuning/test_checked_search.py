"""The search and the final check, on something that is no prompt."""

from dataclasses import dataclass
from functools import partial

import evalbench as eb
from evalbench.display.progress import progress_listener
from evalbench.engine.plan import Plan, Settings
from evalbench.store.opening import open_store
from evalbench.tuning.candidates import Terms
from evalbench.tuning.checked_search import CheckedSearch
from evalbench.tuning.runs import Runs


def scaled(x, factor):
    return x * factor


@dataclass
class Factor:
    value: int
    name, reason, reads, picks_cases = "factor", "", ("x",), False
    terms = Terms("factor", ".task")

    @property
    def task(self):
        return partial(scaled, factor=self.value)

    def shows(self, cases):
        return set()


class Counting:
    rewriter = None

    def __init__(self):
        self.seen = set()

    def propose(self, best, earlier, dollars):
        self.seen.update(best.cases.column("x"))
        return Factor(len(earlier) + 1)

    def follow_up(self, dropped):
        return None


def test_an_argument_of_a_function_is_tuned_and_checked_on_cases_that_the_proposer_never_saw():
    data = eb.load([{"x": x, "expected": 3 * x} for x in range(1, 61)])
    plan = Plan.of(data, {"original": Factor(1).task}, [eb.scorers.exact()], Settings(name="factors"))
    proposer = Counting()
    checked = CheckedSearch(
        plan, Factor(1), proposer, 0.4, Runs(plan.settings, open_store(), progress_listener(False), 100)
    )
    checked.run()
    assert [entry.outcome for entry in checked.search.entries[1:]] == ["dropped", "took the lead"]
    assert checked.check.is_better
    assert proposer.seen.isdisjoint(checked.check.analysis.results.cases.column("x"))
