"""A workbook for a reviewer who has no Python, and their labels back."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from evalbench._util.names import count, loosely, require_count
from evalbench.analysis.compared import Compared
from evalbench.analysis.draws import chances_of_first, random_order
from evalbench.analysis.frames import data_names
from evalbench.analysis.stored import StoredResults
from evalbench.analysis.summary import summary
from evalbench.core.results import Results, ScorerInfo
from evalbench.core.trial import Trial
from evalbench.data.loading import load
from evalbench.display.display import Display
from evalbench.display.tables import Sheet
from evalbench.display.text import sentences
from evalbench.errors import DataError, UsageError
from evalbench.labelling import review_rows as review
from evalbench.labelling import workbook
from evalbench.labelling.batch import NOTHING_TO_LABEL, next_batch, save_pair_draw
from evalbench.labelling.questions import (
    blind_columns,
    label_question,
    positions_of,
    require_same_scale,
    save_draw,
    saved_label,
    tool_calls_text,
)
from evalbench.labelling.review_rows import Returned, Unmatched, readable
from evalbench.labelling.workbook import SheetColumn, Summary, Value
from evalbench.store.labels import UNSTATED, Label, save_labels

_WIDEST = 60


def write_workbook(
    experiment: StoredResults,
    display: Display,
    path: Path,
    question: str | None,
    *,
    sample: int | None,
    trials: pd.DataFrame | None,
    blind: bool | None,
    labels: Sequence[str] | None,
    name: str,
) -> None:
    """`display` shows what may leave the machine. A blind workbook has each output once, in a random order."""
    results = experiment._results
    asked = label_question([results], name, question)
    if sample is not None:
        require_count("sample", sample)
    is_blind = sample is not None if blind is None else blind
    ran = (position for position, trial in enumerate(results.trials) if trial.status != "not_run")
    chosen = set(ran) if trials is None else positions_of(results, trials)
    positions = sorted(chosen)
    chances = None
    if sample is not None or is_blind:
        order = random_order(results)
        positions = [min(own) for own in map(chosen.intersection, order) if own][:sample]
        chances = chances_of_first(order, sample) if trials is None else None
    rows = [[position] for position in positions]
    _Workbook(results, display, asked, _choices(labels), rows, is_blind, chances is not None).write(path)
    if trials is None:
        save_draw(experiment, name, chances, is_blind=is_blind)


def write_pairs_workbook(
    compared: Compared,
    display: Display,
    path: Path,
    question: str | None,
    *,
    sample: int | None,
    judge: str | None,
    labels: Sequence[str] | None,
    name: str,
) -> None:
    """The next batch, blind, with each case's outputs in one row."""
    choices = _choices(labels)
    batch = next_batch(compared, name, question, sample, judge)
    if not batch.unlabelled:
        raise UsageError(NOTHING_TO_LABEL)
    results = compared.analysis.results
    _Workbook(results, display, batch.question, choices, batch.unlabelled, is_blind=True, is_random=False).write(path)


def _choices(labels: Sequence[str] | None) -> Sequence[str]:
    if labels is None:
        return review.PASS_OR_FAIL
    choices = [*map(str, labels)]
    if isinstance(labels, str) or len(set(choices)) < 2:
        raise UsageError("labels is a list of two or more labels.")
    if any(review.BETWEEN_CHOICES in choice or not choice.strip() for choice in choices):
        raise UsageError(f"A label cannot be blank, or hold {review.BETWEEN_CHOICES!r}.")
    return choices


