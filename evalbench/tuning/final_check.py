"""The final check of any tuning: a baseline against one candidate, once, on the held-out cases.

`plan_final_check` says what to run, `count_looks` how often that has been tried, and `FinalCheck` what it shows.
"""

import math
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from evalbench._util.arrays import Codes, Flags
from evalbench._util.formats import number, p_value
from evalbench._util.names import count
from evalbench.analysis.analysis import Analysis, NumericScore
from evalbench.analysis.differences import Difference, against, compare
from evalbench.analysis.summary import cautious_mean
from evalbench.core.identity import input_keys
from evalbench.core.results import Results
from evalbench.display.verdicts import evidence
from evalbench.engine.plan import Plan
from evalbench.errors import EvalbenchError
from evalbench.stats.intervals import ALPHA
from evalbench.stats.paired import TIE
from evalbench.store.experiments import Experiments
from evalbench.tuning.candidates import PROMPT_TERMS, Candidate, Terms

HELD_OUT = ", held out"
"""How the name of a final check ends."""


def plan_final_check(plan: Plan, candidates: Mapping[str, Candidate], earlier: Results | None) -> Plan:
    """Runs the `candidates`, the baseline first, on those of the plan's cases that neither shows.

    It fills the gaps of the `earlier` check if that was the same one. Any other stays, as the record of a look.
    """
    shown = {case for candidate in candidates.values() for case in candidate.shows(plan.cases)}
    plan = replace(plan, tasks={name: candidate.task for name, candidate in candidates.items()})
    settings = replace(
        plan.settings,
        name=plan.name + HELD_OUT,
        resume=False,
        experiment=earlier.id if earlier is not None and _is_same_check(earlier, plan) else None,
        only_cases=[case for case in range(len(plan.cases)) if case not in shown],
    )
    return replace(plan, settings=settings)


def _is_same_check(saved: Results, plan: Plan) -> bool:
    return (
        [(one.name, one.description) for one in saved.variants]
        == [(one.name, one.info.description) for one in plan.variants]
        and [one.version for one in saved.scorers if not one.is_labels] == [one.info.version for one in plan.scorers]
        and saved.cases.ids == plan.cases.ids
        and saved.repeats == plan.settings.repeats
    )


def count_looks(experiments: Experiments, check: Results, reads: Collection[str]) -> int:
    """How many different final checks in the store, with this one, have run any of its cases."""
    keys = set(input_keys(check.cases, reads))
    looks = [_Look(check, reads)]
    for listing in experiments.listings():
        if listing.name.endswith(HELD_OUT) and listing.id != check.id:
            with suppress(EvalbenchError):  # It is damaged, or has just been deleted.
                other = experiments.load(listing.id)
                if other.cases.expected == check.cases.expected and keys.intersection(input_keys(other.cases, reads)):
                    looks.append(_Look(other, reads))
    different: list[_Look] = []
    for look in looks:
        if look.has_replies and not any(map(look.repeats, different)):
            different.append(look)
    return len(different)


class _Look:
    def __init__(self, results: Results, reads: Collection[str]) -> None:
        keys = input_keys(results.cases, reads)
        score = Analysis(results).primary
        tasks = {variant.name: variant.description for variant in results.variants}
        self.design = set(keys), set(tasks.values()), results.repeats, score and score.name
        values = [None] * len(results.trials) if score is None else score.numbers.ravel().tolist()
        self.has_replies = any(trial.status == "ok" for trial in results.trials)
        self.outcomes = {
            (keys[trial.case], tasks[trial.variant], trial.repeat): (trial.output_hash, repr(value))
            for trial, value in zip(results.trials, values, strict=True)
            if trial.status == "ok" and trial.scored and all(one.is_complete for one in trial.scored.values())
        }

    def repeats(self, other: "_Look") -> bool:
        """A check that was interrupted, or that came from the cache, shows nothing that the other does not."""
        shared = self.outcomes.keys() & other.outcomes.keys()
        return self.design == other.design and all(self.outcomes[key] == other.outcomes[key] for key in shared)


