"""Groups of cases that fail more, and classes that are taken for one another."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import numpy as np

from evalbench._util.formats import one_line, p_value
from evalbench.analysis.diagnosis.answers import bare
from evalbench.analysis.diagnosis.findings import Finding, quote
from evalbench.analysis.diagnosis.outputs import Outputs
from evalbench.analysis.diagnosis.significance import FEWEST_UNITS, Association, Tester
from evalbench.analysis.scores import Flags

_MOST_NUMBERED_CLASSES = 10


def weak_groups(tester: Tester) -> Iterator[Association]:
    whole = tester.side.whole
    cases = whole.analysis.results.cases
    for group in whole.analysis.groups:
        members = np.zeros((len(cases), 1), dtype=bool)
        members[group.cases] = True
        if group.column == cases.expected:
            subject = f"whose expected answer is {quote(group.value)}"
            step = "Read a few to see what the model answers instead. Say in the prompt when this answer applies."
        elif group.column in (whole.scorer_columns or ()) and (members == tester.side.failed)[tester.among].all():
            continue  # The column holds the grade itself.
        else:
            subject = f"where {one_line(group.column, 40)} is {quote(group.value)}"
            step = "Read a few to see what these cases need, and add it to the prompt or its examples."
        yield tester.contrast("slice", members, subject, step)


def confusions(outputs: Outputs) -> Iterator[Association]:
    """Whether a wrong answer is given for one class more than for the others."""
    side, labels = outputs.side, outputs.labels
    whole, results = side.whole, side.whole.analysis.results
    are_quantities = len(labels) > _MOST_NUMBERED_CLASSES and all(label.isdecimal() for label in labels)
    if len(labels) < 3 or are_quantities or not whole.expected or not _scores_labels(outputs):
        return
    guessed: dict[str, Flags] = defaultdict(lambda: np.zeros_like(side.failed))
    pairs: dict[tuple[str, str], set[int]] = defaultdict(set)
    for position, reply in outputs.wrong.items():
        if (guess := bare(outputs.answer(reply))) in labels and guess != (right := bare(reply.accepted[0])):
            trial = results.trials[position]
            guessed[guess][trial.case, trial.repeat] = True
            pairs[right, guess].add(trial.case)
    if not pairs:
        return
    expected = results.cases.column(whole.expected)
    spelling = {value: bare(value) for value in set(expected)}
    truth = np.array([spelling[value] for value in expected])[:, None]
    among = side.at_risk & whole.sampled_cases(whole.failed)[:, None]

    def describe(right: str, guess: str, p: float) -> Finding:
        trials = side.positions(guessed[guess] & (truth == right))
        take = "takes" if len(trials) == 1 else "take"
        text = f"{side.share(len(trials), len(side.read))} {take} {quote(labels[right])} for {quote(labels[guess])}"
        step = "Say in the prompt how the two differ, with an example of each. Check that the labels keep them apart."
        subject = f"that are answered {quote(labels[guess])}"
        return Finding(
            "slice", side.variant, f"{text} ({p_value(p)}).", step, trials, len(side.read), p, subject=subject
        )

    for right in labels:
        guess = max(labels, key=lambda guess: len(pairs.get((right, guess), ())))
        is_common = len(pairs.get((right, guess), ())) >= FEWEST_UNITS
        p = Tester(side, among & (truth != guess)).p_value(truth == right, guessed[guess]) if is_common else 1.0
        yield Association(min(p * (len(labels) - 1), 1.0), partial(describe, right, guess))  # It was the best of these.


def _scores_labels(outputs: Outputs) -> bool:
    """Whether naming another class is what fails a trial."""
    given = ((bare(outputs.answer(reply)), bare(reply.accepted[0])) for reply in outputs.passing if reply.accepted)
    return not any(guess in outputs.labels and guess != right for guess, right in given)
