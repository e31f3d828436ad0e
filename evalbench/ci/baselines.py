"""`--baseline`: finding the runs to compare with, and checking new ones against them."""

from collections.abc import Iterator, Sequence
from itertools import count, islice, takewhile
from pathlib import Path

from evalbench.ci.outcomes import Outcome, SuiteResult
from evalbench.errors import GateFailed, UsageError
from evalbench.experiment.experiment import Experiment
from evalbench.experiment.saved import finished_runs, open_experiment

CHECKED_NOTE = "This run was checked against a baseline, so --baseline with its name does not choose it."
"""Saved with such a run. Otherwise a regression would fail once, and then be the baseline of the next run."""


def find_baselines(given: str) -> list[Experiment]:
    """An id, a name, a commit, or a Parquet file together with those that `--parquet` wrote beside it."""
    first = open_experiment(given)
    if given != first.name:
        others = takewhile(Path.is_file, islice(numbered(Path(given)), 1, None))
        return [first, *(open_experiment(str(file)) for file in others)]
    if (found := next((run for run in finished_runs(given) if CHECKED_NOTE not in run.notes), None)) is None:
        raise UsageError(
            f"No run named {given!r} was finished without --baseline. Make one, or give an id from `evalbench history`."
        )
    return [found]


def numbered(path: Path) -> Iterator[Path]:
    """Where to write each of several experiments: `a.parquet`, `a-2.parquet` and so on."""
    yield path
    yield from (path.with_stem(f"{path.stem}-{number}") for number in count(2))


def check_baselines(results: Sequence[SuiteResult], baselines: Sequence[Experiment]) -> None:
    """Adds an outcome for each experiment. Its baseline is the next of its name, or the only one there is."""
    every = [(suite, experiment) for suite in results for experiment in suite.experiments]
    unused = list(baselines)
    for suite, experiment in every:
        outcome = Outcome("no clear regression against the baseline", "passed")
        matches = [at for at, one in enumerate(unused) if one.name == experiment.name or len(every) == len(unused) == 1]
        try:
            if not matches:
                raise UsageError(f"No baseline is named {experiment.name!r}. Write new ones with --parquet.")
            suite.baselines[experiment.id] = baseline = unused.pop(matches[0])
            suite.remarks.append(repr(experiment.gate(baseline=baseline)))
        except (GateFailed, UsageError) as failure:
            outcome.status = "failed" if isinstance(failure, GateFailed) else "error"
            outcome.cause = str(failure)
        suite.outcomes.append(outcome)
