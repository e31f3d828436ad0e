"""The outputs of several variants, lined up case by case."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from evalbench._util.arrays import Floats
from evalbench._util.digests import digest
from evalbench.analysis.analysis import Analysis
from evalbench.core.draws import DrawnPair, PairDraw

# These stand in for the hash of a trial that has no output.
FAILED = "failed"
UNAVAILABLE = "unavailable"
ABSENT = "not_run"

MOST_PAIRS = 0.85

Output = tuple[int, str]
"""A case's position and an output's hash, which is what a label belongs to."""


class Pair(NamedTuple):
    """One output of each variant, and how much of the case that is."""

    case: int
    outputs: tuple[str, ...]
    share: float


class OutputPairs:
    """`labelled` has the positions of the trials that have a label."""

    def __init__(self, analysis: Analysis, labelled: Iterable[int] = ()) -> None:
        self.analysis = analysis
        results = analysis.results
        statuses = results.table.status.array(lambda status: status, object).reshape(results.shape)
        self.hashes = np.where(statuses == "ok", analysis.whole.output_hashes, statuses)
        self.case_of = {id: position for position, id in enumerate(analysis.whole.results.cases.ids)}
        self.labelled = set(map(self.at, labelled))

    @cached_property
    def fingerprints(self) -> list[str]:
        """For each variant, a hash of all its outputs, whatever the order of the cases and the repeats."""
        variants = range(self.hashes.shape[1])
        cases = sorted(self.case_of.items())
        return [digest(ascii([(id, self._outputs(case, variant)) for id, case in cases])) for variant in variants]

    def differing(self, variants: Sequence[int]) -> Iterator[Pair]:
        """Repeats are lined up in the order of their hashes, so variants that gave the same outputs have no pair."""
        hashes = self.hashes[:, variants]
        for case in np.flatnonzero((hashes != hashes[:, :1, :1]).any(axis=(1, 2))).tolist():
            sides = [self._outputs(case, variant) or [ABSENT] for variant in variants]
            parts = math.lcm(*map(len, sides))
            lined_up = Counter(tuple(side[part * len(side) // parts] for side in sides) for part in range(parts))
            for outputs, count in lined_up.items():
                if len(set(outputs) - {ABSENT}) > 1 or UNAVAILABLE in outputs:
                    yield Pair(case, outputs, count / parts)

    def draws_for(self, variants: Sequence[int], name: str | None) -> list[PairDraw]:
        """Those that were made from these outputs, or most of them, oldest first. Without a `name`, for any labels."""
        draws = (one for one in self.analysis.results.pair_draws if name in (None, one.labels))
        holding = (one for one in draws if all(self.place_in(one, variant) is not None for variant in variants))
        return sorted(holding, key=lambda one: one.number)

    def place_in(self, draw: PairDraw, variant: int) -> int | None:
        """Which of the draw's variants it is, though some of its outputs may have changed."""
        if self.fingerprints[variant] in draw.variants:
            return draw.variants.index(self.fingerprints[variant])
        own = {id: self._outputs(case, variant) for id, case in self.case_of.items()}
        kept = [[output in own.get(case, ()) for output in outputs] for case, outputs, _ in draw.population]
        shares = np.mean(kept or [[False]], axis=0)
        return int(shares.argmax()) if shares.max() >= MOST_PAIRS else None

    def to_label(self, pair: Pair | DrawnPair) -> list[Output]:
        """A failed trial is the worst by anyone's judgement, and needs no label."""
        outputs = [one for one in dict.fromkeys(pair.outputs) if one not in (FAILED, UNAVAILABLE, ABSENT)]
        if isinstance(pair, Pair):
            return [(pair.case, one) for one in outputs]
        case = self.case_of.get(pair.case)
        return [] if case is None else [(case, one) for one in outputs if one in self.hashes[case]]

    def lacking(self, pairs: Iterable[Pair | DrawnPair]) -> set[Output]:
        return {output for pair in pairs for output in self.to_label(pair)} - self.labelled

    def reached(self, draw: PairDraw) -> int:
        """How many of its pairs people have come past: all for a finished batch, and 0 if nobody began it."""
        pairs = enumerate(draw.pairs, 1)
        asked = [(end, one) for end, pair in pairs for one in self.to_label(pair) if one[1] in pair.asked]
        end = max((end for end, one in asked if one in self.labelled), default=0)
        return end if asked and end < asked[-1][0] else len(draw.pairs)

    def at(self, position: int) -> Output:
        return self.analysis.results.place(position)[0], self.hashes.flat[position]

    def positions(self, output: Output) -> list[int]:
        """Of the trials that gave it."""
        trials = self.hashes[output[0]].ravel()
        return list((output[0] * len(trials) + np.flatnonzero(trials == output[1])).tolist())

    def means(self, values: Floats) -> dict[Output, float]:
        """Each output's mean over the trials that gave it and have a value."""
        found: dict[Output, list[float]] = {}
        known = ~np.isnan(values)
        for case, output, value in zip(
            known.nonzero()[0].tolist(), self.hashes[known], values[known].tolist(), strict=True
        ):
            found.setdefault((case, output), []).append(value)
        return {output: sum(own) / len(own) for output, own in found.items()}

    def _outputs(self, case: int, variant: int) -> list[str]:
        return sorted(one for one in self.hashes[case, variant].tolist() if one != ABSENT)
