"""`label`: blind labelling by keyboard."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from html import escape
from typing import TYPE_CHECKING, Any

import pandas as pd
import traitlets

from evalbench._util.names import require_column, require_count
from evalbench._util.reportable import FixedOutput
from evalbench._util.values import as_text
from evalbench.analysis.grades import scale_of_choices
from evalbench.analysis.stored import StoredResults
from evalbench.display.assets import script
from evalbench.display.panel import Controls, Panel
from evalbench.display.pool import Json, Pool
from evalbench.errors import EvalbenchError, StoreError, UsageError
from evalbench.labelling.questions import blind_columns, require_same_scale, tool_calls_text
from evalbench.labelling.sample import LabelSample, sample_of_outputs, sample_of_pairs

if TYPE_CHECKING:
    from evalbench.experiment.comparison import Comparison
    from evalbench.experiment.experiment import Experiment

_MOST_LABELS = 9
_SAMPLE_SIZE = 50
_PAGE = 25


class _LabellerControls(Controls):
    """The page has the outputs around the one on show, so it need not wait to move on. It gets no variant or score."""

    _esm = script("labelling/labeller.js")
    setup = traitlets.Dict().tag(sync=True)
    outputs = traitlets.Dict().tag(sync=True)
    saved = traitlets.Dict().tag(sync=True)


class Labeller(Panel):
    """The labelling panel. Get one from `label`."""

    def __init__(self, sample: LabelSample, labels: dict[str, Any], columns: list[str]) -> None:
        self._sample = sample
        self._labels = labels
        self._columns = columns
        self._controls = _LabellerControls()
        self._problems: dict[int, str] = {}
        self._page: int | None = None
        super().__init__("labelling panel", self._controls)
        self._controls.show(setup={"question": sample.question.source, "labels": [*labels], "size": len(sample.trials)})
        self._show(sample.place, None)

    def _act(self, message: Json) -> None:
        """`change` has any of `label`, `note` and `correction` for the output at `index`. `place` is now on show."""
        if change := dict(message.get("change", {})):
            if "label" in change:
                change["value"] = self._labels.get(change.pop("label"))
                change["grades"] = scale_of_choices(list(self._labels))
            try:
                self._sample.change(message["index"], **change)
                self._problems.pop(message["index"], None)
            except EvalbenchError as error:
                self._problems[message["index"]] = str(error)
        with suppress(StoreError):  # Browsing works in a store that cannot be written.
            self._sample.place = message["place"]
        self._show(message["place"], message.get("id"))
        self._update_plain_view()

    def _show(self, place: int, answered: str | None) -> None:
        indexes = range(len(self._sample.trials))
        page = place // _PAGE
        if page != self._page:
            pool = Pool(sys.maxsize, sys.maxsize)
            first = max(page - 1, 0) * _PAGE
            items = [self._item(index, pool) for index in indexes[first : (page + 2) * _PAGE]]
            self._page = page
            self._controls.show(outputs={"first": first, "items": items, "pool": pool.entries})
        self._controls.show(saved={"place": place, "answered": answered, "marks": [*map(self._mark, indexes)]})

    def _item(self, index: int, pool: Pool) -> Json:
        trial = self._sample.trials[index]
        row = self._sample.results.cases.rows[trial.case]
        fields = [(column, as_text(row[column])) for column in self._columns]
        pool.add_media([trial.output, *(row[column] for column in self._columns)])
        shown = {"fields": fields, "output": as_text(trial.output), "calls": tool_calls_text(trial)}
        return shown | {"group": self._sample.groups[index]}

    def _mark(self, index: int) -> Json:
        _, value, note, correction, *_ = self._sample.get(index)
        label = ("fail", "pass")[value] if isinstance(value, bool) else as_text(value)
        parts = {"label": label, "note": note, "correction": correction, "problem": self._problems.get(index)}
        return {name: text for name, text in parts.items() if text}

    def _plain_output(self) -> FixedOutput:
        marks = self._controls.saved["marks"]
        question = escape(self._sample.question.source)
        return FixedOutput(
            f"<p>{question} {sum('label' in mark for mark in marks):,} of {len(marks):,} labels are saved.</p>"
        )


def label(
    experiment: "Experiment | Comparison",
    question: str | None = None,
    *,
    name: str = "human",
    n: int | None = None,
    judge: str | None = None,
    trials: pd.DataFrame | None = None,
    labels: Sequence[str] | None = None,
    columns: Sequence[str] | None = None,
) -> Labeller:
    """Label a random sample of an experiment's outputs by keyboard, blind to the variant and to every score.

        eb.label(exp, "Does the reply solve the problem?")
        exp.calibrate("solves", "human")    # in a later cell

    Given a comparison, it shows only the cases whose outputs differ, with those side by side:

        eb.label(exp.compare(), judge="solves", n=60)
        exp.compare().calibrate("solves", "human")

    Each label is saved at once, as the score `name`, with your note as its reason and any corrected answer in
    its metadata. Call it again to go on where you left off. A label stays with its output, in every run of this name.

    Args:
        question: What you are judging. Ask yourself what the judge was asked.
        name: The score that holds the labels. Each question needs its own.
        n: The size of the sample, by default 50 or all of `trials`. A larger one includes the smaller. For a
            comparison, it is the labels in the next batch, as in `Comparison.to_label`.
        judge: For a comparison, the score of a judge that was asked the same question.
        trials: Rows of `exp.df` to label in place of a random sample, such as a finding's or the explorer's
            `selection`. Their labels count in a mean only where a random sample has drawn the same outputs.
        labels: Up to nine labels to choose from, in place of pass and fail.
        columns: The data columns to show. By default, the inputs and the expected answer.
    """
    if not isinstance(question, str | None):
        raise UsageError("The question is a text. To label some rows of exp.df, pass them as trials=.")
    if n is not None:
        require_count("n", n)
    if labels is not None and (isinstance(labels, str) or not 2 <= len(set(labels)) <= _MOST_LABELS):
        raise UsageError(f"labels is a list of 2 to {_MOST_LABELS} labels.")
    cases = experiment._analysis.results.cases
    usual = blind_columns(experiment._analysis.results)
    shown = usual if columns is None else [require_column(column, cases.columns, "columns=") for column in columns]
    choices = {"pass": True, "fail": False} if labels is None else {str(one): str(one) for one in labels}
    require_same_scale([experiment._analysis.results], name, list(choices))
    if isinstance(experiment, StoredResults):
        if judge is not None:
            raise UsageError("judge= guides the labels for a comparison, as in eb.label(exp.compare(), judge=...).")
        sample = sample_of_outputs(experiment, name, question, n or (_SAMPLE_SIZE if trials is None else None), trials)
    elif trials is not None:
        raise UsageError("A comparison draws its own outputs. To label rows that you picked, pass the experiment.")
    else:
        sample = sample_of_pairs(experiment._compared, name, question, n, judge)
    return Labeller(sample, choices, shown)
