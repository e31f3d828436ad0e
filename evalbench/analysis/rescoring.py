"""An older experiment's scores, brought up to date with a newer one's labels and scorers without scoring again."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import or_

import numpy as np

from evalbench._util.arrays import Flags
from evalbench._util.digests import digest
from evalbench._util.names import find_column
from evalbench._util.values import as_text
from evalbench.analysis.scores import Analysis
from evalbench.data.identity import digests
from evalbench.types.scores import OWN_NAME, Score
from evalbench.types.trial import Trial


def comparable(value: object) -> object:
    """One file may hold an id as 7 and another as "7"."""
    return as_text(value) if value is None or isinstance(value, int | float) else value


@dataclass
class Side:
    """An experiment in a comparison. `rows` has its position for each shared case."""

    analysis: Analysis
    rows: list[int]
    label: str

    def hashes(self, column: str) -> list[str]:
        rows = self.analysis.results.cases.rows
        return digests([{"": comparable(rows[row][column])} for row in self.rows], [""])

    def outputs(self, case: int, variant: str) -> Iterator[tuple[int, Trial]]:
        """The trials that have one, with their positions."""
        results = self.analysis.results
        start = results.position(self.rows[case], variant)
        trials = enumerate(results.trials[start : start + results.repeats], start)
        return ((position, trial) for position, trial in trials if trial.status == "ok")


@dataclass
class Rescoring:
    old: Side
    new: Side

    @cached_property
    def changed_columns(self) -> dict[str, Flags]:
        """For the inputs and the expected answer, by their newer names: the shared cases in which they differ."""
        old, new = self.old.analysis.results.cases, self.new.analysis.results.cases
        if old is new:
            return {}
        partners = {name: find_column(name, old.inputs) for name in new.inputs} | {new.expected or "": old.expected}
        changed = {
            name: np.array(self.old.hashes(partner)) != np.array(self.new.hashes(name))
            for name, partner in partners.items()
            if name and partner
        }
        return {name: flags for name, flags in changed.items() if flags.any()}

    def scorer_changed(self, score: str) -> bool:
        old, new = self.old.analysis.scores[score], self.new.analysis.scores[score]
        if new.scorer.is_labels or not (old.scorer.identity or new.scorer.identity):
            return False
        if old.scale != new.scale or len({digest(one.scorer.source) for one in (old, new) if one.scorer.source}) > 1:
            return True
        # The same code with other values around it. Those may be only a counter or a client, so the scores decide.
        return old.scorer.identity != new.scorer.identity and any(
            newer is not None and old.scores[position].value not in (None, newer.value)
            for case in np.flatnonzero(~self._relabelled(score)).tolist()
            for variant in self.old.analysis.results.variant_names
            for position, newer in self._newer_scores(score, case, variant).items()
        )

    def scores(self, score: str) -> tuple[list[Score], Flags]:
        """The old trials' scores, and the shared cases × variants for which no newer score is known."""
        scores, names = list(self.old.analysis.scores[score].scores), self.old.analysis.results.variant_names
        left_out = np.zeros((len(self.old.rows), len(names)), dtype=bool)
        for case in np.flatnonzero(self._out_of_date(score)).tolist():
            for variant, name in enumerate(names):
                for position, newer in self._newer_scores(score, case, name).items():
                    left_out[case, variant] |= newer is None
                    scores[position] = newer or Score(None)
        return scores, left_out

    def _out_of_date(self, score: str) -> Flags:
        new = self.new.analysis
        scores = [score]
        if new.scores[score].scorer.columns is None and any(one.columns is not None for one in new.results.scorers):
            scores = [name for name in new.scores if name in self.old.analysis.scores]  # It reads the other scores.
        return reduce(or_, (self._relabelled(name) | self.scorer_changed(name) for name in scores))

    def _relabelled(self, score: str) -> Flags:
        """Where a column differs that the scorer reads and no task does. A task's input is part of what is compared."""
        scorer, cases = self.new.analysis.scores[score].scorer, self.new.analysis.results.cases
        usual = [cases.expected, scorer.tools] if isinstance(scorer.tools, str) else [cases.expected]
        read = [] if scorer.is_labels else usual if scorer.columns is None else scorer.columns
        variants = [*self.old.analysis.results.variants, *self.new.analysis.results.variants]
        inputs = {name for variant in variants for name in variant.columns or ()} - {cases.expected}
        changed = np.zeros(len(self.old.rows), dtype=bool)
        for name in (self.changed_columns.keys() & read) - inputs:
            changed |= self.changed_columns[name]
        return changed

    def _newer_scores(self, score: str, case: int, variant: str) -> dict[int, Score | None]:
        """For each old trial, the score of a new one that did the same. A judge is noisy, so its namesake's is best."""
        column = self.new.analysis.scores[score]
        checks = column.scorer.checks.get(score) or column.scorer.checks.get(OWN_NAME)
        scored = [
            (trial, _behaviour(trial), column.scores[position])
            for name in sorted(self.new.analysis.results.variant_names, key=lambda name: name != variant)
            for position, trial in self.new.outputs(case, name)
            if column.scores[position].error is None and checks not in ("cost", "latency")
        ]
        found: dict[int, Score | None] = {}
        for position, old in self.old.outputs(case, variant):
            behaviour = _behaviour(old)
            same = [(new.repeat != old.repeat, given) for new, did, given in scored if did == behaviour]
            found[position] = min(same, key=lambda match: match[0])[1] if same else None
        return found


def _behaviour(trial: Trial) -> str:
    """All of a trial that a scorer may have read, apart from its time and cost."""
    tools = [(call["name"], call["arguments"], call["result"], call["error"]) for call in trial.tool_calls]
    return digests([{"": (trial.output, tools, dict(trial.logged))}], [""])[0]
