"""Which outputs people are asked to label, and under which question."""

import hashlib

from evalbench.errors import UsageError
from evalbench.types.results import Results, ScorerInfo
from evalbench.types.trial import TRIAL_COLUMNS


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
