"""Writing trials and their grades to the store as they come."""

import asyncio
from collections.abc import Collection, Iterable, Sequence

from evalbench.store.writer import Row, Writer
from evalbench.tracing.scope import Role
from evalbench.types.results import ScorerInfo
from evalbench.types.trial import ModelCall, ScorerResult, Trial, spent, total


class Recorder:
    """Outputs are committed at once. Grades can wait for the next flush: judges' replies are in the cache by then."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self.results, self.database = writer.results, writer.database
        self._uncommitted: list[tuple[Trial, Row]] = []
        self._unsaved: list[tuple[Trial, str]] = []

    def begin(self, scorers: Sequence[ScorerInfo], keep_paid: Collection[str] = (), *, lead: bool = False) -> None:
        """Make room for these scorers' grades, in place of any of the same name. With `lead`, they come first.

        The scorers named in `keep_paid` keep the grades that took a model call.
        """
        results = self.results
        old, new = ({scorer.name: scorer for scorer in group} for group in (results.scorers, scorers))
        merged = (new if lead else {}) | old | new
        results.scorers = sorted(merged.values(), key=lambda scorer: scorer.is_labels)
        with self._writer.database.transaction():
            for name in old.keys() & new.keys():
                self._writer.delete_gradings(name)
                self._writer.save_gradings([(trial, name) for trial in self._clear(name, name in keep_paid)])
            self._writer.save_scorers()
            self._writer.save_header()

    async def record_trial(self, trial: Trial) -> None:
        """Returns once it is committed. Raises `ValueError` if it cannot be saved."""
        self._uncommitted.append((trial, self._writer.trial_row(trial)))
        await asyncio.sleep(0)  # Trials that ended at the same moment share one commit.
        self._commit_trials()

    def record_grading(self, trial: Trial, scorer: str, grading: ScorerResult) -> None:
        if (earlier := trial.scored.get(scorer)) is not None:
            self._write_off("scorer", scorer, earlier.calls)
        trial.scored[scorer] = grading
        self._unsaved.append((trial, scorer))

    def flush(self) -> None:
        self._commit_trials()
        if self._unsaved:
            self._writer.save_gradings(self._unsaved)
            self._unsaved = []

    def finish(self) -> None:
        self.flush()
        self._writer.save_header()

    def _clear(self, scorer: str, keep_paid: bool) -> list[Trial]:
        """Returns the trials that still have a grade from it."""
        kept = []
        for trial in self.results.trials:
            if (grading := trial.scored.get(scorer)) is None:
                continue
            if keep_paid and grading.calls and grading.error is None:
                kept.append(trial)
            else:
                self._write_off("scorer", scorer, trial.scored.pop(scorer).calls)
        return kept

    def _commit_trials(self) -> None:
        if not self._uncommitted:
            return
        self._writer.save_trials([row for _, row in self._uncommitted])
        for trial, _ in self._uncommitted:
            position = self.results.position(trial.case, trial.variant, trial.repeat)
            earlier, self.results.trials[position] = self.results.trials[position], trial
            if earlier.calls:
                self._write_off("task", trial.variant, earlier.calls)
        self._uncommitted = []

    def _write_off(self, role: Role, name: str, calls: Iterable[ModelCall]) -> None:
        """The record of these calls is about to go, but the money stays spent."""
        if (amount := spent(calls)) != 0:
            ledger = self.results.earlier_spend.setdefault(role, {})
            ledger[name] = total([ledger.get(name, 0.0), amount])
