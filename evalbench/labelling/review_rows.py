"""The rows that a reviewer gets, and matching them to trials again after they were sorted, filtered or saved as CSV.

Each row says in plain cells all that is needed to read it back, since a CSV file keeps nothing else.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Context, Decimal, DecimalException
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd

from evalbench._util.booleans import as_boolean
from evalbench._util.formats import one_line
from evalbench._util.names import find_column, listing, loosely
from evalbench._util.values import as_text, plain, tidy
from evalbench.analysis.grades import scale_of_choices
from evalbench.core.results import Results
from evalbench.core.scores import ScoreValue
from evalbench.core.trial import Trial
from evalbench.display.conversations import as_conversation, texts_of
from evalbench.errors import UsageError
from evalbench.labelling.workbook import cell_text
from evalbench.metrics.labels import label_key
from evalbench.store.labels import Label

LABEL = "label"
NOTE = "note"
CORRECTION = "right answer"
OUTPUT = "output"
QUESTION = "label question"
CHOICES = "label choices"
ROW_ID = "row id"
BETWEEN_CHOICES = " / "
PASS_OR_FAIL = ("pass", "fail")

READ = (LABEL, NOTE, CORRECTION, OUTPUT, QUESTION, CHOICES, ROW_ID, "case", "variant", "repeat")
_OWN_NAMES = {loosely(name) for name in READ}
_ROW_ID = re.compile(r"(?P<key>(?P<how>[rt])[0-9a-f]{14})-(?P<name>.+)", re.DOTALL)


def row_id(results: Results, trial: Trial, name: str, *, is_random: bool) -> str:
    """It starts with a letter, so no spreadsheet takes it for a number or a formula, and it hides the variant."""
    return f"{'r' if is_random else 't'}{_digest(results, trial)}-{name}"


def suffixes(outputs: int) -> list[str]:
    """For the columns of each output in a row, such as "label 2"."""
    return [f" {number}" for number in range(1, outputs + 1)] if outputs > 1 else [""]


def readable(value: Any) -> str:
    """An input or an output, with a line for each message if it is a conversation."""
    if messages := as_conversation(value):
        said = ((one.role, " ".join(text for part in one.parts for text in texts_of(part))) for one in messages)
        return "\n".join(f"{role}: {text}" for role, text in said)
    return as_text(value)


class Unmatched(NamedTuple):
    row: int
    output: str
    label: str
    note: str
    problem: str

    @classmethod
    def of(cls, number: int, row: Mapping[str, str], problem: str) -> "Unmatched":
        return cls(number, one_line(row[OUTPUT], 40), row[LABEL], row[NOTE], problem)


@dataclass
class Returned:
    """`name` and `question` are those that the rows state, if any."""

    name: str | None = None
    question: str | None = None
    answers: list[Label] = field(default_factory=list)
    unmatched: list[Unmatched] = field(default_factory=list)
    choices: Sequence[str] = PASS_OR_FAIL
    blank: int = 0
    repeated: int = 0


class _NoMatch(Exception):
    pass


def read_back(results: Results, table: pd.DataFrame, labels: Sequence[str] | None) -> Returned:
    """Rows are numbered as in the sheet, whose header is row 1."""
    table = _one_output_a_row(table)
    numbers = table.index.tolist()
    rows = _rows(table)
    returned = Returned()
    returned.name = _only_one("names", [found["name"] for row in rows if (found := _ROW_ID.fullmatch(row[ROW_ID]))])
    returned.question = _only_one("questions", [row[QUESTION] for row in rows])
    stated = _only_one("sets of choices", [row[CHOICES] for row in rows])
    returned.choices = choices = labels or (stated.split(BETWEEN_CHOICES) if stated else PASS_OR_FAIL)
    if tuple(choices) == PASS_OR_FAIL:
        _refuse_grades({row[LABEL] for row in rows})
    grades = scale_of_choices(choices)
    finder = _Finder(results)
    checker = _RowCheck(results, table)
    by_output: dict[tuple[int, Any], dict[int, Label]] = defaultdict(dict)
    for at, row in enumerate(rows):
        if not (row[LABEL] or row[NOTE] or row[CORRECTION]):
            returned.blank += 1
            continue
        try:
            trial = finder.find(row)
            checker.check(at, trial)
            value = _value(row[LABEL], choices)
            is_random = row[ROW_ID].startswith("r")
            answer = Label(trial, value, row[NOTE] or None, row[CORRECTION] or None, is_random, grades)
            by_output[trial.case, trial.output_hash][at] = answer
        except _NoMatch as problem:
            returned.unmatched.append(Unmatched.of(numbers[at], row, str(problem)))
    for answers in by_output.values():
        if (agreed := _agreed(list(answers.values()))) is not None:
            returned.answers.append(agreed)
            returned.repeated += len(answers) - 1
        else:
            conflict = f"rows {listing([numbers[at] for at in answers])} have the same output, and different answers"
            returned.unmatched += [Unmatched.of(numbers[at], rows[at], conflict) for at in answers]
    returned.unmatched.sort()
    return returned


class _Finder:
    def __init__(self, results: Results) -> None:
        answered = [trial for trial in results.trials if trial.status == "ok"]
        self._by_digest = {_digest(results, trial): trial for trial in answered}
        self._by_case: dict[str, list[Trial]] = defaultdict(list)
        for trial in answered:
            self._by_case[tidy(results.cases.ids[trial.case])].append(trial)

    def find(self, row: Mapping[str, str]) -> Trial:
        if found := _ROW_ID.fullmatch(row[ROW_ID]):
            if (trial := self._by_digest.get(found["key"][1:])) is None:
                raise _NoMatch("no trial of this experiment gave that output for that case")
            return trial
        if row[ROW_ID] or not row["case"]:
            raise _NoMatch(f"its {ROW_ID} is missing or was edited; a trial with no output has none")
        trials = [
            trial
            for trial in self._by_case.get(row["case"], ())
            if row["variant"] in ("", tidy(trial.variant)) and row["repeat"] in ("", str(trial.repeat))
        ]
        if not trials:
            raise _NoMatch("no trial with an output has that case, variant and repeat")
        if len({trial.output_hash for trial in trials}) > 1:
            raise _NoMatch("the case has several outputs; add the columns variant and repeat")
        return trials[0]


class _RowCheck:
    """Whether a row still shows its trial. Two cases may have the same output, so its inputs are compared too."""

    def __init__(self, results: Results, table: pd.DataFrame) -> None:
        self._results = results
        self._cases = results.cases
        self._outputs = _column(table, OUTPUT)
        self._inputs: dict[str, list[str]] = {}
        self._known: dict[str, set[str]] = {}
        for name in results.cases.inputs:
            cells = _column(table, f"data.{name}") or (None if loosely(name) in _OWN_NAMES else _column(table, name))
            if cells:
                self._inputs[name] = cells
                self._known[name] = {_plain_cell(_as_written(value)) for value in results.cases.column(name)}

    def check(self, row: int, trial: Trial) -> None:
        if self._outputs and not self._is_own_output(self._outputs[row], _as_written(trial.output)):
            raise _NoMatch("its output is not this trial's: it was edited, or only some columns were sorted")
        for name, cells in self._inputs.items():
            own = _as_written(self._cases.rows[trial.case][name])
            if _plain_cell(cells[row]) in self._known[name] and not _is_same_text(cells[row], own):
                raise _NoMatch(f"its {name} is another case's: only some columns were sorted")

    def _is_own_output(self, cell: str, written: str) -> bool:
        """A spreadsheet turns 007 into 7. But if another trial's output is 7, the cell may be that one."""
        return cell == tidy(written) or (_is_same_text(cell, written) and cell not in self._all_outputs)

    @cached_property
    def _all_outputs(self) -> set[str]:
        return {tidy(_as_written(details.output)) for details in self._results.table.details()}


