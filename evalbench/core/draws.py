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
