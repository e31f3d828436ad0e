"""`--must-pass`: checking the cases that a query picks, in whichever experiments have them."""

from collections.abc import Sequence

from evalbench.ci.outcomes import Outcome, SuiteResult
from evalbench.errors import GateFailed, UsageError
from evalbench.gates.required_cases import UnknownColumn, matching_trials

_NAME = "the cases that must pass"


def check_must_pass(results: Sequence[SuiteResult], query: str) -> None:
    """Adds an outcome for each experiment that has such cases, or a failure if none has."""
    is_checked = False
    problem = f"No case matches {query!r}."
    for suite in results:
        for experiment in suite.experiments:
            outcome = Outcome(_NAME, "passed")
            unchecked = f"No case of {experiment.name} matches {query!r}."
            try:
                if not matching_trials(experiment._analysis, query, {}).any():
                    suite.remarks.append(unchecked)
                    continue
                experiment.gate(must_pass=query)
            except UnknownColumn as error:
                suite.remarks.append(f"{unchecked} It lacks a column that the query names.")
                problem = f"No case matches. {error}"
                continue
            except (GateFailed, UsageError) as failure:
                outcome.status = "failed" if isinstance(failure, GateFailed) else "error"
                outcome.cause = str(failure)
            suite.outcomes.append(outcome)
            is_checked = True
    if not is_checked:
        results[-1].outcomes.append(Outcome(_NAME, "error", problem))
