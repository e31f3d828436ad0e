"""`multiple_choice`."""

import copy
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self, get_args

from evalbench._util.literals import as_structure
from evalbench._util.names import listing, loosely, require_column
from evalbench._util.values import as_text, plain
from evalbench.core.cases import Cases
from evalbench.core.scores import Score
from evalbench.errors import UsageError
from evalbench.models.model import Model
from evalbench.scorers.answers.model import AnswerReader
from evalbench.scorers.answers.reader import read_answer
from evalbench.scorers.base import ScorerDescription
from evalbench.scorers.choices.mentions import Choices
from evalbench.scorers.choices.options import LETTERS, NUMBERS, ExpectedAs, Options, option_columns, options_in
from evalbench.scorers.fields import NoAnswer, OutputScorer, expected_values, refuse_expected
from evalbench.scorers.text import alternatives, quoted

_READINGS: tuple[ExpectedAs, ...] = get_args(ExpectedAs)
_NO_OPTION = "none of the options. To say what those are, pass column=, options= or labels=."
_QUESTIONS = ("input", "question", "prompt", "query", "problem", "text")


@dataclass(repr=False)
class multiple_choice(OutputScorer):
    """Whether the output chooses the expected option. The score's metadata has the labels of both.

    It reads `(B)`, `**B.**`, `The answer is B, not A`, `\\boxed{B}`, `{"answer": "B"}`, `答案是B`, and the option's
    own text. An output that states no option, or two, fails as unread. An expected `A,B,D` asks for all three.

    The options are found in a column called `choices` or `options`, in columns such as `A` to `D`, or written out in
    the question. The expected value is a label, an option's text or an index. The whole column shows whether an
    index counts from 0 or from 1. Where it does not, an error asks for `expected_as`. An output that is an integer,
    and not text, counts as the expected index does.

    Args:
        options: The options' texts, or a dict of them by label, if they are the same for every case.
        column: The column that lists the options or has them written out, or a list with a column for each option.
        labels: What your prompt calls the options, such as `"0123"`. By default, A, B, C or 1, 2, 3.
        expected_as: What the expected column holds: `"label"`, `"text"`, `"0-based"` or `"1-based"`.
        model: A chat model that reads the outputs which the rules cannot. It never sees the expected answer.
        field: A dotted path into a structured output, or `"output.name"` for a logged value.
    """

    options: Sequence[str] | Mapping[str, str] | None = None
    _: KW_ONLY
    column: str | Sequence[str] | None = None
    labels: Sequence[str] | None = None
    expected_as: ExpectedAs | None = None
    model: str | Model | None = None
    needs_expected = True
    version = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.expected_as not in (None, *_READINGS):
            raise UsageError(f"expected_as is one of {listing(_READINGS)}, not {self.expected_as!r}.")
        if isinstance(self.options, str):
            raise UsageError(f"options is a list of texts. To name a column, pass column={self.options!r}.")
        self._columns: list[str] = []
        self._readings: dict[bool, ExpectedAs] = {}
        self._allows_several = False
        self._other_letters: list[str] = []
        self._reader = AnswerReader(self.model)

    def describe(self, cases: Cases) -> ScorerDescription:
        described = super().describe(cases)
        fitted = self._fitted_to(cases)
        return replace(
            described,
            function=fitted.__call__,
            required=[*(described.required or ()), *fitted._columns],
            blocks=self.model is not None,
            prepare=self._reader.prepare,
        )

    def _fitted_to(self, cases: Cases) -> Self:
        """A copy that knows where the data has its options, and how its expected values name them."""
        fitted = copy.copy(self)
        others = [name for name in cases.columns if name != cases.expected]
        fitted._columns = [*self._option_columns(others), *_question_columns(cases.inputs)]
        values = expected_values(cases, self.field)
        fitted._other_letters = _other_letters(values)
        rows = ({name: row[name] for name in fitted._columns} for row in cases.rows)
        accepted = fitted._with_options(zip(values, rows, strict=False))
        fitted._readings = fitted._readings_of(accepted)
        right = [(one, _meant(one, options, fitted._readings)) for one, options in accepted]
        refuse_expected("multiple_choice", [one for one, chosen in right if not chosen], f"It is {_NO_OPTION}")
        fitted._allows_several = any(len(chosen) > 1 for _, chosen in right)
        return fitted

    def __call__(self, output: Any, expected: Any = None, logged: Any = None, **columns: Any) -> Any:
        return super().__call__(output, expected, logged, columns=columns)

    def check(self, answer: Any, expected: Any, columns: Mapping[str, Any] = {}) -> Score | None:
        if not (accepted := _accepted(expected)):
            return None
        options = self._options(columns, accepted[0])
        readings = self._readings or self._readings_of([(one, options) for one in accepted])
        right = [chosen for one in accepted if (chosen := _meant(one, options, readings))]
        if not right:
            return Score(None, error=f"The expected answer {quoted(*accepted)} is {_NO_OPTION}")
        choices = Choices(options, self._allows_several or any(len(chosen) > 1 for chosen in right))
        wanted = " or ".join(map(choices.spell, right))
        reading = readings[_is_number(accepted[0])]
        metadata = {"answer": None, "expected": wanted}
        is_index = reading.endswith("based") and _is_number(answer) and not any(map(_is_number, options.texts))
        if is_index and isinstance(answer, str) and reading == "0-based" and "1" in options.aliases:
            advice = "Pass labels='0123' or labels='1234', with a label for each option."
            return Score(None, error=f"The output {quoted(answer)} may count the options from 0 or from 1. {advice}")
        index = options.meant_by(answer, reading) if is_index and not isinstance(answer, str) else None
        try:
            chosen = self._reader.read(answer, choices).value if index is None else frozenset([index])
        except NoAnswer as reason:
            if options is NUMBERS:
                with suppress(NoAnswer):
                    read_answer(answer, Choices(LETTERS))
                    return Score(None, error=f"The output is a letter. {_ambiguous(expected, _READINGS[2:])}")
            return reason.score(False, metadata)
        label = choices.spell(chosen)
        passed = any(set(map(options.first_like, chosen)) == set(map(options.first_like, one)) for one in right)
        if reading.endswith("based"):
            wanted += f" (the {reading} index {as_text(expected)})"
        return Score(passed, None if passed else f"chose {label}, expected {wanted}", metadata | {"answer": label})

    def _option_columns(self, columns: Collection[str]) -> list[str]:
        if self.column is None:
            return option_columns(columns)
        return [require_column(name, columns, "column") for name in alternatives(self.column)]

    def _options(self, row: Mapping[str, Any], expected: Any) -> Options:
        cells = [row[name] for name in self._option_columns(row)]
        questions = [row[name] for name in _question_columns(row) if isinstance(row[name], str)]
        for place in (self.options, cells[0] if len(cells) == 1 else cells or None, *questions):
            found = None if place is None else options_in(place, self.labels)
            if found:
                return found
        if self.labels:
            return Options([as_text(label) for label in self.labels])
        if letters := self._other_letters or _other_letters([expected]):
            return Options(letters)
        return NUMBERS if _is_number(expected) and self.expected_as in (None, "label") else LETTERS

    def _with_options(self, cases: Iterable[tuple[Any, Mapping[str, Any]]]) -> list[tuple[Any, Options]]:
        accepted = []
        for expected, row in cases:
            with suppress(ValueError):  # A case with unusable options gets its own error.
                accepted += [(one, self._options(row, one)) for one in _accepted(expected)]
        return accepted

    def _readings_of(self, accepted: list[tuple[Any, Options]]) -> dict[bool, ExpectedAs]:
        """What the expected values are, for those that are numbers and for the rest: whatever fits the most cases."""
        return {
            are_numbers: self.expected_as
            or _best_reading([one for one in accepted if _is_number(one[0]) is are_numbers])
            for are_numbers in (True, False)
        }


