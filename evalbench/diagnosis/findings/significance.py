"""Whether a feature of trials goes with failure, with the case or the cluster as the unit."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evalbench._util.arrays import Codes, Flags, Floats
from evalbench._util.formats import p_value, percent
from evalbench.diagnosis.findings.failures import VariantFailures
from evalbench.diagnosis.findings.finding import Finding, Kind
from evalbench.stats.intervals import ALPHA
from evalbench.stats.paired import TIE, holm

FEWEST_UNITS = 4
_SMALLEST_ODDS_RATIO = 1.5
_LEVELS = 32


class Association(NamedTuple):
    """One that was tried. Only those that hold up are worded, and one that is too slight to matter gives `None`."""

    p_value: float
    describe: Callable[[float], Finding | None]


def significant(tried: Sequence[Association]) -> Iterator[Finding]:
    for one, p in zip(tried, holm([one.p_value for one in tried]), strict=True):
        finding = one.describe(p) if p < ALPHA else None
        if finding:
            yield finding


@dataclass(eq=False)
class Tester:
    """For the trials of one variant that are flagged in `among`. Features are cases × repeats, or cases × 1."""

    side: VariantFailures
    among: Flags

    def __post_init__(self) -> None:
        clusters = self.side.whole.analysis.clusters
        cases = np.nonzero(self.among)[0]
        self._units = np.unique(cases if clusters is None else clusters[cases], return_inverse=True)[1]
        self._sizes = np.bincount(self._units)
        self._failed = self.per_unit(self.side.failed)

    def per_unit(self, feature: Flags | Floats) -> Floats:
        return np.bincount(self._units, np.broadcast_to(feature, self.among.shape)[self.among]) / self._sizes

    def p_value(self, feature: Flags | Floats, outcome: Flags | None = None) -> float:
        """Two-sided, and 1 if failures fall. It is NaN, and so no test, where the feature hardly varies."""
        values = self.per_unit(feature)
        if not len(values) or min((values > values.min()).sum(), (values < values.max()).sum()) < FEWEST_UNITS:
            return math.nan
        outcomes = self._failed if outcome is None else self.per_unit(outcome)
        return min(2 * chance_of_trend(values, outcomes, self._sizes), 1.0)

    def rate(self, trials: Flags) -> float:
        """Of failure."""
        return float(self.side.failed[trials & self.among].mean())

    def shown_rate(self, trials: Flags) -> str:
        """Of passing, which is what a summary shows, or else of regressing."""
        return percent(1 - self.rate(trials) if self.side.whole.baselines is None else self.rate(trials))

    @property
    def verb(self) -> str:
        return "pass" if self.side.whole.baselines is None else "regress"

    @property
    def unit(self) -> str:
        return "case" if self.side.whole.analysis.results.repeats == 1 else "trial"

    def stands_out(self, these: Flags, others: Flags) -> bool:
        """With enough cases, even a difference that nobody would act on is significant."""
        if not ((these & self.among).any() and (others & self.among).any()):
            return False
        return is_much_higher(self.rate(these), self.rate(others))

    def finding(self, kind: Kind, trials: Flags, text: str, next_step: str, p: float, subject: str) -> Finding:
        side = self.side
        members, covered = (side.positions(self.among & flags) for flags in (trials, trials & side.failed))
        of = int((side.failed & self.among).sum())
        text += f" ({p_value(p)})."
        return Finding(kind, side.variant, text, next_step, covered, of, p, subject=subject, members=members)

    def contrast(self, kind: Kind, has_it: Flags, subject: str, next_step: str) -> Association:
        """`subject` says which trials, as in `that call search`."""

        def describe(p: float) -> Finding | None:
            if not self.stands_out(has_it, ~has_it):
                return None
            sampled = "" if self.among.sum() == self.side.at_risk.sum() else " sampled"
            text = (
                f"{self.unit.capitalize()}s {subject} {'fail' if self.verb == 'pass' else 'regress'} more often: "
                f"{self.shown_rate(has_it)} of {(has_it & self.among).sum():,}{sampled} {self.verb}, "
                f"against {self.shown_rate(~has_it)} of the rest"
            )
            return self.finding(kind, has_it, text, next_step, p, subject)

        return Association(self.p_value(has_it), describe)


def is_much_higher(rate: float, other: float) -> bool:
    return rate * (1 - other) > _SMALLEST_ODDS_RATIO * other * (1 - rate)


def fisher(both: int, first: int, second: int, total: int) -> float:
    """The chance that two random sets of these sizes share at least `both` of `total` items."""
    from scipy.special import gammaln

    def log_choose(n: int, k: Floats | int) -> Floats:
        return np.asarray(gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1))

    shared = np.arange(both, min(first, second) + 1, dtype=float)
    chances = log_choose(first, shared) + log_choose(total - first, second - shared) - log_choose(total, second)
    return min(float(np.exp(chances).sum()), 1.0)


def chance_of_trend(feature: Floats, outcome: Floats, sizes: Codes) -> float:
    """The chance that outcomes dealt out at random would rise with the feature as much as these do.

    Each is a mean over a unit's trials, of which it has `sizes`.
    """
    spread = _spread(outcome, sizes)
    weights, residuals = ((part - np.average(part, weights=spread**-2)) / spread for part in (feature, outcome))
    seen = float((weights * residuals).sum())
    variance = float((weights**2).sum() * residuals.var())
    if seen <= TIE or variance <= TIE:
        return 1.0
    if (z := seen / math.sqrt(variance)) < 1.5:  # No correction would let it through, so it need not be exact.
        return math.erfc(z / math.sqrt(2)) / 2
    if all(((values == 0) | (values == 1)).all() for values in (feature, outcome)):
        return fisher(int((feature * outcome).sum()), int(feature.sum()), int(outcome.sum()), len(feature))
    return _saddlepoint(weights, residuals - residuals.mean(), seen)


def _spread(outcome: Floats, sizes: Codes) -> Floats:
    """In proportion to each unit's standard deviation. A small unit's mean is noisier, unless its trials are alike."""
    if sizes.min() == sizes.max():
        return np.ones(len(sizes))
    mean = np.average(outcome, weights=sizes)
    within = (sizes * outcome * (1 - outcome)).sum() / (sizes - 1).sum()
    correlation = np.clip(1 - within / max(mean * (1 - mean), TIE), 0, 1)
    return np.asarray(np.sqrt(correlation + (1 - correlation) / sizes))


def _saddlepoint(weights: Floats, residuals: Floats, seen: float) -> float:
    """P(Σ weight × a random residual ≥ seen). A normal tail is far too thin when failures or the feature are rare."""
    from scipy.optimize import brentq
    from scipy.special import logsumexp, ndtr, softmax

    (scales, counts) = _levels(weights)
    (values, frequencies) = _levels(residuals)
    terms = np.outer(scales, values)
    log_shares = np.log(frequencies / frequencies.sum())

    def tilted_mean(point: float, power: int = 1) -> Floats:
        return np.asarray((softmax(point * terms + log_shares, axis=1) * terms**power).sum(axis=1))

    def excess(point: float) -> float:
        return float((counts * tilted_mean(point)).sum()) - seen

    if excess(far := 200 / np.abs(terms).max()) <= TIE:  # It is the most that the sum can be.
        return float(np.exp((counts * log_shares[terms.argmax(axis=1)])[np.abs(scales) > TIE].sum()))
    saddle = brentq(excess, 0, far, rtol=1e-6)
    root = math.sqrt(2 * (saddle * seen - (counts * logsumexp(saddle * terms + log_shares, axis=1)).sum()))
    wald = saddle * math.sqrt((counts * (tilted_mean(saddle, 2) - tilted_mean(saddle) ** 2)).sum())
    return float(ndtr(-root - math.log(wald / root) / root))


def _levels(values: Floats) -> tuple[Floats, Floats]:
    """Close values as one, and how many each stands for."""
    bins = np.rint((values - values.min()) / np.ptp(values) * _LEVELS).astype(np.intp)
    counts = np.bincount(bins).astype(float)
    return np.bincount(bins, values)[counts > 0] / counts[counts > 0], counts[counts > 0]