@dataclass
class _Workbook:
    """`whole` is the experiment, and `display` shows the part of it that may leave the machine.

    Each of the `rows` has the positions of its trials. Only a blind workbook has several in one.
    """

    whole: Results
    display: Display
    question: ScorerInfo
    choices: Sequence[str]
    rows: Sequence[Sequence[int]]
    is_blind: bool
    is_random: bool

    @property
    def positions(self) -> list[int]:
        return [row[0] for row in self.rows]

    @cached_property
    def suffixes(self) -> list[str]:
        """What tells the columns of a row's outputs apart."""
        return review.suffixes(max(map(len, self.rows), default=1))

    def write(self, path: Path) -> None:
        if path.suffix.lower() != ".xlsx":
            raise UsageError(f"A workbook's name ends in .xlsx, and {path.name} does not.")
        if path.is_file() and path.stat().st_size and not workbook.is_untouched(path):
            raise UsageError(f"Will not overwrite {path}, since it may hold someone's work. Choose another name.")
        columns = self._columns()
        rows = zip(*columns.values(), strict=True)
        laid_out = [self._layout(name, values) for name, values in columns.items()]
        workbook.write(path, self._summary(), laid_out, rows, len(self.rows))

    def _summary(self) -> Summary:
        labels, ids = (
            " and ".join(f"“{name}{end}”" for end in self.suffixes) for name in (review.LABEL, review.ROW_ID)
        )
        task = [
            f"Please fill in the yellow columns of the sheet {workbook.CASES}. The question is: {self.question.source}",
            f"Under {labels}, choose {' or '.join(self.choices)}. Add a note if you like, and the right "
            "answer if you know a better one.",
            f"You may sort and filter whole rows, but do not change {ids}.",
        ]
        if len(self.suffixes) > 1:
            task.insert(2, "A row's outputs are in a random order. Label each by itself: they may get the same label.")
        if self.is_blind:  # An experiment's name often holds its variants'.
            return Summary(f"{count(sum(map(len, self.rows)), 'output')} to review", task)
        view = self.display.overview
        table = summary(self.display.analysis).drop(columns="stderr")
        table = table.rename(columns={"low": "95% interval from", "high": "to"}).astype(object)
        findings = [one.sentence for one in self.display.why[1]]
        said = [*sentences(view), *findings, *view.warnings, *task]
        return Summary(f"{view.title}: {view.size}", said, [list(table.columns), *table.to_numpy().tolist()])

    def _columns(self) -> dict[str, list[Value]]:
        results = self.display.analysis.results
        size = len(self.positions)
        trials = [results.trials[position] for position in self.positions]
        ours: dict[str, list[Value]] = {}
        if not self.is_blind and len(results.variants) > 1:
            ours["variant"] = [trial.variant for trial in trials]
        if not self.is_blind and results.repeats > 1:
            ours["repeat"] = [trial.repeat for trial in trials]
        ids: dict[str, list[Value]] = {}
        for place, suffix in enumerate(self.suffixes):
            positions = [row[place] if place < len(row) else None for row in self.rows]
            own = [None if at is None else results.trials[at] for at in positions]
            ours[review.OUTPUT + suffix] = [trial and readable(trial.output) for trial in own]
            tools: list[Value] = [trial and tool_calls_text(trial) for trial in own]
            if any(tools):
                ours[f"tool calls{suffix}"] = tools
            ours[review.LABEL + suffix] = [None] * size
            ids[review.ROW_ID + suffix] = [
                None if at is None else self._row_id(self.whole.trials[at]) for at in positions
            ]
        ours |= {review.NOTE + suffix: [None] * size for suffix in self.suffixes}
        ours[review.CORRECTION] = [None] * size
        last: dict[str, list[Value]] = {
            review.QUESTION: [self.question.source] * size,
            review.CHOICES: [review.BETWEEN_CHOICES.join(self.choices)] * size,
            **ids,
        }
        taken = {loosely(name) for name in (*ours, *last, *review.READ)}
        if not self.is_blind:
            for name, values in self._results_of(trials):
                ours[f"score.{name}" if loosely(name) in taken else name] = values
        cases = results.cases
        shown = (
            [name for name in blind_columns(self.whole) if name in cases.columns] if self.is_blind else cases.columns
        )
        names = data_names(results, [*ours, *last], ignore_case=True)
        data: dict[str, list[Value]] = {
            f"data.{name}" if loosely(names[name]) in taken else names[name]: [
                readable(cases.values[name][trial.case]) for trial in trials
            ]
            for name in shown
        }
        return data | ours | last

    def _results_of(self, trials: list[Trial]) -> Iterator[tuple[str, list[Value]]]:
        if any(errors := [trial.error for trial in trials]):
            yield "error", [*errors]
        for column in (column for column in self.display.analysis.scores.values() if column.title):
            yield str(column.title), [column.values[position] for position in self.positions]
            scores = [column.scores[position] for position in self.positions]
            if any(reasons := [score.error or score.reason for score in scores]):
                yield f"{column.name}.reason", [*reasons]

    def _row_id(self, trial: Trial) -> str | None:
        has_output = trial.status == "ok"
        return review.row_id(self.whole, trial, self.question.name, is_random=self.is_random) if has_output else None

    def _layout(self, name: str, values: list[Value]) -> SheetColumn:
        is_label = name in (review.LABEL + suffix for suffix in self.suffixes)
        if is_label or name == review.CORRECTION or name in (review.NOTE + suffix for suffix in self.suffixes):
            return SheetColumn(
                name, 12 if is_label else 28, is_filled_in=True, choices=self.choices if is_label else ()
            )
        longest = max((len(value) for value in values if isinstance(value, str)), default=0)
        return SheetColumn(name, min(max(longest + 2, len(name) + 4, 10), _WIDEST))


