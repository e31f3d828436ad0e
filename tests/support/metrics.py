"""Runs whose outputs are given, for trying metrics."""

import pandas as pd

import evalbench as eb

CRASH, OUTAGE = "(crash)", "(outage)"


def answering(outputs):
    outputs = list(outputs.tolist() if hasattr(outputs, "tolist") else outputs)

    async def task(n):
        if outputs[n] == CRASH:
            raise ValueError("crashed")
        if outputs[n] == OUTAGE:
            raise eb.errors.Unavailable("down")
        return outputs[n]

    return task


def run(metrics, truth, *outputs, columns=None, **options):
    """The variants are a, b and so on, and the metrics figure, figure_2 and so on."""
    data = pd.DataFrame({"n": range(len(truth)), "expected": pd.Series(list(truth), dtype=object), **(columns or {})})
    named = {"figure" if at == 1 else f"figure_{at}": metric for at, metric in enumerate(metrics, 1)}
    return eb.run(data, dict(zip("abcdefgh", map(answering, outputs), strict=False)), named, progress=False, **options)


def figures(metrics, truth, outputs):
    return run(metrics, truth, outputs).summary()["mean"].tolist()
