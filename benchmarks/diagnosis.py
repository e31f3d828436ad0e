"""How often a diagnosis reports an association that is not there: python -m benchmarks.diagnosis"""

import os
import random
from tempfile import TemporaryDirectory

import numpy as np

import evalbench as eb
from benchmarks.simulated import scored
from evalbench.analysis.analysis import Analysis
from evalbench.diagnosis.diagnosed import diagnose

DESIGNS = {
    "plain": (120, 1, None, 0.4),
    "rare failures": (120, 1, None, 0.05),
    "repeats": (40, 4, None, 0.4),
    "clusters": (150, 1, "user", 0.4),
    "clusters of unlike cases": (150, 1, "user", 0.15),
    "few cases": (24, 1, None, 0.4),
}
"""Cases, repeats, what they are clustered by, and the share that fails."""


def false_alarms(design: str, runs: int) -> float:
    """The share of runs with an association, where scores are dealt out at random. A unit's trials share its luck."""
    size, repeats, cluster_by, rate = DESIGNS[design]
    pick = random.Random(0)
    users = sorted(int(30 * pick.random() ** 2) for _ in range(size))  # Some have far more cases than others.
    colours = pick.choices(["red", "green", "blue"], k=size)
    data = [
        {"n": n, "user": user, "text": "x" * pick.randrange(200), "plan": f"plan {user % 4}"}
        | {"topic": pick.choice("aaaabbcdefgh"), "expected": colours[n]}
        for n, user in enumerate(users)
    ]

    def agent(n: int, text: str) -> str:
        for tool in range(6):
            if random.Random(f"{users[n] if cluster_by else n} {tool}").random() < 0.1 * (tool + 1):
                eb.agents.log_tool_call(f"tool {tool}", {}, "ok")
        return "green" if colours[n] == "red" and n % 2 else colours[n]

    options = {"repeats": repeats, "cluster_by": cluster_by, "progress": False}
    results = eb.run(data, dict.fromkeys("ab", agent), {"grade": lambda expected: True}, **options)._results
    alarms, random_numbers = 0, np.random.default_rng(0)
    for _ in range(runs):
        luck = random_numbers.beta(rate, 1 - rate, (size, 2))[users if design == "clusters" else slice(None)]
        fails = random_numbers.random(results.shape) < luck[:, :, None]
        analysis = Analysis(scored(results, grade=~fails))
        alarms += any(one.p_adjusted < 1 for one in diagnose(analysis, analysis.score(None)).findings)
    return alarms / runs


def main() -> None:
    with TemporaryDirectory() as folder:
        os.environ["EVALBENCH_HOME"] = folder
        for design in DESIGNS:
            print(f"False associations, {design}: {false_alarms(design, 1000):.1%} of 1,000 runs", flush=True)


if __name__ == "__main__":
    main()