class AddedLabels(Sheet):
    """The result of `Experiment.add_labels`: how many rows were saved, and which were not.

    Attributes:
        added: How many outputs got a label.
        noted: How many got only a note or a right answer.
        blank: How many had none of those.
        unmatched: The rows that were not saved, each with its `row` in the sheet and the `problem`.
    """

    def __init__(self, returned: Returned, name: str) -> None:
        self.added = sum(one.value is not None for one in returned.answers)
        self.noted = len(returned.answers) - self.added
        self.blank = returned.blank
        self._name = name
        self._repeated = returned.repeated
        self._changed = sum(_replaces(one, name) for one in returned.answers)
        self.unmatched = pd.DataFrame(returned.unmatched, columns=Unmatched._fields)
        self._tone = "neutral" if self.added and not returned.unmatched else "warning"

    def _quotes(self) -> Sequence[str]:
        return ["error"]

    def _sentences_without_data(self) -> Iterator[str]:
        return self._sentences()

    def _sentences(self) -> Iterator[str]:
        unmatched = f", but {count(len(self.unmatched), 'output')} did not match" if len(self.unmatched) else ""
        yield f"Saved {count(self.added, 'label')} as {self._name!r}{unmatched}."
        if details := " ".join(self._details()):
            yield details

    def _details(self) -> Iterator[str]:
        if self._repeated:
            yield f"{count(self._repeated, 'more row')} had the same output and label as one of those."
        if self._changed:
            yield f"{self._changed:,} of them replaced a different label."
        if self.noted:
            yield f"Saved a note or a right answer for {count(self.noted, 'output')} with no label."
        if self.blank:
            yield f"{count(self.blank, 'output was', 'outputs were')} left blank."
        if len(self.unmatched):
            yield "Correct the file and add it again."

    def _tables(self) -> dict[str, pd.DataFrame]:
        table = self.unmatched.set_index("row").rename(index="Row {}".format).rename_axis(None)
        return {"Not saved": table[["problem", "label", "output"]]} if len(table) else {}


def add_labels(
    compared: Compared, source: Any, name: str | None, labels: Sequence[str] | None, options: dict[str, Any]
) -> AddedLabels:
    """Each label goes to the experiment that gave its output."""
    rows = _load_rows(source, options)
    stores = [one._reload() for one in compared.experiments]
    runs = [one._results for one in compared.experiments]
    results = compared.analysis.results
    returned = review.read_back(results, rows, labels and [*map(str, labels)])
    question = label_question(runs, name or returned.name or "human", returned.question, default=UNSTATED)
    require_same_scale(runs, question.name, returned.choices)
    answers: list[list[Label]] = [[] for _ in runs]
    for answer in returned.answers:
        side, position = compared.origin(results.position(answer.trial.case, answer.trial.variant, answer.trial.repeat))
        answers[side].append(answer._replace(trial=runs[side].trials[position]))
    added = AddedLabels(replace(returned, answers=list(chain(*answers))), question.name)
    for saved, run, own in zip(stores, runs, answers, strict=True):
        save_labels(saved.database, saved.key, run, question, [_merged(answer, question.name) for answer in own])
    for experiment in compared.experiments:
        experiment._reload()
    if review.has_pairs(rows):  # A second reviewer's labels are on the pairs that were drawn for the first.
        for draw in compared.analysis.results.pair_draws:
            if draw.labels == returned.name:
                save_pair_draw(compared, replace(draw, labels=question.name))
    return added


def _merged(answer: Label, name: str) -> Label:
    """A blank cell leaves that part of an earlier label as it is."""
    earlier = saved_label(answer.trial, name, is_random=answer.is_random)
    earlier_note = None if _replaces(answer, name) else earlier.note  # It would argue for the other label.
    value = earlier.value if answer.value is None else answer.value
    return answer._replace(
        value=value, note=answer.note or earlier_note, correction=answer.correction or earlier.correction
    )


def _replaces(answer: Label, name: str) -> bool:
    """Whether the output has a different label so far."""
    earlier = saved_label(answer.trial, name, is_random=answer.is_random).value
    return earlier is not None and answer.value is not None and earlier != answer.value


def _load_rows(source: Any, options: dict[str, Any]) -> pd.DataFrame:
    """From our sheet of a workbook or, if that was renamed, from its only table."""
    if isinstance(source, str | os.PathLike) and Path(source).suffix.lower() == ".xlsx" and "sheet" not in options:
        with suppress(DataError):
            return load(source, sheet=workbook.CASES, **options)
    return load(source, **options)
