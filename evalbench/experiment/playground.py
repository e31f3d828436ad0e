"""`playground`."""

from collections.abc import Sequence
from typing import Any

from evalbench._util.names import require_count
from evalbench.data.cases import make_cases
from evalbench.data.loading import load
from evalbench.engine.plan import Settings
from evalbench.errors import UsageError
from evalbench.experiment.experiment import Experiment
from evalbench.experiment.run import Scorers
from evalbench.models.model import Model
from evalbench.tasks.prompt import Prompt
from evalbench.tuning.playground.attempts import Attempts
from evalbench.tuning.playground.playground import Playground
from evalbench.tuning.playground.prompt_editor import PromptEditor


def playground(
    data: Any,
    prompt: Prompt,
    scorers: Scorers = (),
    *,
    expected: str | None = "expected",
    name: str = "playground",
    models: Sequence[str | Model] = (),
    rewriter: str | Model | None = None,
    sample: int = 20,
    holdout: float = 0.3,
    concurrency: int = Settings.concurrency,
    budget: float | None = None,
) -> Playground:
    """A panel in which to edit a prompt, run it without blocking the notebook, and compare it with earlier tries.

        panel = eb.playground(data, eb.Prompt("{{ question }}", model="local"), [eb.scorers.contains()])
        panel
        panel.experiment, panel.prompt    # in a later cell

    Each attempt is saved as a variant. The best of many attempts tends to look better than it is, so some cases are
    held out for a final check against the first attempt. Running the cell again carries on where you were, also after a
    restart. To start afresh, choose another `name`.

    Args:
        data, scorers, expected, name, concurrency: As for `run`.
        prompt: The first attempt.
        models: Further models to offer. Any other name can be typed in.
        rewriter: A model with which Suggest also rewrites the prompt, as `improve` does with its `model`.
        sample: How many cases a quick run takes. It is the same ones each time.
        holdout: The share of the cases to keep back. None are if that would be under five.
        budget: The most dollars that each press of a button may spend.
    """
    if not isinstance(prompt, Prompt):
        raise UsageError("The playground starts from a Prompt, as in eb.Prompt('{{ question }}', model='local').")
    require_count("sample", sample)
    settings = Settings(name=name, concurrency=concurrency, budget=budget)
    cases = make_cases(load(data), expected=expected)
    attempts = Attempts(cases, PromptEditor(prompt, models), scorers, holdout, settings, Experiment)
    return Playground(attempts, sample, budget, None if rewriter is None else Model.of(rewriter))
