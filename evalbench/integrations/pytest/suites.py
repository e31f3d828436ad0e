"""The trials of a pytest run, saved as one experiment for each suite."""

import secrets
from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from evalbench._util.codec import decode
from evalbench.api.experiment import Experiment
from evalbench.data.cases import make_cases
from evalbench.data.records import records_frame
from evalbench.errors import EvalbenchError
from evalbench.integrations.outcome_formats import table
from evalbench.integrations.outcomes import SuiteResult, outcomes_of
from evalbench.scorers.base import UNIT
from evalbench.store import documents
from evalbench.store.database import Database, default_path
from evalbench.store.experiments import Experiments
from evalbench.types.results import Results, ScorerInfo, VariantInfo
from evalbench.types.scores import ScorerResult
from evalbench.types.trial import Trial


def save_suites(records: Iterable[str], *, export: bool) -> tuple[list[str], bool]:
    """What to print, and whether every suite met its `min_scores` and was exported if that was asked for."""
    suites: dict[str, list[Any]] = defaultdict(list)
    for record in map(decode, records):
        suites[record["suite"]].append(record)
    lines, passed = [], True
    for name, tests in sorted(suites.items()):
        tests.sort(key=lambda test: test["row"]["test"])  # Workers finish in any order.
        results, store = _results(name, tests), default_path()
        Experiments(Database(store)).add(results)
        experiment = Experiment(results, store)
        outcomes = outcomes_of(experiment)
        for outcome in outcomes:
            outcome.name = outcome.name.partition("::")[2]
        lines.append(table(SuiteResult(f"{name} (saved as {experiment.id})", outcomes, [experiment])))
        try:
            # Sorted, so that of two minimums for one score the higher stays.
            if minimums := dict(sorted(limit for test in tests for limit in test["min_scores"].items())):
                lines.append(repr(experiment.gate(minimums)))
        except EvalbenchError as error:
            lines.append(str(error))
            passed = False
        try:
            if export:
                project = next(filter(None, (test["langsmith_project"] for test in tests)), None)
                lines.append(repr(experiment.to_langsmith(project, progress=False)))
        except EvalbenchError as error:
            lines.append(str(error))
            passed = False
    return lines, passed


def _results(name: str, tests: list[Any]) -> Results:
    cases = make_cases(records_frame([test["row"] for test in tests], name), id_column="test")
    scorers = {"passed": ScorerInfo("passed", "the test's own assertions", scale=UNIT)}
    for scorer in (documents.load_scorer(scorer) for test in tests for scorer in test["scorers"]):
        scorers.setdefault(scorer.name, scorer)
    trials = [
        documents.load_record(Trial(case, "test", 0), test["output"], test["trial"]) for case, test in enumerate(tests)
    ]
    for trial in trials:
        # Another test's scorer does not apply to this one.
        trial.scored = {scorer: ScorerResult({}) for scorer in scorers} | trial.scored
    variants = [VariantInfo("test", "pytest")]
    results = Results(
        secrets.token_hex(6),
        name,
        datetime.now(UTC).isoformat(timespec="microseconds"),
        cases,
        variants,
        list(scorers.values()),
        state="finished",
        trials=trials,
    )
    for payment in (payment for test in tests for payment in test["paid"]):
        [(payer, usage)] = documents.load_payments([payment]).items()
        results.spent[payer] = results.spent[payer] + usage if payer in results.spent else usage
    return results
