"""`Experiment`: the result of a run."""

import os
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, overload

import pandas as pd

from evalbench._util.frames import IS_PANDAS_2, frame
from evalbench._util.names import listing
from evalbench.analysis.compared import Compared
from evalbench.analysis.coverage import Coverage, coverage
from evalbench.analysis.differences import against
from evalbench.analysis.frames import spans_frame
from evalbench.analysis.ranking import effects, effects_table, standings, standings_table
from evalbench.analysis.stored import StoredResults
from evalbench.analysis.summary import pass_rates, summary, with_saved_estimates
from evalbench.analysis.usage import usage_table
from evalbench.cascades.search import Search
from evalbench.cascades.wording import leaderboard_advice
from evalbench.connectors.langsmith.receipt import Receipt
from evalbench.diagnosis.diagnosis import Diagnosis, diagnose_notes, make_diagnosis
from evalbench.diagnosis.top_findings import DiagnosedDisplay
from evalbench.display.confusion import Confusion
from evalbench.display.display import Display
from evalbench.display.pairwise import Pairwise
from evalbench.display.progress import progress_listener
from evalbench.engine.plan import Plan, Settings
from evalbench.engine.runner import require_sync_context
from evalbench.engine.scorers import NamedScorers, name_scorers
from evalbench.engine.trial_runner import TrialRunner
from evalbench.errors import UsageError
from evalbench.experiment.choice import Choice
from evalbench.experiment.comparison import Comparison
from evalbench.experiment.viewable import Viewable
from evalbench.gates.checks import Limits
from evalbench.gates.gate import Gate, gate
from evalbench.gates.required_cases import MustPass, requirements
from evalbench.labelling.agreement import Costs
from evalbench.labelling.bars import checked_bars
from evalbench.labelling.calibration import Calibration
from evalbench.labelling.corrections import corrected_data
from evalbench.labelling.given_labels import GivenLabels
from evalbench.labelling.judge_ranking import JudgeRanking
from evalbench.labelling.labelled_score import Labelled
from evalbench.labelling.review import AddedLabels, add_labels, write_workbook
from evalbench.models.model import Model
from evalbench.scorers.judges.judge import State
from evalbench.scorers.judges.pairwise import DEFAULT_CRITERIA, PairwiseJudge
from evalbench.store.documents import same_results
from evalbench.store.objects import objects_in
from evalbench.store.opening import open_store
from evalbench.withholding.shareable import shareable

if TYPE_CHECKING:
    from evalbench.tuning.judges.alignment import Alignment


