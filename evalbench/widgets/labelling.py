"""`label`: blind labelling by keyboard."""

import sys
from collections.abc import Sequence
from typing import Any

import anywidget
import traitlets

from evalbench._util.names import require_column, require_count
from evalbench._util.values import as_text, printable
from evalbench.api.experiment import Experiment
from evalbench.errors import EvalbenchError, UsageError
from evalbench.types.scores import Score
from evalbench.views.assets import script
from evalbench.views.pool import Pool
from evalbench.widgets.label_sample import LabelSample

_MOST_LABELS = 9


class Labeller(anywidget.AnyWidget):
    """The labelling panel. Get one from `label`."""

    _esm = script("labeller.js")
    # The page only ever gets the one trial on show, with neither its variant nor its scores.
    item = traitlets.Dict().tag(sync=True)

    def __init__(self, sample: LabelSample, labels: dict[str, Any], columns: list[str]) -> None:
        super().__init__()
        self._sample = sample
        self._labels, self._columns = labels, columns
        unlabelled = (index for index, trial in enumerate(sample.trials) if sample.get(trial).value is None)
        self._show(next(unlabelled, 0))
        self.on_msg(self._act)

    def _act(self, widget: Any, message: dict[str, Any], buffers: Any) -> None:
        index = message["index"]
        correction = {"correction": message["correction"]} if message["correction"] else None
        score = Score(self._labels.get(message["label"]), message["note"] or None, correction)
        try:
            if score != self._sample.get(trial := self._sample.trials[index]):
                self._sample.put(trial, score)
        except EvalbenchError as error:
            self.item = self.item | {"problem": f"Not saved. {error}"}
        else:
            self._show(min(max(index + message["step"], 0), len(self._sample.trials) - 1))

    def _show(self, index: int) -> None:
        sample = self._sample
        trial, score = sample.trials[index], sample.get(sample.trials[index])
        row = sample.results.cases.rows[trial.case]
        tools = [
            [
                "tool calls",
                "\n".join(
                    f"{call['name']} {as_text(call['arguments'])} → {as_text(call['result'])}"
                    for call in trial.tool_calls
                ),
            ]
        ]
        fields = [[column, as_text(row[column])] for column in self._columns] + (tools if trial.tool_calls else [])
        pool = Pool(sys.maxsize, sys.maxsize)
        pool.add_media([trial.output, *(row[column] for column in self._columns)])
        self.item = {
            "pool": pool.entries,
            "question": sample.question,
            "labels": list(self._labels),
            "index": index,
            "shown": self.item.get("shown", 0) + 1,  # So that the page hears back even if nothing else changed.
            "size": len(sample.trials),
            "done": sum(sample.get(one).value is not None for one in sample.trials),
            "fields": [[printable(text) for text in field] for field in fields],
            "output": printable(as_text(trial.output)),
            "label": next((name for name, value in self._labels.items() if value == score.value), None),
            "note": score.reason or "",
            "correction": (score.metadata or {}).get("correction", ""),
        }

    def __repr__(self) -> str:
        return "The labelling panel. It needs a running kernel."


def label(
    experiment: Experiment,
    question: str | None = None,
    *,
    name: str = "human",
    n: int = 50,
    labels: Sequence[str] | None = None,
    columns: Sequence[str] | None = None,
) -> Labeller:
    """Label a random sample of an experiment's outputs by keyboard, blind to the variant and to every score.

        eb.label(exp, "Does the reply solve the problem?")
        exp.calibrate("solves", "human")    # in a later cell

    Each label is saved at once, as the score `name`, with your note as its reason and any corrected answer in
    its metadata. Call it again to go on where you left off. A label stays with its output, in every run of this name.

    Args:
        question: What you are judging. Ask yourself what the judge was asked.
        name: The score that holds the labels. Each question needs its own.
        n: The size of the sample. A larger one includes the smaller.
        labels: Up to nine labels to choose from, in place of pass and fail.
        columns: The data columns to show. By default, the inputs and the expected answer.
    """
    require_count("n", n)
    if labels is not None and (isinstance(labels, str) or not 2 <= len(set(labels)) <= _MOST_LABELS):
        raise UsageError(f"labels is a list of 2 to {_MOST_LABELS} labels.")
    cases = experiment._results.cases
    usual = [*cases.inputs, *filter(None, [cases.expected])]
    shown = usual if columns is None else [require_column(column, cases.columns, "columns=") for column in columns]
    choices = {"pass": True, "fail": False} if labels is None else {str(one): str(one) for one in labels}
    sample = LabelSample(experiment, name, question, n)
    return Labeller(sample, choices, shown)
