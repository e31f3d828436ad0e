"""An older experiment's scores, brought up to date with a newer one's labels and scorers without scoring again."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import or_

import numpy as np

from evalbench._util.arrays import Flags
from evalbench._util.digests import digest
from evalbench._util.names import find_column
from evalbench.analysis.analysis import Analysis
from evalbench.core.column import Column
from evalbench.core.given import scorer_reads
from evalbench.core.identity import comparable, digests
from evalbench.core.scores import OWN_NAME, Score
from evalbench.core.trial import Trial


@dataclass
class Side:
    """An experiment in a comparison. `rows` has its position for each shared case."""

    analysis: Analysis
    rows: list[int]
    label: str

    def hashes(self, column: str) -> list[str]:
        cells = self.analysis.results.cases.column(column)
        return digests(({"": comparable(cells[row])} for row in self.rows), [""])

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
        old = self.old.analysis.results.cases
        new = self.new.analysis.results.cases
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
        old = self.old.analysis.scores[score]
        new = self.new.analysis.scores[score]
        if new.scorer.is_labels or not (old.scorer.identity or new.scorer.identity):
            return False
        if old.scale != new.scale or len({digest(one.scorer.source) for one in (old, new) if one.scorer.source}) > 1:
            return True
        # The same code with other values around it. Those may be only a counter or a client, so the scores decide.
        return old.scorer.identity != new.scorer.identity and any(
            newer is not None and old.scores[position].value not in (None, newer.value)
            for case, variant in np.argwhere(~self._relabelled(score)).tolist()
            for position, newer in self._newer_scores(score, case, variant).items()
        )

    def scores(self, score: str) -> tuple[Column[Score], Flags]:
        """The old trials' scores, and the shared cases × variants for which no newer score is known."""
        column = self.old.analysis.scores[score]
        codes = column.scores.codes.copy()
        values = list(column.scores.values)
        left_out = np.zeros_like(self._same_question)
        for case, variant in np.argwhere(self._out_of_date(score)).tolist():
            for position, newer in self._newer_scores(score, case, variant).items():
                left_out[case, variant] |= newer is None
                codes[position] = len(values)
                values.append(newer or Score(None))
        if column.metric is not None:  # It is worked out against the newest answers, which are to other questions.
            left_out |= self._changed([self.new.analysis.results.cases.expected])[:, None] & ~self._same_question
        return Column(codes, values), left_out

    @cached_property
    def _same_question(self) -> Flags:
        """Shared cases × old variants: whether the task's input is unchanged. Otherwise no score carries over."""
        old = self.old.analysis.results
        new = self.new.analysis.results
        answers = {scorer.tools for scorer in new.scorers if isinstance(scorer.tools, str)}
        unchanged = []
        for variant in old.variant_names:
            inputs = [find_column(name, new.cases.columns) for name in old.inputs_of(variant)]
            inputs += new.inputs_of(variant) if variant in new.variant_names else []
            unchanged.append(~self._changed(set(inputs) - answers))
        return np.column_stack(unchanged)

    def _changed(self, columns: Iterable[str | None]) -> Flags:
        changed = np.zeros(len(self.old.rows), dtype=bool)
        for name in self.changed_columns.keys() & columns:
            changed |= self.changed_columns[name]
        return changed

    def _out_of_date(self, score: str) -> Flags:
        """A score is also out of date where one that it was given is."""
        new = self.new.analysis.scores
        given = [name for name in new if new[name].scorer.name in new[score].scorer.scorers]
        scores = [score, *(name for name in given if name in self.old.analysis.scores)]
        return reduce(or_, (self._relabelled(name) | self.scorer_changed(name) for name in scores))

    def _relabelled(self, score: str) -> Flags:
        """Where the task was asked the same, and a column that the scorer reads is different."""
        scorer = self.new.analysis.scores[score].scorer
        cases = self.new.analysis.results.cases
        read = () if scorer.is_labels else scorer_reads(scorer, cases).columns
        return self._changed(read)[:, None] & self._same_question

    def _newer_scores(self, score: str, case: int, old_variant: int) -> dict[int, Score | None]:
        """For each old trial, the score of a new one that did the same. A judge is noisy, so its namesake's is best."""
        variant = self.old.analysis.results.variant_names[old_variant]
        if not self._same_question[case, old_variant]:
            return {position: None for position, _ in self.old.outputs(case, variant)}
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
