"""`Experiment`: the result of a run."""

import os
from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import pandas as pd

from evalbench.analysis.measures import Measured
from evalbench.analysis.summary import summary
from evalbench.analysis.usage import usage_table
from evalbench.core.frames import frame
from evalbench.core.results import Results
from evalbench.core.serial import same_results
from evalbench.engine.driving import drive, require_sync_context
from evalbench.engine.graders import split_scorers
from evalbench.engine.planning import plan_scoring
from evalbench.engine.runner import Settings
from evalbench.store.database import default_path
from evalbench.views.overview import as_plain_text, overview
from evalbench.views.progress import watcher


class Experiment:
    """The trials of one `run`. Leave it as the last line of a cell to see its summary.

    Get one from `run`, `last`, `load_experiment` or `read_parquet`.
    """

    def __init__(self, results: Results, store: Path | None = None) -> None:
        self._results, self._store = results, store
        self._measured = Measured(results)

    @property
    def id(self) -> str:
        return self._results.id

    @property
    def name(self) -> str:
        return self._results.name

    @property
    def created(self) -> datetime:
        return datetime.fromisoformat(self._results.created)

    @property
    def df(self) -> pd.DataFrame:
        """One row for each trial, in the data's order: the data's columns, the output, scores and usage.

        `status` is `ok`, `failed` (the task raised or timed out), `unavailable` (the provider was down) or
        `not_run`. A data column that clashes with one of these is kept as `data.<name>`. Changing the frame
        does not change the experiment.
        """
        return self._measured.frame.copy(deep=False)

    @property
    def variants(self) -> pd.DataFrame:
        """What was run: each variant's prompt or source code, and its model and parameters."""
        variants = self._results.variants
        columns = {"variant": "name", "source": "source", "parameters": "parameters"}
        return frame({name: [getattr(variant, part) for variant in variants] for name, part in columns.items()})

    def summary(self, by: str | Sequence[str] | None = None) -> pd.DataFrame:
        """Each variant's `mean` on each score, with a 95% interval from `low` to `high`.

        Repeats are averaged first, so the unit is the case. `scored` of the `cases` have a value, and
        `errors` counts the trials that failed, were unavailable or could not be graded. A label score has a
        row for each label's share, such as `tone=polite`.

        Args:
            by: One or more data columns, to get these rows for each group of cases.
        """
        return summary(self._measured, by)

    def usage(self) -> pd.DataFrame:
        """Model calls, tokens, dollars and latency: a row for each variant, then for each judge.

        `cost` describes the system, so it counts a cached call at its first price; `spent` is what this
        experiment really paid. `latency` is the median in seconds. What is not known is NaN, never 0.
        """
        return usage_table(self._results)

    def score(
        self,
        *scorers: Callable[..., Any],
        concurrency: int = Settings.concurrency,
        timeout: float | None = Settings.timeout,
        progress: bool = True,
        **named: Callable[..., Any],
    ) -> "Experiment":
        """Score the saved outputs, save the new columns to this experiment, and return it. No task runs.

            exp.score(eb.scorers.levenshtein(), short=lambda output: len(output) < 40)

        Scoring again under the same name, or with a new version of the same function, replaces that column.
        """
        require_sync_context()
        unnamed, in_dict = split_scorers(scorers[0] if len(scorers) == 1 else scorers)
        self._store = self._store or default_path()
        try:
            drive(
                plan_scoring(
                    self._results,
                    unnamed,
                    in_dict | named,
                    settings=Settings(concurrency, timeout),
                    store=self._store,
                    watcher=watcher(progress),
                )
            )
        finally:
            self._measured = Measured(self._results)
        return self

    def to_parquet(self, path: str | os.PathLike[str]) -> Path:
        """Write `df` as one flat file that pandas or DuckDB can read, and `read_parquet` gives back whole.

        A column of mixed or nested values is written as JSON text.
        """
        from evalbench.export import parquet

        parquet.write(self._results, self._measured.scores, target := Path(path).expanduser())
        return target

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Experiment) and same_results(self._results, other._results)

    def __hash__(self) -> int:
        return hash(self.id)

    def __repr__(self) -> str:
        return as_plain_text(overview(self._measured))
