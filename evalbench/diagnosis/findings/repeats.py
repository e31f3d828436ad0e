"""Cases that pass in some repeats only."""

from collections.abc import Iterator

import numpy as np

from evalbench._util.names import count
from evalbench.diagnosis.findings.failures import VariantFailures
from evalbench.diagnosis.findings.finding import Finding, agree


def flaky(side: VariantFailures) -> Iterator[Finding]:
    whole = side.whole
    if whole.baselines is None:
        varies = whole.passed[:, side.variant].any(axis=1)
        what = "that passed in another repeat"
        step = "The model can solve these. Try a lower temperature, or a vote among several replies."
    else:
        numbers = whole.score.numbers[:, [side.variant, whole.baselines[side.variant]]] * whole.score.sign
        varies = np.fmax.reduce(numbers[:, 0], axis=1) >= np.fmin.reduce(numbers[:, 1], axis=1)
        what = "where some repeat did as well as one of the baseline's"
        step = "These may be chance. Start with the steady ones in regressions(), or run more repeats."
    flags = side.failed & np.reshape(varies, (-1, 1))
    if (trials := side.positions(flags)).size:
        cases = count(int(flags.any(axis=1).sum()), "flaky case")
        yield side.finding(
            "flaky", "", trials.tolist(), f"{agree(trials, 'is', 'are')} in {cases} {what}.", step, side.total
        )
