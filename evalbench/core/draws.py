"""A record of which trials were drawn at random for people to label."""

from dataclasses import dataclass
from typing import NamedTuple


class DrawnTrial(NamedTuple):
    """`case` is an id, and `chance` is the probability with which the trial was drawn."""

    case: str
    repeat: int
    chance: float
    output_hash: str
    may_be_picked: bool
    """Whether its score may decide if it has a label: it had one before the draw, or the reviewer sees the score."""


@dataclass(frozen=True)
class Draw:
    """One variant's part of a sample, for the score called `labels`."""

    labels: str
    variant: str
    population: str
    """A hash of the trials that it was drawn from. It says nothing of trials that have come since."""
    trials: tuple[DrawnTrial, ...] | None
    """`None` if the reviewer got them all, and could choose among them."""


class DrawnPair(NamedTuple):
    """A case, by its id, with the hash of an output from each variant of the draw."""

    case: str
    outputs: tuple[str, ...]
    share: float
    """How much of the case it is, which is less than 1 where repeats differ."""
    weight: float
    priority: float
    """A random number from 0 to 1, divided by the weight. It is 0 for a pair that had its labels before any draw."""
    asked: tuple[str, ...]
    """Those of its outputs that still lacked a label."""

    def chance(self, threshold: float | None) -> float:
        """Of being drawn, where those are drawn whose priority is under the threshold."""
        return 1.0 if threshold is None or self.priority == 0 else min(1.0, self.weight * threshold)


@dataclass(frozen=True)
class PairDraw:
    """A sample of the cases on which some variants' outputs differ. It includes the batches before it."""

    labels: str
    variants: tuple[str, ...]
    """For each, a hash of all its outputs. A variant is known by its outputs, whatever its name."""
    judge: str | None
    size: int
    """How many labels were asked for."""
    number: int
    """How many draws these labels had before."""
    look: int
    """Which batch it is, from 1. One that nobody began is not counted."""
    pairs: tuple[DrawnPair, ...]
    """By priority."""
    threshold: float | None
    """The priority of the first pair that was left out, if any was."""
    rest: tuple[tuple[str, tuple[str, ...], float], ...]
    """The case, outputs and share of each pair that was left out. They tell which pairs have changed since."""

    @property
    def population(self) -> list[tuple[str, tuple[str, ...], float]]:
        return [*(pair[:3] for pair in self.pairs), *self.rest]
