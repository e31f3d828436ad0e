"""All that a playground remembers, and finding it again in the store."""

import math
import secrets
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from itertools import chain, zip_longest
from typing import Any

from pydantic import TypeAdapter

from evalbench._util.values import as_text
from evalbench.analysis.analysis import Analysis
from evalbench.core.cases import Cases
from evalbench.core.identity import digests
from evalbench.labelling.corrections import corrected_cases
from evalbench.store.database import Database
from evalbench.store.experiments import Experiments
from evalbench.store.widgets import WidgetStates
from evalbench.tuning.playground.prompt_editor import Texts
from evalbench.tuning.prompts.candidates import Example
from evalbench.tuning.prompts.edits import escaped

_ROWS_REMEMBERED = 20
_MOST_ANSWERS_CHANGED = 0.1  # Mending a few answers in the data is no reason to lose the attempts.


@dataclass
class Suggestion:
    """A `PromptCandidate` as it is saved. `base` is its prompt without the examples, and `texts` with them."""

    texts: Texts
    base: Texts
    name: str
    reason: str
    examples: list[dict[str, Any]]

    @property
    def turns(self) -> list[list[str]]:
        """One for each of its examples, or none if those are listed in the system prompt."""
        return self.texts.examples[len(self.base.examples) :]

    def quoted_by(self, texts: Texts) -> Iterator[Example]:
        """Those of its examples that are still in `texts`, which may have been edited."""
        messages = [message for message, _ in texts.examples]
        everything = "\n".join(chain([texts.system], *texts.examples))
        for example, turn in zip_longest((Example(**one) for one in self.examples), self.turns):
            parts = (escaped(as_text(part)) for part in (*example.values.values(), example.answer))
            if (turn and turn[0] in messages) or all(part in everything for part in parts):
                yield example


@dataclass
class PlaygroundState:
    """Attempts and drafts go by their names. `experiment` and `final_check` are ids.

    Attributes:
        inputs, rows: The input columns and some rows' digests, which tell its data until it has an experiment.
        answers: The digests of those rows' expected answers.
        first: The prompt that it began with, which decides each case's side.
        given: The prompt that the cell last passed.
        sizes: For each attempt, also one that was removed, how many of the cases it was asked to run on.
        changes: For each attempt, what it changed in the one that was on show when it was made.
        drafts: Edits that were never run, and that something else has replaced in the editor.
        baseline: The attempt that the user chose to compare with.
    """

    name: str
    inputs: list[str]
    rows: list[str]
    first: Texts
    given: Texts
    editor: Texts
    attempts: dict[str, Texts] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)
    drafts: dict[str, Texts] = field(default_factory=dict)
    suggestions: list[Suggestion] = field(default_factory=list)
    shown: str | None = None
    baseline: str | None = None
    experiment: str | None = None
    final_check: str | None = None
    shows_final_check: bool = False
    answers: list[str] = field(default_factory=list)
    changes: dict[str, str] = field(default_factory=dict)

    def replace_editor(self, texts: Texts) -> None:
        """What was there becomes a draft, unless it can be had again anyway."""
        if self.editor not in (texts, *self.attempts.values(), *self.drafts.values()):
            number = max((int(name.split()[1]) for name in self.drafts), default=0) + 1
            self.drafts[f"draft {number}"] = self.editor
        self.editor = texts


_STATE = TypeAdapter(PlaygroundState)


class SavedPlayground:
    """A playground is known by its name and its data, answers included, so two with the default name do not mix."""

    def __init__(self, database: Database, name: str, cases: Cases, given: Texts) -> None:
        self._database = database
        self._states = WidgetStates(database, "playground")
        distances = {key: self._distance(self._load(key), name, cases) for key in self._states.names()}
        fitting = [key for key, distance in distances.items() if distance <= _MOST_ANSWERS_CHANGED]
        self.key = min(fitting, key=distances.__getitem__, default=None) or secrets.token_hex(6)
        some = cases.take(range(min(len(cases), _ROWS_REMEMBERED)))
        rows = digests(some.rows, cases.inputs)
        answers = _answers(some)
        self.state = PlaygroundState(name, cases.inputs, rows, given, given, given, answers=answers)
        with self.changing() as state:
            if state.given != given:
                if state.editor == state.given:
                    state.editor = given
                state.replace_editor(given)
                state.given = given

    @contextmanager
    def changing(self) -> Iterator[PlaygroundState]:
        """Starts from what the store has, so that two panels cannot undo each other."""
        with self._database.transaction():
            state = self._load(self.key) or self.state
            yield state
            self._states.put(self.key, asdict(state))
            self.state = state

    def _load(self, key: str) -> PlaygroundState | None:
        saved = self._states.get(key)
        return None if saved is None else _STATE.validate_python(saved)

    def _distance(self, state: PlaygroundState | None, name: str, cases: Cases) -> float:
        """The share of the cases in common that have another answer now, other than by a correction in labelling."""
        if state is None or state.name != name:
            return math.inf
        if state.experiment is None:
            if not set(state.inputs) <= set(cases.inputs):
                return math.inf
            return _share_changed(state.rows, state.answers, digests(cases.rows, state.inputs), _answers(cases))
        experiments = Experiments(self._database)
        if experiments.find(state.experiment) is None:
            return math.inf
        old = experiments.load(state.experiment)
        return changed_answers(old.cases, cases, corrected_cases(Analysis(old)))


def changed_answers(old: Cases, new: Cases, allowed: Container[int] = ()) -> float:
    """The share of the cases in common whose expected answer differs, leaving out the `allowed` ones of `old`.

    It is infinite where they have no case in common.
    """
    inputs = set(old.inputs) & set(new.inputs)
    if old.expected != new.expected or not inputs:
        return math.inf
    answers = [None if case in allowed else answer for case, answer in enumerate(_answers(old))]
    return _share_changed(digests(old.rows, inputs), answers, digests(new.rows, inputs), _answers(new))


def _share_changed(
    old_rows: list[str], old_answers: Sequence[str | None], rows: list[str], answers: list[str]
) -> float:
    """All are digests. An old answer that is `None`, or that was not remembered, matches any."""
    known = set(rows)
    now = set(zip(rows, answers, strict=True))
    common = [(row, answer) for row, answer in zip_longest(old_rows, old_answers) if row in known]
    changed = sum(answer is not None and (row, answer) not in now for row, answer in common)
    return changed / len(common) if common else math.inf


def _answers(cases: Cases) -> list[str]:
    return digests(cases.rows, [] if cases.expected is None else [cases.expected])
