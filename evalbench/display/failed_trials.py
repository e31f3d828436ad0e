"""One of a run's latest failures, in words."""

from dataclasses import dataclass

from evalbench._util.formats import number, one_line
from evalbench._util.secrets import redact
from evalbench._util.values import as_text, printable, shorten
from evalbench.core.progress import FailedTrial
from evalbench.core.trial import Trial
from evalbench.display.conversations import preview

_LONGEST_FIELD = 2_000
_MOST_INPUTS = 8


@dataclass
class FailureText:
    """`question` and `outcome` fit on one line together. `fields` are for when it is opened."""

    variant: str
    question: str
    outcome: str
    is_error: bool
    fields: list[tuple[str, str]]


def failure_text(failure: FailedTrial) -> FailureText:
    trial, cases = failure
    row = cases.rows[trial.case]
    fields = [(name, _cut(preview(row[name], "user"))) for name in cases.inputs[:_MOST_INPUTS]]
    question = max((text for _, text in fields), key=len, default="")
    output = _cut(preview(trial.output, "assistant"))
    outcome = one_line(output, 80) or "(empty)"
    if cases.expected is not None:
        expected = _cut(as_text(row[cases.expected]))
        fields.append(("expected", expected))
        outcome += f" (expected {one_line(expected, 40)})"
    if trial.status == "ok":
        fields += [("output", output), *_scores(trial)]
    else:
        fields.append(("error", _cut(trial.details.traceback or trial.error or "")))
    error = trial.error or next(filter(None, (result.first_error for result in trial.scored.values())), None)
    if error:
        outcome = one_line(_cut(error), 160)
    return FailureText(one_line(trial.variant, 40), one_line(question, 60), outcome, bool(error), fields)


def _scores(trial: Trial) -> list[tuple[str, str]]:
    fields = []
    for scorer, result in trial.scored.items():
        if result.error:
            fields.append((scorer, _cut(result.error)))
        for key, score in result.scores.items():
            value = number(score.value) if isinstance(score.value, float) else str(score.value)
            text = score.error or (f"{value}: {score.reason}" if score.reason else value)
            fields.append((key or scorer, _cut(text)))
    return fields


def _cut(text: str) -> str:
    """Keys are hidden before the last cut, which could leave half of one."""
    return printable(shorten(redact(text[: 2 * _LONGEST_FIELD]), _LONGEST_FIELD))
