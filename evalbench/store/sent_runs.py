"""How the `exports` table names a trial that was sent."""

import hashlib
from datetime import timedelta

from evalbench._util.values import as_text
from evalbench.core.results import Results
from evalbench.core.trial import Trial

RUN = "run "
"""How a trial's item starts. Its note has the id and the start time that the trial was sent with."""
SHIFT = timedelta(hours=12)
"""An old trial is sent with its times moved by a multiple of this."""


def run_item(results: Results, trial: Trial) -> str:
    """The same wherever the case stands in the data. It changes with a new trial, or a corrected expected answer."""
    cases = results.cases
    expected = as_text(cases.rows[trial.case].get(cases.expected or ""))
    return (
        RUN
        + hashlib.sha256(ascii((cases.ids[trial.case], trial.repeat, trial.started, expected)).encode()).hexdigest()[
            :32
        ]
    )
