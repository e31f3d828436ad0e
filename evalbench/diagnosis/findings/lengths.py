"""Failures that rise with the length of an input."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from evalbench._util.arrays import Floats
from evalbench._util.formats import one_line
from evalbench._util.values import as_text
from evalbench.analysis.analysis import Analysis
from evalbench.diagnosis.findings.finding import Finding, Kind
from evalbench.diagnosis.findings.significance import Association, Tester

_FEWEST_LENGTHS = 6
_STEP = "Try a long case in smaller parts, or with more room to reason. If that helps, split such inputs."


def input_lengths(analysis: Analysis) -> dict[str, Floats]:
    """In characters, for the columns of free text, or of lists such as conversations."""
    cases = analysis.results.cases
    lengths = {}
    grouped = Counter[str]()
    for group in analysis.groups:
        grouped[group.column] += len(group.cases)
    for name in cases.inputs:
        cells = cases.column(name)
        is_category = name == cases.cluster_by or grouped[name] > len(cases) / 2
        if not is_category and all(isinstance(cell, str | list | None) for cell in cells[:100]):
            lengths[name] = np.fromiter(map(_length, cells), float, len(cells))
    return {name: values for name, values in lengths.items() if len(np.unique(values)) >= _FEWEST_LENGTHS}


def _length(cell: Any) -> int:
    if type(cell) is str:
        return len(cell)
    if isinstance(cell, list | dict):
        return sum(map(_length, cell.values() if isinstance(cell, dict) else cell))
    return len(as_text(cell))


def long_inputs(tester: Tester, lengths: Mapping[str, Floats]) -> Iterator[Association]:
    results = tester.side.whole.analysis.results
    read = results.inputs_of(results.variant_names[tester.side.variant])
    for name, values in lengths.items():
        if name in read:
            what = "the input" if len(results.cases.inputs) == 1 else one_line(name, 40)
            yield trend(tester, "length", values[:, None], f"the length of {what}", "characters", _STEP)


def trend(tester: Tester, kind: Kind, values: Floats, subject: str, unit: str, next_step: str) -> Association:
    """The test is on ranks, and the sentence is about thirds."""
    values = np.broadcast_to(values, tester.among.shape)
    ranks = np.zeros(values.shape)
    ranks[tester.among] = pd.Series(values[tester.among]).rank().to_numpy()

    def describe(p: float) -> Finding | None:
        lower, upper = np.quantile(values[tester.among], [1 / 3, 2 / 3])
        thirds = [values <= lower, (lower < values) & (values <= upper), upper < values]
        if len(parts := [third for third in thirds if (third & tester.among).any()]) < 2:
            return None
        low, *middle, high = parts
        if not tester.stands_out(high, low):
            return None
        top = f"over {int(values[tester.among & ~high].max()):,}"
        text = (
            f"{tester.side.whole.noun.capitalize()}s rise with {subject}: {tester.shown_rate(low)} {tester.verb} at "
            f"up to {int(values[tester.among & low].max()):,} {unit}, "
            + "".join(f"{tester.shown_rate(third)} in the middle third, " for third in middle)
            + f"and {tester.shown_rate(high)} at {top}"
        )
        is_middle_bad = middle and tester.rate(middle[0]) > (tester.rate(low) + tester.rate(high)) / 2
        return tester.finding(kind, ~low if is_middle_bad else high, text, next_step, p, f"with {top} {unit}")

    return Association(tester.p_value(ranks), describe)