def _as_written(value: Any) -> str:
    return cell_text(readable(value))


def _column(table: pd.DataFrame, name: str) -> list[str] | None:
    known = [str(column) for column in table.columns]
    if (found := find_column(name, known)) is None:
        return None
    return ["" if pd.isna(value) is True else tidy(plain(value)) for value in table.iloc[:, known.index(found)]]


def has_pairs(table: pd.DataFrame) -> bool:
    """Whether its rows hold several outputs each."""
    return any(_column(table, ROW_ID + suffix) is not None for suffix in suffixes(len(table.columns)) if suffix)


def _one_output_a_row(table: pd.DataFrame) -> pd.DataFrame:
    """Indexed by the row's number in the sheet. A case's right answer goes with its first output."""
    table = table.set_axis(range(2, len(table) + 2))
    if not has_pairs(table):
        return table
    parts: list[pd.DataFrame] = []
    for suffix in suffixes(len(table.columns)):
        own = {name: _column(table, name + suffix) for name in (ROW_ID, OUTPUT, LABEL, NOTE)}
        if own[ROW_ID] is None and own[LABEL] is None:
            continue
        own[ROW_ID] = own[ROW_ID] or [""] * len(table)
        part = table.assign(**{name: cells for name, cells in own.items() if cells is not None})
        if parts:
            part = part.drop(columns=CORRECTION, errors="ignore")
        parts.append(part[[any(cells) for cells in zip(*filter(None, own.values()), strict=True)]])
    return pd.concat(parts).sort_index(kind="stable")


