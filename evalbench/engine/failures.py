"""Describing what user code raised, and noticing when it will raise on every case."""

import os
import traceback
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from evalbench._util.secrets import redact
from evalbench._util.values import printable, shorten
from evalbench.errors import RepeatedFailure
from evalbench.types.trial import Trial

ALIKE_TO_STOP = 20
_LONGEST_ERROR = 2_000
_LONGEST_TRACEBACK = 20_000
_OUR_CODE = f"{Path(__file__).parents[1]}{os.sep}"


def describe(error: BaseException) -> str:
    text = "".join(traceback.format_exception_only(error)).strip()
    # format_exception_only puts the module in front, which is noise in a table cell.
    text = text.removeprefix(f"{type(error).__module__}.")
    return printable(shorten(redact(text), _LONGEST_ERROR))


def format_traceback(error: BaseException) -> str | None:
    if error.__traceback__ is None:
        return getattr(error, "worker_traceback", None)
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(_OUR_CODE)]
    return printable(redact("".join(report.format()))[-_LONGEST_TRACEBACK:])


class RepeatGuard:
    """Watches the first cases of each variant. It goes by launch order, because errors finish first."""

    def __init__(self, to_run: Iterable[Trial]) -> None:
        self._watched: dict[str, set[int]] = defaultdict(set)
        self._signatures: dict[str, object] = {}
        has_more = set()
        for trial in to_run:
            if trial.repeat == 0 and len(self._watched[trial.variant]) < ALIKE_TO_STOP:
                self._watched[trial.variant].add(trial.case)
            elif len(self._watched[trial.variant]) == ALIKE_TO_STOP:
                has_more.add(trial.variant)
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