class Experiment(StoredResults, Viewable):
    """The trials of one `run`. Leave it as the last line of a cell to see the verdict and every case.

    Get one from `run`, `last`, `load_experiment` or `read_parquet`.
    """

    _shown: Display | None = None
    _passed_a_gate = False
    _tasks: Mapping[str, Any] = MappingProxyType({})

    @property
    def id(self) -> str:
        """Its unique id, which `load_experiment` takes."""
        return self._results.id

    @property
    def name(self) -> str:
        """The name that was passed to `run`, or one made from the variants' names."""
        return self._results.name

    @property
    def created(self) -> datetime:
        """When its first run started."""
        return datetime.fromisoformat(self._results.created)

    @property
    def notes(self) -> list[str]:
        """Remarks about how the experiment was run, which matter when you read its results."""
        return list(self._results.notes)

    @property
    def metadata(self) -> dict[str, Any]:
        """What was passed to `run` as `metadata=`."""
        return deepcopy(self._results.metadata)

    @property
    def commit(self) -> str | None:
        """The git commit of the working folder at the latest run, with `-dirty` if a tracked file had changed."""
        return self._results.commit

    @property
    def df(self) -> pd.DataFrame:
        """One row for each trial, in the data's order: the data's columns, the output, scores and usage.

        `status` is `ok`, `failed` (the task raised or timed out), `unavailable` (the provider was down) or
        `not_run`. A data column that clashes with one of these is kept as `data.<name>`. Changing the frame
        does not change the experiment.
        """
        return self._analysis.frame.copy(deep=IS_PANDAS_2)

    @property
    def spans(self) -> pd.DataFrame:
        """One row for each model call, tool call and step in each trial.

        `case`, `variant` and `repeat` say which trial. `span` numbers a trial's spans, and `parent` is the one that it
        happened in. `start` and `end` are in UTC, and empty for what an agent only reported afterwards. `seconds`
        leaves out the `wait` for rate limits. A model's `input` is a list of messages, and its `output` a message.
        """
        return spans_frame(self._results)

    def cases(self, query: str | None = None) -> pd.DataFrame:
        """The original data rows of the trials that match a pandas query on `df`, each once, ready for `run`.

            hard = exp.cases("variant == 'new' and not exact")

        With no query, it gives all of them.
        """
        results, trials = self._results, self.df
        try:
            chosen = trials if query is None else trials.query(query, level=1)
        except Exception as error:
            raise UsageError(
                f"Cannot use the query {query!r}: {error}. The columns are {listing(trials.columns)}."
            ) from None
        rows = results.cases.take(sorted({results.place(position)[0] for position in chosen.index}))
        return frame({name: rows.column(name) for name in rows.columns})

    @property
    def variants(self) -> pd.DataFrame:
        """What was run: each variant's prompt or source code, and its model and parameters."""
        variants = self._results.variants
        columns = {"variant": "name", "source": "source", "parameters": "parameters"}
        return frame({name: [getattr(variant, part) for variant in variants] for name, part in columns.items()})

    def summary(self, by: str | Sequence[str] | None = None) -> pd.DataFrame:
        """Each variant's `mean` on each score, with a 95% interval from `low` to `high`.

        Repeats are averaged first, so the unit is the case. `scored` is how many of the `cases` have a score, and
        `errors` counts the trials that failed, were unavailable or could not be scored. A label score has a row for
        each label's share, such as `tone=polite`.

        Where errors left trials without a score, `mean` counts them as the worst and `mean_at_best` as the best, and
        the interval covers both. Otherwise the two are equal. People's labels count only if they were drawn at random,
        or cover nearly all the outputs.

        Args:
            by: One or more data columns, to get these rows for each group of cases.
        """
        return summary(self._analysis, by)

    def usage(self) -> pd.DataFrame:
        """Model calls, tokens, dollars and latency: a row for each variant, then for each judge.

        `cost` is what the calls would cost without the cache, and `spent` is what this experiment really paid.
        `latency` is the median in seconds, and `scores` names those that a judge gives. What is not known is NaN.
        """
        return usage_table(self._results)

    def compare(self, baseline: "str | Experiment | None" = None) -> Comparison:
        """Compare the variants with a baseline: a variant's name (by default the first), or an earlier experiment."""
        if isinstance(baseline, Experiment):
            return compare(baseline, self)
        if len(self._results.variants) < 2:
            raise UsageError("There is only one variant. To compare two experiments, use eb.compare(old, new).")
        return Comparison(Compared([self], baseline))

    def diagnose(
        self,
        score: str | None = None,
        *,
        model: str | Model | None = None,
        notes: str | None = None,
        threshold: float | None = None,
        budget: float | None = None,
        concurrency: int = Settings.concurrency,
        progress: bool = True,
    ) -> Diagnosis:
        """Say why trials fail: each finding is a sentence with its counts, a next step and its trials.

        It looks for missing and cut-off answers, right answers in the wrong form, crashes, weak slices, long inputs,
        tools that go with failure, suspect labels and flaky cases. That takes no model and costs nothing.

        Args:
            score: The score to use. By default, the primary one.
            model: Also have this model read the failures that have no plain cause, and sort them into themes.
            notes: In place of all that, group the notes that people wrote with these labels, such as `"human"`, into
                themes. Without `model`, equal notes are grouped.
            threshold: For a numeric score, the worst value that still passes. By default it is the middle of the
                score's range or, if it has none, the worst quarter of the trials fail.
            budget: The most dollars to spend on themes. `concurrency` and `progress` are as for `run`.
        """
        settings = Settings(budget=budget, concurrency=concurrency, progress=progress)
        if notes is not None and (score is not None or threshold is not None):
            raise UsageError("notes= groups all the notes, whatever the scores. Leave out score and threshold.")
        try:
            if notes is not None:
                return diagnose_notes(self._analysis, notes, model, settings, self._store)
            return make_diagnosis(self._analysis, score, None, model, settings, self._store, threshold)
        finally:
            if model is not None and self._store is not None:  # The themes' cost is part of what it has spent.
                self._take(replace(self._results, payments=self._saved().payments()))

    def rank(self, score: str | None = None) -> pd.DataFrame:
        """A leaderboard, best first: each variant's `mean`, with a 95% interval from `low` to `high`, and its `rank`.

        `max_drop` is how much worse than the leader a variant could be, with 95% confidence for all of them at once.
        `tied_with_best` only means that no comparison shows it to be worse. `cost` and `latency` are means per trial,
        in dollars and seconds. `pareto` marks the variants that no other beats on both the mean and the cost. `scored`
        is how many cases have a score, which differs between variants after `stop_early`. `mean_at_best` is as in
        `summary`.

        Args:
            score: The score to use. By default, the primary one.
        """
        return standings_table(standings(self._analysis, self._analysis.directed_score(score)))

    def cheapest(
        self,
        max_drop: float,
        *,
        baseline: str | None = None,
        score: str | None = None,
        save: Literal["cost", "latency"] = "cost",
        costs: Mapping[str, float] | None = None,
    ) -> Choice:
        """Find the cheapest setup that is proved to be within `max_drop` of the baseline. It makes no new call.

            choice = exp.cheapest(0.02)
            choice.task(question="...")

        It tries each variant alone, each one handing over to the baseline when its `output.confidence` is low, and each
        two handing over when they disagree. Allowing for all of that, the chance that the choice loses more than
        `max_drop` is at most 5%. Where nothing is proved, the choice is the baseline.

        Args:
            max_drop: The loss that you accept, in the score's units: 0.02 is 2 points of a pass rate.
            baseline: The variant to keep up with. By default, the leader, unless people clearly prefer another.
            score: The score or metric to use. By default, the primary one.
            save: What to have less of.
            costs: The dollars that one trial costs, for variants whose price is unknown or is not the one that you pay.
        """
        search_in = partial(Search, max_drop=max_drop, baseline=baseline, score=score, measure=save, costs=costs)
        return Choice(self._analysis, search_in, self._tasks, self._shared_display)

    def effects(self, score: str | None = None) -> pd.DataFrame:
        """The average effect of each setting of a `grid`: a row for each `value`, compared with the first value.

        Both are averaged over the same settings of the other axes. The other columns are those of a comparison.

        Args:
            score: The score to use. By default, the primary one.
        """
        if not any(variant.axes for variant in self._results.variants):
            raise UsageError("These variants have no axes. Make them with eb.grid, and keep the names that it gives.")
        return effects_table(effects(self._analysis, self._analysis.directed_score(score)))

    def pass_at_k(self, score: str | None = None) -> pd.DataFrame:
        """For each k up to the repeats: the chance that any of k tries passes, `pass@k`, and that all do, `pass^k`.

        `errors` counts the trials that an outage or a scorer's error left without a score. They count as failures.
        If each try is a separate row of the data, pass `run` the column that identifies the case as `cluster_by=`.

        Args:
            score: A pass/fail score; by default, the primary one.
        """
        return pass_rates(self._analysis, self._analysis.score(score))

    def confusion(self, predicted: str | None = None, *, field: str | None = None) -> Confusion:
        """The confusion matrix, precision, recall and F1 of a task whose outputs are labels.

        Letter case and a final full stop do not count. An output that is no expected label counts as
        `(other)`, and a failed trial as `(failed)`.

        Args:
            predicted: A score whose labels to use in place of the outputs, or a metric, for the labels that it read.
            field: A dotted path into a structured output, or `"output.name"` for a logged value.
        """
        return Confusion(self._analysis, predicted, field)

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
        must_pass: MustPass | None = None,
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
            must_pass: A query on `df`, such as `"source == 'incident'"`. Each trial that matches must pass every
                pass/fail score, and reach the middle of every score that has a range. To choose the scores, give a
                query for each: `{"exact": "source == 'incident'"}`.
            variant: The one to check. By default, all but the baseline.
            allow_gaps: Do not fail just because trials did not run, met an outage or could not be scored, or because
                many of the baseline's cases are gone. Gaps still count against the limits and `must_pass`.
        """
        limits = Limits.of(min_scores, minimums, max_scores, max_cost, max_latency)
        caller = sys._getframe(1)
        required = requirements(self._analysis, must_pass, {**caller.f_globals, **caller.f_locals})
        passed = gate(self._analysis, variant, limits, required, baseline, max_drop, allow_gaps, describe=self.__repr__)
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

        Scoring again under the same name, or with a new version of the same function, replaces that column. So
        does a built-in scorer with other options, such as `exact(ignore_case=True)` after `exact()`.
        The other arguments are those of `run`.
        """
        given = [*name_scorers(scorers[0] if len(scorers) == 1 else scorers), *named.items()]
        settings = Settings(
            concurrency=concurrency, timeout=timeout, budget=budget, executor=executor, progress=progress
        )
        if not given:
            raise UsageError("score needs a scorer, as in exp.score(eb.scorers.exact()).")
        self._score(given, settings)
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

        The result of each pair is saved as the score `"<variant> vs <baseline>"`. A failed trial loses.

        Args:
            model: As for `scorers.judge`, and so are `**params`.
            criteria: What makes one output better, in your own words.
            state: What the judge sees beside the two outputs: data columns, or `expected`.
        """
        if self._analysis.variant(variant) == self._analysis.variant(baseline):
            raise UsageError("pairwise needs two different variants.")
        self._reload()
        judge = PairwiseJudge(self._results, (variant, baseline), criteria, Model.of(model), state, params)
        name = f"{variant} vs {baseline}"
        self._score([(name, judge)], Settings(concurrency=concurrency, progress=progress))
        return Pairwise(self._analysis, name, variant, baseline)

    @overload
    def calibrate(self, score: str, labels: GivenLabels, **options: float | None) -> Calibration: ...

    @overload
    def calibrate(self, score: list[str], labels: GivenLabels, **options: float | None) -> JudgeRanking: ...

    def calibrate(  # type: ignore[misc]
        self,
        score: str | list[str],
        labels: GivenLabels,
        *,
        min_kappa: float | None = None,
        min_agreement: float | None = None,
        min_sensitivity: float | None = None,
        min_specificity: float | None = None,
        threshold: float | None = None,
        false_positive_cost: float = 1.0,
        false_negative_cost: float = 1.0,
    ) -> Calibration | JudgeRanking:
        """Measure how well a judge agrees with people's labels, and use the labels to correct the judge's mean.

            sample = exp.df.sample(100)[["case", "variant", "repeat", "output"]]
            exp.calibrate("correct", sample.assign(label=[...]))

        Args:
            score: The judge's score, or a list of several to find out which agrees best, and at what cost.
            labels: People's answers to the same question: yes or no, numbers on the score's scale, or its
                labels. Give a score or data column, a dict of data columns by variant, or a DataFrame with
                a `label` column and columns of `df` that say which trial each row is for. Blanks are skipped.
            min_kappa: The bar for trusting the judge. It is 0.6 unless you set this or another.
            min_agreement: The share of outputs on which it must agree with people.
            min_sensitivity: How often it must say yes where people do.
            min_specificity: How often it must say no where people do.
            threshold: Where a numeric score counts as yes, for agreement and kappa. By default, halfway.
            false_positive_cost: What a wrong yes costs, for choosing the best threshold.
            false_negative_cost: What a wrong no costs.
        """
        bars = checked_bars(
            kappa=min_kappa, agreement=min_agreement, sensitivity=min_sensitivity, specificity=min_specificity
        )
        costs = Costs(false_positive_cost, false_negative_cost)
        names = score if isinstance(score, list | tuple) else [score]
        found = [Calibration(Labelled(self._analysis, name, labels, threshold, names), costs, bars) for name in names]
        return JudgeRanking(found) if names is score else found[0]

    def align(
        self,
        judge: Callable[..., Any],
        labels: "str | Mapping[str, str] | pd.Series[Any] | pd.DataFrame",
        *,
        model: str | Model | None = None,
        max_trials: int | None = None,
        holdout: float = 0.4,
        budget: float | None = None,
        concurrency: int = Settings.concurrency,
        timeout: float | None = Settings.timeout,
        progress: bool = True,
    ) -> "Alignment[Experiment]":
        """Search for a judge that agrees better with people, and check it on labels that the search never saw.

            judge = exp.align(eb.scorers.correctness(model="openai/gpt-6-luna"), "human").judge

        It tries labelled examples, with people's notes as their reasons, and a threshold if the judge gives
        probabilities. Each of people's verdicts counts equally, so a judge gains nothing by always saying yes.

        Args:
            judge: A judge with one question. It need not have scored this experiment.
            labels: People's answers to that question, as for `calibrate`. About 100 make a fair test.
            model: A model that also writes guidelines from the disagreements.
            max_trials: The most times to judge an output. By default, six for each label, up to 2,000.
            holdout: About what share of the cases to keep from the search, with all of their labels.
            budget: The most dollars to spend. It and the other arguments are as for `improve`.
        """
        from evalbench.tuning.judges.alignment import Alignment, align

        require_sync_context()
        settings = Settings(budget=budget, concurrency=concurrency, timeout=timeout, progress=progress)
        checked = align(self._analysis, judge, labels, open_store(), settings, model, max_trials, holdout)
        return Alignment(checked, self._analysis, Experiment)

    def corrected_data(self, name: str = "human") -> pd.DataFrame:
        """The data, with each corrected answer from labelling in place of the expected one. No file is changed.

            exp.corrected_data().to_csv("questions-2.csv", index=False)

        Args:
            name: The labels whose corrections to take.
        """
        return corrected_data(self._analysis, name, self._data)

    def to_parquet(self, path: str | os.PathLike[str], *, code: bool = False) -> Path:
        """Write `df` as one flat file that pandas or DuckDB can read, and `read_parquet` gives back whole.

        A column of mixed or nested values is written as JSON text. Keys and addresses stay out of the file.

        Args:
            code: Include the source of functions and scorers, and tracebacks.
        """
        from evalbench.sharing import parquet

        target = Path(path).expanduser()
        parquet.write(shareable(self._results, code=code), target)
        return target

    def to_excel(
        self,
        path: str | os.PathLike[str],
        question: str | None = None,
        *,
        sample: int | None = None,
        trials: pd.DataFrame | None = None,
        blind: bool | None = None,
        labels: Sequence[str] | None = None,
        name: str = "human",
        columns: Sequence[str] | None = None,
    ) -> Path:
        """Write a workbook for someone who has no Python: a summary, and the trials with empty columns to fill in.

            exp.to_excel("review.xlsx", "Does the reply solve the problem?", sample=50)
            exp.add_labels("review.xlsx")    # once it is back

        Text stays text, and never becomes a formula. A workbook that someone has saved since is never replaced.

        Args:
            question: What the reviewer is to judge.
            sample: Only this many outputs, drawn at random as `label` draws them. By default, every trial.
            trials: Only these rows of `df`, such as a finding's.
            blind: Hide the variants, the scores and the verdict. By default, a sample is blind.
            labels: The labels to choose from, in place of pass and fail.
            name: The score that will hold the labels. Each question needs its own.
            columns: The data columns to include, as for `to_html`.
        """
        shown = self._shared_display(columns)
        target = Path(path).expanduser()
        write_workbook(
            self, shown, target, question, sample=sample, trials=trials, blind=blind, labels=labels, name=name
        )
        return target

    def add_labels(
        self, source: Any, *, name: str | None = None, labels: Sequence[str] | None = None, **options: Any
    ) -> AddedLabels:
        """Save the labels, notes and right answers that a reviewer wrote in a `to_excel` workbook.

        The rows may have been sorted, filtered, deleted or saved as CSV. Blank ones change nothing. Those that match
        no output, or have a label that is not a choice, are listed in the result, and the others are saved.

        Args:
            source: The workbook, or anything that `load` takes. Rows of your own need the columns `label` and
                `case`, and `variant` and `repeat` where a case has several outputs.
            name: The score to hold the labels. By default, the one that the workbook was written for.
            labels: The labels that are allowed. By default the workbook's, or else pass and fail.
            **options: For `load`, such as `encoding="cp1252"`.
        """
        return add_labels(Compared([self]), source, name, labels, options)

    def save(self) -> "Experiment":
        """Add an experiment from `read_parquet` to your own store, where `history()` lists it, and return it.

        If the store has this experiment already, it gains the file's new trials, scores and labels. If the two have
        changed in ways that conflict, the file's is saved beside it, with " (imported)" after its name.
        """
        self._reload()
        return self

    def to_langsmith(
        self,
        project: str | None = None,
        *,
        dataset: str | None = None,
        columns: Sequence[str] | None = None,
        code: bool = False,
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
            code: Include the source of functions, and tracebacks.
            extend_retention: Let feedback move traces to LangSmith's longer retention, which costs more.
            api_key: By default, `LANGSMITH_API_KEY`.
            api_url: By default, `LANGSMITH_ENDPOINT` or the hosted service.
        """
        from evalbench.connectors.langsmith.client import LangSmith
        from evalbench.connectors.langsmith.upload import Upload

        shared = self._shared_display(columns, code=code).analysis.results
        service = LangSmith(api_key, api_url)
        database = open_store(self._store)
        upload = Upload(service, self._analysis, shared, database, progress_listener(progress), extend_retention)
        return upload.send(project, dataset)

    def _score(self, scorers: NamedScorers, settings: Settings) -> None:
        require_sync_context()
        saved = self._saved()
        settings = replace(settings, experiment=saved.id)
        plan = Plan(
            self._results.cases, {}, scorers, settings, self._results.scorers, objects=objects_in(self._results)
        )
        runner = TrialRunner(plan, progress_listener(settings.progress), self._store)
        try:
            runner.complete()
        finally:
            self._take(runner.results)
        self._save_estimates()

    def _save_estimates(self) -> None:
        """The function of a user's metric cannot be saved, so its figures and their draws are."""
        if scorers := with_saved_estimates(self._analysis):
            with self._saved().writing() as writer:
                writer.save_scorers(scorers)

    def __eq__(self, other: object) -> bool:
        """Whether both would be exported alike."""
        return isinstance(other, Experiment) and same_results(shareable(self._results), shareable(other._results))

    def __hash__(self) -> int:
        return hash(self.id)

    @property
    def _display(self) -> Display:
        if self._shown is None or self._shown.analysis is not self._analysis:
            baselines = against(self._analysis, 0)
            self._shown = DiagnosedDisplay(self._analysis, baselines, ranks=True, advice=leaderboard_advice)
        return self._shown


def compare(baseline: Experiment, *others: Experiment, on: str | Sequence[str] | None = None) -> Comparison:
    """Compare experiments with a baseline, on the cases and scores that all of them have.

        eb.compare(eb.load_experiment("before"), eb.last()).regressions()

    Each variant is compared with the baseline's variant of the same name, or else with its first. Cases
    without a partner, and inputs or expected answers that changed, are reported in `.notes` and on display.

    If an expected answer or a scorer has changed, an output that both sides gave gets the newer score. The other
    affected cases are left out and counted. If one side ran only cases that were picked by the other's results, such as
    its failures, the verdict is `unclear`.

    Args:
        on: The columns that identify a case. By default the `id=` column, or else the shared input columns.
    """
    experiments = [baseline, *others]
    if not others or not all(isinstance(experiment, Experiment) for experiment in experiments):
        raise UsageError(
            "compare takes two or more experiments. load_experiment and read_parquet open saved ones, and "
            "exp.compare(name) compares the variants of one."
        )
    return Comparison(Compared(experiments, on=on))
