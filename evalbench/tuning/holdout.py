"""Splitting cases into those that a task is tuned on and those that are held out to check it."""

import hashlib
from collections.abc import Collection
from typing import NamedTuple

from evalbench._util.values import as_text
from evalbench.core.cases import Cases
from evalbench.core.identity import input_keys
from evalbench.errors import UsageError


class Split(NamedTuple):
    training: Cases
    held_out: Cases


def split(cases: Cases, reads: Collection[str], share: float) -> Split:
    """Holds out about `share` of the cases. Each side comes in a random order that is the same every time.

    A case's side follows from its cluster or, without one, from the columns that the task `reads`. So it stays the same
    when rows or columns are added, and duplicates share a side. Where clusters put duplicates on both sides, the
    held-out ones are left out.
    """
    if not (isinstance(share, int | float) and 0 <= share < 1):
        raise UsageError(f"holdout is a share of the data, from 0 to below 1, not {share!r}.")
    keys = input_keys(cases, reads)
    is_held = [_draw(f"side {unit}") < share for unit in unit_keys(cases, keys)]
    seen = {key for key, held in zip(keys, is_held, strict=True) if not held}
    order = sorted(range(len(cases)), key=lambda at: (_draw(f"order {keys[at]}"), cases.ids[at]))
    return Split(
        cases.take([at for at in order if not is_held[at]]), cases.take([at for at in order if keys[at] not in seen])
    )


def unit_keys(cases: Cases, keys: list[str]) -> list[str]:
    """Equal for the cases that belong together. `keys` are their `input_keys`."""
    clusters = cases.column(cases.cluster_by) if cases.cluster_by else [None] * len(cases)
    return [as_text(cluster) or key for cluster, key in zip(clusters, keys, strict=True)]


def _draw(text: str) -> float:
    """A number from 0 to below 1 that looks random."""
    return int.from_bytes(hashlib.sha256(ascii(text).encode()).digest()[:6]) / 2**48
