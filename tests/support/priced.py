"""Variants with a price and a confidence, which need no model."""

import random

import evalbench as eb

TOPICS = ("billing", "shipping", "returns", "legal")


def tickets(size=400):
    topics = [TOPICS[n % 4] for n in range(size)]
    return {"ticket": [f"Please help with order {n}" for n in range(size)], "topic": topics, "expected": topics}


def model(name, cost, errors=0.0, *, has_confidence=False, weak_on=None, crashes=0.0):
    """It is wrong on a share of the tickets, or of one topic's. Its confidence tends to be lower there."""

    def task(ticket, topic):
        rng = random.Random(f"{name} {ticket}")
        if cost is not None:
            eb.agents.log_usage(cost=cost)
        if rng.random() < crashes:
            raise ValueError("bad JSON")
        is_wrong = rng.random() < errors and weak_on in (None, topic)
        if has_confidence:
            eb.log_output("confidence", rng.uniform(0, 0.6) if is_wrong else rng.uniform(0.4, 1))
        return rng.choice([other for other in TOPICS if other != topic]) if is_wrong else topic

    return task


def run(variants, scorers=None, size=400, **options):
    return eb.run(tickets(size), variants, scorers or eb.scorers.exact(), progress=False, **options)


def large_and_small(**small):
    return {"large": model("large", 0.01, 0.02), "small": model("small", 0.001, 0.25, has_confidence=True, **small)}