class StrictAnalysis(Analysis):
    """A reply with no score, where another candidate's has one, is a gap as an error is. Tuning would exploit it."""

    def error_gaps(self, score: NumericScore) -> Flags:
        is_scored = score.known.sum(axis=(1, 2), keepdims=True) > 0
        skipped: Flags = self.has_status("ok") & ~score.known & is_scored
        return super().error_gaps(score) | skipped


class FinalCheck:
    """What the `results` of a check show, given how many `looks` their cases have had.

    `chance` is what the primary score is for guessing, where that is known. A winner must do better.
    """

    def __init__(self, results: Results, looks: int, terms: Terms = PROMPT_TERMS) -> None:
        self.analysis = StrictAnalysis(results)
        self.looks = looks
        self.chance = -math.inf
        self._terms = terms

    @cached_property
    def differences(self) -> list[Difference]:
        """The candidate minus the baseline, the primary score first."""
        return compare(self.analysis, against(self.analysis, 0))

    @property
    def is_better(self) -> bool:
        """With Bonferroni's correction for the looks."""
        is_gain = self.differences[0].verdict == "better" and self._p * self.looks < ALPHA
        return is_gain and not self._has_open_gaps and not self._is_guessing

    @property
    def change(self) -> str:
        """`exact goes from 20.0% to 80.0% on 40 held-out cases`, with every gap counted against the candidate."""
        analysis = self.analysis
        primary = self.differences[0]
        cases = self._cases
        score = primary.score
        before = primary.baseline_mean
        after = primary.baseline_mean + primary.difference
        if primary.gaps:
            before = cautious_mean(analysis, score, 0, analysis.error_gaps(score), -score.sign, cases)
            after = cautious_mean(analysis, score, 1, analysis.error_gaps(score), score.sign, cases)
        old = number(before, is_rate=score.is_rate)
        new = number(after, is_rate=score.is_rate)
        if primary.gaps and not self._has_open_gaps:
            old = f"{old} at best"
            new = f"{new} at worst"
        size = count(len(cases), f"held-out {self._terms.unit}")
        clusters = len(cases) if analysis.clusters is None else len(set(analysis.clusters[cases]))
        if clusters < len(cases):
            size += f" in {count(clusters, self._terms.cluster)}"
        return f"{score.name} goes from {old} to {new} on {size}"

    def evidence(self) -> Iterator[str]:
        """The sentences that go with `change`."""
        primary = self.differences[0]
        gaps = f"{count(primary.gaps, 'trial')} got no score"
        if not primary.gaps:
            text = evidence(self.analysis, primary)
            yield f"On {primary.score.name}: {text}" if len(self.differences) > 1 else text
        elif self._has_open_gaps:
            yield (
                f"{gaps}, and {primary.score.name} has no range, so they could undo any gain. The figures count them "
                "as the best and the worst scores seen."
            )
        else:
            yield (
                f"{gaps}. The figures count each as the best score for the original, or as the worst for the candidate."
            )
            if self.is_better:
                yield f"The gain holds even so ({p_value(self._p)})."
        if self._is_guessing:
            yield "The candidate does no better than guessing would."
        if self.looks > 1:
            checks = f"{self.looks} final checks on these {self._terms.unit}s"
            yield f"After {checks}, a gain needs p under {ALPHA / self.looks:.2g}."

    @property
    def _is_guessing(self) -> bool:
        return self.differences[0].baseline_mean + self.differences[0].difference <= self.chance + TIE

    @property
    def _p(self) -> float:
        return max(self.differences[0].p_adjusted, self.differences[0].p_if_gaps_go_against)

    @property
    def _cases(self) -> Codes:
        """Those where each side has a primary score, or an error in its place."""
        score = self.analysis.score(None)
        return np.flatnonzero((score.known | self.analysis.error_gaps(score)).sum(axis=2).all(axis=1))

    @property
    def _has_open_gaps(self) -> bool:
        """Whether trials lack a score that could have been anything, so that no worst case is known."""
        primary = self.differences[0]
        return primary.gaps > 0 and primary.score.bounds != primary.score.extremes
