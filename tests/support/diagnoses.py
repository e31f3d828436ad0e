"""Experiments to diagnose."""

import evalbench as eb


def replies(pairs, scorer=None, **columns):
    """An experiment on recorded outputs, each given with its expected answer."""
    data = [
        {"n": n, "output": output, "expected": expected} | {name: values[n] for name, values in columns.items()}
        for n, (output, expected) in enumerate(pairs)
    ]
    return eb.run(data, eb.recorded("output"), scorer or eb.scorers.exact(), progress=False)


def found(exp, **options):
    return exp.diagnose(**options).df[["kind", "failures", "of"]].values.tolist()


def sentence(exp, i=0):
    return exp.diagnose().df["finding"][i]
