"""Noticing when user code will raise on every case."""

import traceback
from collections import defaultdict
from collections.abc import Iterable

from evalbench.core.trial import Trial
from evalbench.errors import RepeatedFailure

ALIKE_TO_STOP = 20


class RepeatGuard:
    """Watches the first cases of each variant. It goes by launch order, because errors finish first."""

    def __init__(self, to_run: Iterable[tuple[int, str, int]]) -> None:
        """Each trial is a case, a variant and a repeat."""
        self._watched: dict[str, set[int]] = defaultdict(set)
        self._signatures: dict[str, object] = {}
        has_more = set()
        for case, variant, repeat in to_run:
            if len(self._watched[variant]) == ALIKE_TO_STOP:
                has_more.add(variant)
            elif repeat == 0:
                self._watched[variant].add(case)
        self._watched = {variant: self._watched[variant] for variant in has_more}

    def check(self, trial: Trial, error: BaseException | None) -> RepeatedFailure | None:
        watched = self._watched.get(trial.variant)
        if watched is None:
            return None
        if error is None or self._signatures.setdefault(trial.variant, _signature(error)) != _signature(error):
            del self._watched[trial.variant]
            return None
        if trial.repeat == 0:
            watched.discard(trial.case)
        if watched:
            return None
        failure = RepeatedFailure(
            f"The first {ALIKE_TO_STOP} cases of {trial.variant!r} all ended alike, so the run stopped. {trial.error}"
        )
        failure.__cause__ = error
        return failure


def _signature(error: BaseException) -> object:
    """Messages often quote the input, so errors are alike if one line of code raised one type."""
    frames = traceback.extract_tb(error.__traceback__)
    place = (frames[-1].filename, frames[-1].lineno) if frames else None
    return type(error), place
