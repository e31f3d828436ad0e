"""Counting how often held-out cases have been looked at. Each look is another chance of a fluke."""

from contextlib import suppress

from evalbench.analysis.analysis import Analysis
from evalbench.core.results import Results
from evalbench.errors import EvalbenchError
from evalbench.store.database import Database
from evalbench.store.experiments import Experiments
from evalbench.tasks.prompt import Prompt
from evalbench.tuning.holdout import input_keys

HELD_OUT = ", held out"
"""How the name of a final check ends."""


class _Look:
    def __init__(self, results: Results, prompt: Prompt) -> None:
        self.keys, score = input_keys(results.cases, prompt), Analysis(results).primary
        prompts = {variant.name: variant.description for variant in results.variants}
        self.design = set(self.keys), set(prompts.values()), results.repeats, score and score.name
        values = [None] * len(results.trials) if score is None else score.numbers.ravel().tolist()
        self.has_replies = any(trial.status == "ok" for trial in results.trials)
        self.outcomes = {
            (self.keys[trial.case], prompts[trial.variant], trial.repeat): (trial.output_hash, repr(value))
            for trial, value in zip(results.trials, values, strict=True)
            if trial.status == "ok" and trial.scored and all(one.is_complete for one in trial.scored.values())
        }

    def repeats(self, other: "_Look") -> bool:
        """A check that was interrupted, or that came from the cache, shows nothing that the other does not."""
        shared = self.outcomes.keys() & other.outcomes.keys()
        return self.design == other.design and all(self.outcomes[key] == other.outcomes[key] for key in shared)


def looks(database: Database, check: Results, prompt: Prompt) -> int:
    """How many different final checks in the store, with this one, have run any of its cases."""
    experiments, own = Experiments(database), _Look(check, prompt)
    different, keys = [own] if own.has_replies else [], set(own.keys)
    for listing in experiments.listings():
        if listing.name.endswith(HELD_OUT) and listing.id != check.id:
            with suppress(EvalbenchError):  # It is damaged, or has just been deleted.
                other = experiments.load(listing.id)
                if other.cases.expected == check.cases.expected and keys.intersection(input_keys(other.cases, prompt)):
                    look = _Look(other, prompt)
                    different += [look] * (look.has_replies and not any(map(look.repeats, different)))
    return len(different)