def _rows(table: pd.DataFrame) -> list[dict[str, str]]:
    columns = {name: _column(table, name) for name in READ}
    if columns[LABEL] is None or (columns[ROW_ID] is None and columns["case"] is None):
        raise UsageError(
            f"Labels need the column {LABEL!r}, and {ROW_ID!r} or 'case' to say which trial each is for. These have "
            f"{listing([str(name) for name in table.columns])}."
        )
    texts = (cells or [""] * len(table) for cells in columns.values())
    return [dict(zip(READ, row, strict=True)) for row in zip(*texts, strict=True)]


def _only_one(kind: str, values: list[str]) -> str | None:
    distinct = list(dict.fromkeys(filter(None, values)))
    if len(distinct) > 1:
        raise UsageError(f"These rows have different {kind}: {listing(distinct)}. Add each workbook by itself.")
    return next(iter(distinct), None)


def _refuse_grades(given: set[str]) -> None:
    """Among grades, a 1 is no pass."""
    numbers = sorted(filter(str.isdecimal, given), key=int)
    if {"0", "1"} & given and int(numbers[-1]) > 1:
        raise UsageError(
            f"The labels include {listing(numbers, 5)}, so a 1 may be a grade and not a pass. Name the grades that are "
            "allowed, as in labels=[1, 2, 3, 4, 5]."
        )


def _value(text: str, choices: Sequence[str]) -> ScoreValue:
    known = {label_key(choice): choice for choice in choices}
    value = as_boolean(text) if tuple(choices) == PASS_OR_FAIL else known.get(label_key(text))
    if text and value is None:
        raise _NoMatch(f"the label is not one of {listing(choices)}")
    return value


def _agreed(answers: list[Label]) -> Label | None:
    """Two variants may have given one output, which has a single label."""
    values = {one.value for one in answers} - {None}
    corrections = {one.correction for one in answers} - {None}
    if len(values) > 1 or len(corrections) > 1:
        return None
    note = "\n".join(dict.fromkeys(filter(None, (one.note for one in answers)))) or None
    return answers[0]._replace(value=next(iter(values), None), note=note, correction=next(iter(corrections), None))


def _is_same_text(cell: str, written: str) -> bool:
    """Saving as CSV turns each character that the encoding lacks into "?", or two of them."""
    theirs = _plain_cell(cell)
    ours = _plain_cell(written)
    if theirs == ours or "?" not in theirs:
        return theirs == ours
    doubled = "".join(letter * 2 if ord(letter) > 0xFFFF else letter for letter in ours)
    return any(
        len(text) == len(theirs)
        and all(a == b or (b == "?" and not a.isascii()) for a, b in zip(text, theirs, strict=True))
        for text in (ours, doubled)
    )


def _plain_cell(text: str) -> str:
    """Without what a spreadsheet or a reader may change: spacing, and the spelling of a number or a truth value."""
    text = " ".join(tidy(text).split())
    with suppress(ValueError, DecimalException):
        return str(Decimal(text).normalize(Context(prec=len(text))))
    return text.lower() if text.lower() in ("true", "false") else text


def _digest(results: Results, trial: Trial) -> str:
    return hashlib.sha256(ascii((results.cases.ids[trial.case], trial.output_hash)).encode()).hexdigest()[:14]
