"""`Experiment`: the result of a run."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import pandas as pd

from evalbench._util.frames import frame
from evalbench.analysis.agreement import Costs
from evalbench.analysis.calibration import Labelled
from evalbench.analysis.classification import class_scores, confusion_matrix
from evalbench.analysis.comparison import against
from evalbench.analysis.coverage import Coverage, coverage
from evalbench.analysis.gates import Limits
from evalbench.analysis.labels import align_labels
from evalbench.analysis.pairing import pair
from evalbench.analysis.scores import Analysis
from evalbench.analysis.summary import pass_rates, summary
from evalbench.analysis.usage import usage_table
from evalbench.api.calibration import Calibration
from evalbench.api.comparison import Comparison
from evalbench.api.confusion import Confusion
from evalbench.api.gating import Gate, Rules, gate
from evalbench.api.pairwise import Pairwise
from evalbench.api.viewing import Viewable
from evalbench.engine.driving import drive, require_sync_context
from evalbench.engine.planning import plan_scoring
from evalbench.engine.scorers import split_scorers
from evalbench.engine.settings import Settings
from evalbench.errors import UsageError
from evalbench.export.langsmith.receipt import Receipt
from evalbench.export.withholding import only_columns
from evalbench.models.model import Model
from evalbench.scorers.judges.judge import State
from evalbench.scorers.judges.pairwise import DEFAULT_CRITERIA, PairwiseJudge
from evalbench.store.database import Database, default_path
from evalbench.store.serial import same_results
from evalbench.types.results import Results
from evalbench.views.display import Display
from evalbench.views.progress import progress_listener


class Experiment(Viewable):
    """The trials of one `run`. Leave it as the last line of a cell to see the verdict and every case.

    Get one from `run`, `last`, `load_experiment` or `read_parquet`.
    """

    def __init__(self, results: Results, store: Path | None = None) -> None:
        self._results, self._store = results, store
        self._analysis = Analysis(results)
        self._shown: Display | None = None
        self._passed_a_gate = False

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
    def notes(self) -> list[str]:
        """What a reader should know about how it was run."""
        return list(self._results.notes)

    @property
    def df(self) -> pd.DataFrame:
        """One row for each trial, in the data's order: the data's columns, the output, scores and usage.

        `status` is `ok`, `failed` (the task raised or timed out), `unavailable` (the provider was down) or
        `not_run`. A data column that clashes with one of these is kept as `data.<name>`. Changing the frame
        does not change the experiment.
        """
        return self._analysis.frame.copy(deep=False)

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
        return summary(self._analysis, by)

    def usage(self) -> pd.DataFrame:
        """Model calls, tokens, dollars and latency: a row for each variant, then for each judge.

        `cost` describes the system, so it counts a cached call at its first price; `spent` is what this
        experiment really paid. `latency` is the median in seconds. What is not known is NaN, never 0.
        """
        return usage_table(self._results)

    def compare(self, baseline: "str | Experiment | None" = None) -> Comparison:
        """Compare the other variants with one of them, by default the first, or all with an earlier experiment."""
        if isinstance(baseline, Experiment):
            return compare(baseline, self)
        if len(self._results.variants) < 2:
            raise UsageError("There is only one variant. To compare two experiments, use eb.compare(old, new).")
        position = 0 if baseline is None else self._analysis.variant(baseline)
        return Comparison(self._analysis, against(self._analysis, position))

    def pass_at_k(self, score: str | None = None) -> pd.DataFrame:
        """For each k up to the repeats: the chance that any of k tries passes, `pass@k`, and that all do, `pass^k`.

        Where the tries are rows of the data, name the column that ties them together with `cluster_by=`.

        Args:
            score: A pass/fail score; by default, the primary one.
        """
        return pass_rates(self._analysis, self._analysis.score(score))

    def confusion(self, predicted: str | None = None) -> Confusion:
        """The confusion matrix, precision, recall and F1 of a task whose outputs are labels.

        Letter case and a final full stop do not count. An output that is no expected label counts as
        `(other)`, and a failed trial as `(failed)`.

        Args:
            predicted: A score whose labels to use in place of the outputs.
        """
        matrix = confusion_matrix(self._analysis, predicted)
        return Confusion(matrix, class_scores(matrix))

    def coverage(self, tools: Collection[str] | None = None) -> Coverage:
        """Which tasks ran, which tools and paths were exercised, and what the scorers check at all.

        Args:
            tools: All the tools that the agent has. By default, those that the scorers expect.
        """
        return coverage(self._analysis, tools)

    def gate(
        self,
        min_scores: Mapping[str, float] | None = None,
        *,
        max_scores: Mapping[str, float] | None = None,
        max_cost: float | None = None,
        max_latency: float | None = None,
        baseline: "str | Experiment | None" = None,
        max_drop: float | None = None,
        variant: str | None = None,
        allow_gaps: bool = False,
        **minimums: float,
    ) -> Gate:
        """Raise an `AssertionError` that lists every limit that is not met.

            exp.gate(exact=0.9, max_latency=2, baseline=eb.read_parquet("main.parquet"))

        Args:
            min_scores: The lowest mean allowed for each score. Keywords such as `exact=0.9` say the same.
            max_scores: The highest mean allowed for each score.
            max_cost: Dollars for all of a variant's trials together. An unknown cost fails.
            max_latency: Seconds, for the 95th percentile of a variant's trials.
            baseline: A variant's name or an earlier experiment. It fails if any score, the primary score
                on any slice, or the macro F1 of class labels is clearly worse than there.
            max_drop: Also fail unless the interval rules out a larger drop than this in the primary score.
            variant: The one to check. By default, all but the baseline.
            allow_gaps: Trials that did not run, met an outage or could not be graded fail the gate, and so do
                cases that only the baseline has. With this, gaps only count against the minimums and maximums.
        """
        if not isinstance(baseline, str | Experiment | None):
            raise UsageError(
                f"baseline is a variant's name or an experiment. For a file: eb.read_parquet({baseline!r})."
            )
        if not all(isinstance(bounds, Mapping | None) for bounds in (min_scores, max_scores)):
            raise UsageError("A limit needs the name of its score, as in gate(exact=0.9).")
        limits = Limits({**(min_scores or {}), **minimums}, max_scores or {}, max_cost, max_latency)
        earlier = baseline._analysis if isinstance(baseline, Experiment) else None
        reference = self._analysis.variant(baseline) if isinstance(baseline, str) else earlier
        passed = gate(self._analysis, variant, Rules(limits, reference, max_drop, allow_gaps))
        self._passed_a_gate |= bool(limits.min_scores or limits.max_scores or baseline is not None)
        return passed

    def score(
        self,
        *scorers: Callable[..., Any],
        concurrency: int = Settings.concurrency,
        timeout: float | None = Settings.timeout,
        budget: float | None = None,
        executor: Any = None,
        progress: bool = True,
        **named: Callable[..., Any],
    ) -> "Experiment":
        """Score the saved outputs, save the new columns to this experiment, and return it. No task runs.

            exp.score(eb.scorers.levenshtein(), short=lambda output: len(output) < 40)

        Scoring again under the same name, or with a new version of the same function, replaces that column.
        The other arguments are those of `run`.
        """
        unnamed, in_dict = split_scorers(scorers[0] if len(scorers) == 1 else scorers)
        self._score(
            unnamed, in_dict | named, Settings(concurrency, timeout, budget=budget, executor=executor), progress
        )
        return self

    def pairwise(
        self,
        variant: str,
        baseline: str,
        *,
        model: str | Model,
        criteria: str = DEFAULT_CRITERIA,
        state: State = "input",
        concurrency: int = Settings.concurrency,
        progress: bool = True,
        **params: Any,
    ) -> Pairwise:
        """Have a judge pick the better of two variants' outputs for each case, in both orders.

        The shares of each comparison are saved as the score `"<variant> vs <baseline>"`. A failed trial loses.

        Args:
            model: As for `scorers.judge`, and so are `**params`.
            criteria: What makes one output better, in your own words.
            state: What the judge sees beside the two outputs: data columns, or `expected`.
        """
        if self._analysis.variant(variant) == self._analysis.variant(baseline):
            raise UsageError("pairwise needs two different variants.")
        judge = PairwiseJudge(self._results, (variant, baseline), criteria, Model.of(model), state, params)
        name = f"{variant} vs {baseline}"
        self._score([], {name: judge}, Settings(concurrency), progress)
        return Pairwise(self._analysis, name, variant, baseline)

    def calibrate(
        self,
        score: str,
        labels: "str | Mapping[str, str] | pd.Series[Any] | pd.DataFrame",
        *,
        threshold: float | None = None,
        false_positive_cost: float = 1.0,
        false_negative_cost: float = 1.0,
    ) -> Calibration:
        """Check a judge against people's labels for some of the trials, and correct its mean by them.

            sample = exp.df.sample(100)[["case", "variant", "repeat", "output"]]
            exp.calibrate("correct", sample.assign(label=[...]))

        Args:
            score: The judge's score.
            labels: People's answers to the same question: yes or no, numbers on the score's scale, or its
                labels. Give a score or data column, a dict of data columns by variant, or a DataFrame with
                a `label` column and columns of `df` that say which trial each row is for. Blanks are skipped.
            threshold: Where a numeric score counts as yes, for agreement and kappa. By default, halfway.
            false_positive_cost: What a wrong yes costs, for choosing the best threshold.
            false_negative_cost: What a wrong no costs.
        """
        labelled = Labelled(self._analysis, score, align_labels(self._analysis, labels), threshold)
        return Calibration(labelled, Costs(false_positive_cost, false_negative_cost))

    def to_parquet(self, path: str | os.PathLike[str]) -> Path:
        """Write `df` as one flat file that pandas or DuckDB can read, and `read_parquet` gives back whole.

        A column of mixed or nested values is written as JSON text.
        """
        from evalbench.export import parquet

        parquet.write(self._results, self._analysis.scores, target := Path(path).expanduser())
        return target

    def to_langsmith(
        self,
        project: str | None = None,
        *,
        dataset: str | None = None,
        columns: Sequence[str] | None = None,
        extend_retention: bool = False,
        api_key: str | None = None,
        api_url: str | None = None,
        progress: bool = True,
    ) -> Receipt:
        """Send this to LangSmith, as one dataset and an experiment for each variant, and return the links.

        Calling it again sends only what is missing or has changed. Data loaded from a LangSmith dataset
        goes onto those examples. Scores of a tracing project's own outputs become feedback on its runs.

        Args:
            project: What the experiments' names start with. By default, this one's name.
            dataset: The dataset to create or add to. By default it is named like the project.
            columns: The data columns that may leave this machine, as for `to_html`.
            extend_retention: Let feedback move traces to LangSmith's longer and dearer retention.
            api_key: By default, `LANGSMITH_API_KEY`.
            api_url: By default, `LANGSMITH_ENDPOINT` or the hosted service.
        """
        from evalbench.export.langsmith.client import LangSmith
        from evalbench.export.langsmith.upload import Upload

        shared = only_columns(self._results, columns, self._analysis.scores)
        service, database = LangSmith(api_key, api_url), Database(self._store)
        return Upload(service, self._results, shared, database, progress_listener(progress), extend_retention).send(
            project, dataset
        )

    def _score(self, unnamed: Sequence[Any], named: Mapping[str, Any], settings: Settings, progress: bool) -> None:
        require_sync_context()
        try:
            drive(
                plan_scoring(
                    self._results,
                    unnamed,
                    named,
                    settings=settings,
                    store=self._home(),
                    listener=progress_listener(progress),
                )
            )
        finally:
            self._changed()

    def _home(self) -> Path:
        """The store that it is in or, if it came from a file, is about to enter."""
        self._store = self._store or default_path()
        return self._store

    def _changed(self) -> None:
        self._analysis = Analysis(self._results)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Experiment) and same_results(self._results, other._results)

    def __hash__(self) -> int:
        return hash(self.id)

    @property
    def _display(self) -> Display:
        if self._shown is None or self._shown.analysis is not self._analysis:
            self._shown = Display(self._analysis, against(self._analysis, 0))
        return self._shown


def compare(baseline: Experiment, *others: Experiment, on: str | Sequence[str] | None = None) -> Comparison:
    """Compare experiments with a baseline, on the cases and scores that all of them have.

        eb.compare(eb.load_experiment("before"), eb.last()).regressions()

    Each variant is compared with the baseline's variant of the same name, or else with its first. Cases
    without a partner, and inputs or expected answers that changed, are reported in `.notes` and on display.

    Where labels or a scorer changed, an output that both sides gave gets the newer grade, and the other changed
    cases are left out and counted. Cases that were picked by one side's results get no verdict.

    Args:
        on: The columns that identify a case. By default the `id=` column, or else the shared input columns.
    """
    experiments = [baseline, *others]
    if not others or not all(isinstance(experiment, Experiment) for experiment in experiments):
        raise UsageError(
            "compare takes two or more experiments. load_experiment and read_parquet open saved ones, and "
            "exp.compare(name) compares the variants of one."
        )
    paired = pair([experiment._analysis for experiment in experiments], on)
    return Comparison(paired.analysis, paired.baselines, paired.notes)
