"""Which outputs people are asked to label, and under which question."""

import hashlib
from itertools import accumulate
from typing import Any

import pandas as pd

from evalbench._util.names import count
from evalbench.errors import UsageError
from evalbench.types.results import Results, ScorerInfo
from evalbench.types.trial import TRIAL_COLUMNS

_LEAST_SHARE_LABELLED = 0.9
_KEY = ["case", "variant", "repeat"]


def label_question(results: Results, name: str, question: str | None) -> ScorerInfo:
    """The labels called `name`, which may be new. Their question is the `source`."""
    existing = next((scorer for scorer in results.scorers if scorer.name == name), None)
    if name in TRIAL_COLUMNS or (existing and not existing.is_labels):
        raise UsageError(f"The experiment already has a column {name!r}. Choose another name=.")
    if existing and question not in (None, existing.source):
        raise UsageError(
            f"The labels in {name!r} answer {existing.source!r}. For another question, choose another name=."
        )
    return existing or ScorerInfo(name, question or "Is this output good?", is_labels=True)


def random_order(results: Results) -> list[list[int]]:
    """Each distinct output of each case, as the positions of the trials that gave it. The first n are the sample of n.

    An output's place follows from the output itself, so a sample outlasts a restart or a rerun.
    """
    outputs: dict[bytes, list[int]] = {}
    for position, trial in enumerate(results.trials):
        if trial.status == "ok":
            draw = hashlib.sha256(f"{results.name} {results.cases.ids[trial.case]} {trial.output_hash}".encode())
            outputs.setdefault(draw.digest(), []).append(position)
    return [outputs[draw] for draw in sorted(outputs)]


def drawn_at_random(results: Results, name: str) -> set[int]:
    """The positions of the trials whose labels under `name` are a random sample of their variant's.

    The sample reaches as far along the random order as people went. It takes in the labels that were first given in a
    subset, since leaving those out would skew it. For each variant it ends where too many outputs lack a label, as
    they do after a rerun: the outputs that stayed the same say nothing of those that changed.
    """
    given = {at: trial.scored[name] for at, trial in enumerate(results.trials) if name in trial.scored}
    marks = {at: one.is_random for at, one in given.items() if any(s.value is not None for s in one.scores.values())}
    if None in marks.values():  # Format 1 drew its samples in another order.
        return {at for at, is_random in marks.items() if is_random is not False}
    order = random_order(results)
    reach = max((end for end, output in enumerate(order, 1) if any(map(marks.get, output))), default=0)
    while reach and reach < len(order) and any(at in marks for at in order[reach]):
        reach += 1
    sample: set[int] = set()
    for variant in results.variant_names:
        own = [[at for at in output if results.trials[at].variant == variant] for output in order]
        is_whole = all(any(at in marks for at in output) for output in own if output)
        outputs = [output for output in (own if is_whole else own[:reach]) if output]
        counts = accumulate(any(at in marks for at in output) for output in outputs)
        size = max((n for n, done in enumerate(counts, 1) if done >= n * _LEAST_SHARE_LABELLED), default=0)
        sample.update(at for output in outputs[:size] for at in output if at in marks)
    return sample


def positions_of(results: Results, rows: Any) -> set[int]:
    """By the columns that name a trial, since an index does not outlast a merge or a file."""
    if not isinstance(rows, pd.DataFrame) or not set(_KEY) <= set(rows.columns):
        raise UsageError("trials takes rows of exp.df, with their columns case, variant and repeat.")
    known = {(results.cases.ids[one.case], one.variant, str(one.repeat)): at for at, one in enumerate(results.trials)}
    keys = [(str(case), str(variant), str(repeat)) for case, variant, repeat in rows[_KEY].itertuples(index=False)]
    if strays := [key for key in keys if key not in known]:
        raise UsageError(
            f"{results.name!r} has no trial for {count(len(strays), 'row')} in trials, such as case {strays[0][0]!r} "
            f"of the variant {strays[0][1]!r}."
        )
    return {known[key] for key in keys}
