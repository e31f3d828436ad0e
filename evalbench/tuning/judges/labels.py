"""People's labels as cases: what the judge is shown of an output, and what people said of it."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from evalbench._util.booleans import as_boolean
from evalbench._util.names import listing
from evalbench._util.values import tidy
from evalbench.analysis.analysis import Analysis
from evalbench.core.cases import Cases, by_column
from evalbench.core.identity import identities, input_keys
from evalbench.core.scores import ScoreValue
from evalbench.engine.arguments import main_input
from evalbench.engine.scorers import bind_scorers
from evalbench.errors import UsageError
from evalbench.scorers.judges.judge import judge
from evalbench.scorers.judges.questions import Question, choice, level
from evalbench.tuning.holdout import unit_keys

STATE = "state"
PEOPLE = "people"
NOTE = "note"
GROUP = "group"
POSITION = "position"


@dataclass(frozen=True)
class Verdicts:
    """What a judge and people can say: the question's options or, if people only said yes or no, those two."""

    question: Question
    is_binary: bool

    @classmethod
    def of(cls, question: Question, labels: list[Any]) -> "Verdicts":
        if isinstance(question, level):
            return cls(question, all(as_boolean(label) is not None for label in labels))
        return cls(question, not isinstance(question, choice))

    def of_label(self, label: Any) -> str:
        """A level is given by its text, or by its value from 0 to 1 as in `calibrate`."""
        question = self.question
        if self.is_binary and (is_yes := as_boolean(label)) is not None:
            return "yes" if is_yes else "no"
        if isinstance(question, choice):
            if (option := question.option_meant(label)) is None:
                raise UsageError(f"The label {label!r} is none of the judge's answers, {listing(question.options)}.")
            return option
        text = tidy(label, ignore_case=True)
        for option, meaning in question.options.items():
            if text == tidy(meaning, ignore_case=True):
                return option
        with suppress(ValueError):
            if 0 <= float(text) <= 1:
                return self.of_score(float(text))
        kinds = "yes or no" if self.is_binary else "the text of a level"
        raise UsageError(f"The label {label!r} is not {kinds}, or a number from 0 to 1.")

    def of_score(self, value: ScoreValue) -> str:
        if isinstance(value, str):
            return value
        if self.is_binary:
            return "yes" if (value or 0) >= 0.5 else "no"
        return str(round((value or 0) * (len(self.question.options) - 1)) + 1)

    def as_answer(self, verdict: str) -> str:
        """What the judge should answer, where people said that."""
        if self.is_binary and isinstance(self.question, level):
            return str(len(self.question.levels)) if verdict == "yes" else "1"
        return verdict


def labelled_cases(
    analysis: Analysis, scorer: judge, labels: Mapping[int, Any], notes: Mapping[int, str | None]
) -> tuple[Cases, Verdicts]:
    """A case for each labelled trial, by its position, that the judge applies to. One case's outputs share a group."""
    results = analysis.results
    [question] = scorer.questions.values()
    verdicts = Verdicts.of(question, list(labels.values()))
    [bound] = bind_scorers([(None, scorer)], results.cases, results.scorers)
    groups = unit_keys(results.cases, _case_keys(results.cases))
    rows = []
    for position, label in sorted(labels.items()):
        trial = results.trials[position]
        if trial.status != "ok":
            continue
        state = scorer.state_for(**bound.bound.for_trial(results.cases.rows[trial.case], trial).keywords)
        if state is not None:
            said = {PEOPLE: verdicts.of_label(label), NOTE: notes.get(position)}
            rows.append({STATE: state, **said, GROUP: groups[trial.case], POSITION: position})
    columns = [STATE, PEOPLE, NOTE, GROUP, POSITION]
    cases = Cases(identities(rows, [STATE]), by_column(rows, columns), columns, [STATE], PEOPLE, cluster_by=GROUP)
    return cases, verdicts


def _case_keys(cases: Cases) -> list[str]:
    """By the id or else the question, since the data may have a row for each output, with its label beside it."""
    if cases.id_column is not None:
        return cases.ids
    question = main_input(cases)
    return input_keys(cases, () if question is None else [question])
