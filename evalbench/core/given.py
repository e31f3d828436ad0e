"""What a trial, a score or a label was given.

Each is saved with the names of what it read and a hash of their values. It holds exactly while that hash is the same,
so nothing has to be found and removed when data is corrected, a score is replaced or a trial is run again.
The hashes are part of the store's format.
"""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from evalbench._util.arrays import Codes, Hashes
from evalbench.core.cases import Cases
from evalbench.core.column import Column
from evalbench.core.identity import canonical
from evalbench.core.results import Results, ScorerInfo, VariantInfo
from evalbench.core.scores import ScorerResult


class Reads(NamedTuple):
    """Names of data columns, of other scorers, and of variants whose trial of the same case and repeat is read.

    A score's own trial is not among them, because the score is saved under that very trial.
    """

    columns: tuple[str, ...] = ()
    scorers: tuple[str, ...] = ()
    variants: tuple[str, ...] = ()


def task_reads(variant: VariantInfo, cases: Cases) -> Reads:
    if variant.columns is None:
        return Reads(tuple(name for name in cases.columns if name != cases.expected))
    return Reads(tuple(variant.columns))


def scorer_reads(scorer: ScorerInfo, cases: Cases) -> Reads:
    columns = cases.columns if scorer.columns is None else scorer.columns
    return Reads(tuple(columns), tuple(scorer.scorers), tuple(scorer.variants))


def label_reads(results: Results, variant: str) -> Reads:
    """What makes it the same question: the case's inputs or, where it has an id, that and what the task was given."""
    cases = results.cases
    return Reads(tuple(cases.inputs) if cases.id_column is None else (cases.id_column, *results.inputs_of(variant)))


def case_hashes(cases: Cases, columns: Iterable[str], positions: Codes) -> Hashes:
    """Of these cases' values in the columns. A column that the data lacks counts as blank."""
    total = np.zeros(len(positions), np.int64)
    for name in columns:
        if name in cases.values:
            if name not in cases.hashes:
                cases.hashes[name] = _hashes(f"column {name}", cases.values[name])
            total += cases.hashes[name][positions]
    return total


def score_hashes(
    results: Results, reads: Reads, positions: Codes, scored: Mapping[str, Column[ScorerResult | None]]
) -> Hashes:
    """Of what a scorer is given for the trials at `positions`. `scored` has their results from the other scorers."""
    cases, _, repeats = np.unravel_index(positions, results.shape)
    total = case_hashes(results.cases, reads.columns, cases)
    for name in reads.scorers:
        column = scored[name] if name in scored else Column.filled(None, len(positions))
        total += _hashes(f"scorer {name}", map(_values, column.values))[column.codes]
    for name in reads.variants:
        if name in results.variant_names:
            others = np.ravel_multi_index((cases, results.variant_names.index(name), repeats), results.shape)
            total += _hashes(f"variant {name}", np.nan_to_num(results.table.started[others]).tolist())
    return total


def _values(result: ScorerResult | None) -> Any:
    """Without the reasons, which may be saved with a key redacted."""
    if result is None or result.error is not None:
        return None
    return {name: [score.value, score.error is None] for name, score in result.scores.items()}


def _hashes(part: str, values: Iterable[Any]) -> Hashes:
    seed = xxh3_64_intdigest(ascii(part).encode())
    hashes = (0 if value is None else xxh3_64_intdigest(_as_bytes(value), seed) for value in values)
    return np.fromiter(hashes, np.uint64).view(np.int64)


def _as_bytes(value: Any) -> bytes:
    if type(value) is str:
        return value.encode("utf-8", "surrogatepass")
    return b"\xff" + ascii(canonical(value)).encode()  # No text starts with that byte.
