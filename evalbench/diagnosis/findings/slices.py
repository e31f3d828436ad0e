"""Groups of cases that fail more, and classes that are taken for one another."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from evalbench._util.arrays import Flags, Floats
from evalbench._util.formats import one_line, p_value
from evalbench.analysis.analysis import Analysis
from evalbench.analysis.groups import Group
from evalbench.diagnosis.findings.answers import bare
from evalbench.diagnosis.findings.finding import Finding, agree, quote
from evalbench.diagnosis.findings.outputs import Outputs
from evalbench.diagnosis.findings.significance import FEWEST_UNITS, Association, Tester

_MOST_NUMBERED_CLASSES = 10
_ROW_NUMBER = re.compile(r"(?:^|[ _.])(?:id|idx|index)$", re.I)


def weak_groups(tester: Tester) -> Iterator[Association]:
    whole = tester.side.whole
    cases = whole.analysis.results.cases
    groups = whole.analysis.groups

    def flags(group: Group) -> Flags:
        members = np.zeros((len(cases), 1), dtype=bool)
        members[group.cases] = True
        return members

    read = (one for one in groups if one.column in (whole.scorer_columns or ()) and one.column != cases.expected)
    hold_the_score = {one.column for one in read if (flags(one) == tester.side.failed)[tester.among].all()}
    for group in (one for one in groups if one.column not in hold_the_score):
        if group.column == cases.expected:
            subject = f"whose expected answer is {quote(group.value)}"
            step = "Read a few to see what the model answers instead. Say in the prompt when this answer applies."
        else:
            subject = f"where {one_line(group.column, 40)} is {quote(group.value)}"
            step = "Read a few to see what these cases need, and add it to the prompt or its examples."
        yield tester.contrast("slice", flags(group), subject, step)


def numeric_columns(analysis: Analysis) -> dict[str, Floats]:
    """Those with too many values for each to be a group. A CSV's numbers are text."""
    cases = analysis.results.cases
    columns = {}
    grouped = {group.column for group in analysis.groups}
    for name in cases.inputs:
        if name not in {*grouped, cases.cluster_by} and not _ROW_NUMBER.search(name):
            with suppress(TypeError, ValueError, OverflowError):
                columns[name] = np.array([np.nan if cell in (None, "") else float(cell) for cell in cases.column(name)])
    return {name: values for name, values in columns.items() if np.isfinite(values).any()}


def weak_halves(tester: Tester, columns: Mapping[str, Floats]) -> Iterator[Association]:
    step = "Read a few to see what these cases need, and add it to the prompt or its examples."
    for name, values in columns.items():
        if name not in (tester.side.whole.scorer_columns or ()):
            middle = np.nanquantile(values, 0.5, method="higher")
            for half, words in ((values >= middle, "at least"), (values < middle, "under")):
                subject = f"where {one_line(name, 40)} is {words} {middle:.15g}"
                yield _as_last_resort(tester.contrast("slice", half[:, None], subject, step))


def _as_last_resort(tried: Association) -> Association:
    """A number may only count the rows, and then goes with whatever the data is sorted by."""

    def describe(p: float) -> Finding | None:
        found = tried.describe(p)
        return found and replace(found, is_last_resort=True)

    return Association(tried.p_value, describe)


def confusions(outputs: Outputs) -> Iterator[Association]:
    """Whether a wrong answer is given for one class more than for the others."""
    side = outputs.side
    labels = outputs.labels
    whole = outputs.side.whole
    if not whole.expected or not _can_be_confused(outputs):
        return
    guessed: dict[str, Flags] = defaultdict(lambda: np.zeros_like(side.failed))
    mistakes: dict[str, Counter[str]] = defaultdict(Counter)
    for reply in outputs.wrong:
        guess = bare(outputs.answer(reply))
        right = bare(reply.expected)
        if guess in labels and guess != right:
            guessed[guess][reply.trial.case, reply.trial.repeat] = True
            mistakes[right][guess] += 1
    if not mistakes:
        return
    expected = whole.expected_answers
    codes = {label: code for code, label in enumerate(labels)}
    code_of = {value: codes.get(bare(value), -1) for value in set(expected)}
    truth = np.array([code_of[value] for value in expected])[:, None]
    among = side.at_risk & whole.sampled_cases(whole.failed)[:, None]

    def describe(right: str, guess: str, p: float) -> Finding:
        trials = side.positions(guessed[guess] & (truth == codes[right]))
        mistake = f"{quote(labels[guess])} where {quote(labels[right])} is expected"
        claim = f"{agree(trials, 'answers', 'answer')} {mistake} ({p_value(p)})."
        step = "Say in the prompt how the two differ, with an example of each. Check that the labels keep them apart."
        finding = side.finding("slice", "", trials.tolist(), claim, step, len(side.read))
        return replace(finding, p_adjusted=p, subject=f"that answer {mistake}")

    for right in labels:
        [(guess, times)] = mistakes[right].most_common(1) or [("", 0)]
        p = 1.0
        if times >= FEWEST_UNITS:  # The commonest of the other classes was picked, which takes a correction of its own.
            tester = Tester(side, among & (truth != codes[guess]))
            p = min(tester.p_value(truth == codes[right], guessed[guess]) * (len(labels) - 1), 1.0)
        yield Association(p, partial(describe, right, guess))


def _can_be_confused(outputs: Outputs) -> bool:
    """Whether there are classes to mix up, and not quantities or symbols, and naming another fails a trial."""
    labels = outputs.labels
    are_named = all(any(map(str.isalpha, label)) for label in labels)
    if len(labels) < 3 or not (are_named or (len(labels) <= _MOST_NUMBERED_CLASSES and "".join(labels).isalnum())):
        return False
    given = ((bare(outputs.answer(reply)), bare(reply.expected)) for reply in outputs.passing)
    return not any(guess in labels and guess != right for guess, right in given)