def _best_reading(values: list[tuple[Any, Options]]) -> ExpectedAs:
    if all(options.meant_by(one, "label") is not None for one, options in values):
        return "label"
    meant = {reading: [options.meant_by(one, reading) for one, options in values] for reading in _READINGS}
    fewest_gaps = min(indexes.count(None) for indexes in meant.values())
    best = [reading for reading, indexes in meant.items() if indexes.count(None) == fewest_gaps]
    if best[0] == "label" or all(meant[reading] == meant[best[0]] for reading in best):
        return best[0]
    raise UsageError(_ambiguous(values[0][0], best))


def _ambiguous(expected: Any, readings: Sequence[str]) -> str:
    settings = " or ".join(f"expected_as={reading!r}" for reading in readings)
    return f"multiple_choice cannot tell which option an expected value such as {expected!r} means. Pass {settings}."


def _meant(expected: Any, options: Options, readings: Mapping[bool, ExpectedAs]) -> frozenset[int]:
    """A column may mix labels with texts, but never two ways of counting."""
    tried: list[ExpectedAs] = [readings[True]] if _is_number(expected) else [readings[False], "label", "text"]
    for reading in tried:
        if (index := options.meant_by(expected, reading)) is not None:
            return frozenset([index])
    return options.listed_in(expected) or frozenset()


def _other_letters(expected: Iterable[Any]) -> list[str]:
    """Where the data has no options, expected letters of another alphabet are the labels."""
    letters = {one for one in expected if isinstance(one, str) and len(one) == 1}
    return sorted(letter for letter in letters if letter.isalpha() and not letter.isascii())


def _accepted(expected: Any) -> list[Any]:
    expected = plain(expected)
    spelt = as_structure(expected)
    is_list = isinstance(spelt, list) and spelt and all(isinstance(one, str) for one in spelt)
    return alternatives(spelt if is_list else expected)


def _is_number(expected: Any) -> bool:
    return as_text(expected).strip().isdecimal()


def _question_columns(columns: Collection[str]) -> list[str]:
    return [name for name in columns if loosely(name) in _QUESTIONS] or list(columns)[:1]
