"""Measures `improve`. The first two are slow, since they run the local model, and a rerun uses their caches.

python -m benchmarks.improve local    # three tasks, each within 200 trials
python -m benchmarks.improve dspy     # DSPy's few-shot optimiser on the same cases
python -m benchmarks.improve null     # how often a gain is claimed for a model that answers at random

The cases are generated from model-written templates.
"""

import os
import random
import sys
from itertools import product
from tempfile import TemporaryDirectory
from time import monotonic
from typing import Any

import pandas as pd

import evalbench as eb
from evalbench.data.cases import make_cases
from evalbench.tuning.prompts.candidates import PromptCandidate
from evalbench.tuning.sizes import Sizes

CASES, MAX_TRIALS, NULL_RUNS = 200, 200, 300
THINGS = ["lamp", "kettle", "jacket", "printer", "backpack", "monitor", "blender", "chair", "camera", "heater"]
TICKETS = {
    "billing": [
        *("I was charged twice for the {}.", "The invoice for my {} shows the wrong amount."),
        *("Why did my card pay extra for the {}?", "Please send a receipt for the {}."),
        *("The discount on the {} was not applied.", "My payment for the {} was declined."),
    ],
    "shipping": [
        *("My {} has not arrived yet.", "Where is the parcel with my {}?", "The {} went to the wrong address."),
        *("Can you deliver the {} on Friday?", "Tracking for my {} has not moved in days."),
        "The courier never came with the {}.",
    ],
    "repairs": [
        *("My {} stopped working.", "A part of the {} broke off.", "The {} makes a strange noise."),
        *("There is a crack in my {}.", "Can someone fix my {}?", "The {} fell apart after a week."),
    ],
}
MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905


def sample(pairs: list[tuple[str, str]]) -> list[dict[str, str]]:
    chosen = random.Random(0).sample(pairs, min(CASES, len(pairs)))
    return [{"text": text, "expected": answer} for text, answer in chosen]


TASKS = {
    "sums": ("What is {{ text }}?", sample([(f"{a} + {b}", str(a + b)) for a, b in product(range(1, 21), repeat=2)])),
    "tickets": (
        "Which team gets this ticket? {{ text }}",
        sample([(one.format(thing), team) for team, texts in TICKETS.items() for one, thing in product(texts, THINGS)]),
    ),
    "dates": (
        "Write this date in ISO format: {{ text }}",
        sample(
            [
                (f"{day} {MONTHS[month - 1]} {year}", f"{year}-{month:02}-{day:02}")
                for day, month, year in product(range(1, 29), range(1, 13), range(1990, 2026))
            ]
        ),
    ),
}


def local() -> None:
    for name, (template, data) in TASKS.items():
        began, prompt = monotonic(), eb.Prompt(template, model="local", max_tokens=24)
        found = eb.improve(data, prompt, [eb.scorers.exact()], name=name, max_trials=MAX_TRIALS)
        print(f"# {name}, {monotonic() - began:.0f} s\n{found}\n", flush=True)
        if found.final_check is not None:
            scores = found.final_check.df.query("variant == 'candidate'")["exact"]
            print(f"On the 40 held-out cases that DSPy gets: {scores[:40].mean():.1%}\n", flush=True)


def dspy() -> None:
    """It gets the same training cases, and about as many calls as `improve`'s search may make."""
    import dspy
    from dspy import lm15

    class Engine:
        def complete(self, request: Any) -> Any:
            messages = [{"role": one.role, "content": one.text} for one in request.messages]
            # More tokens than `improve` starts with, since DSPy's field markers take about 20.
            reply = eb.chat(messages, system=request.system, model="local", max_tokens=48)
            message = lm15.Message.assistant(str(reply) or " ")
            return lm15.Response(None, "local", message, reply.finish_reason, lm15.Usage())

    def exact(example: Any, prediction: Any, trace: Any = None) -> bool:
        return bool(prediction.answer.strip() == example.answer)

    for name, (template, data) in TASKS.items():
        dspy.configure(lm=(model := dspy.BaseLM("local", engine=Engine(), num_retries=0)), max_errors=10_000)
        original = PromptCandidate(eb.Prompt(template, model="local"))
        sizes = Sizes.of(make_cases(pd.DataFrame(data)), original, 0.4, MAX_TRIALS, 1)
        training, held_out = (
            [
                dspy.Example(question=template.replace("{{ text }}", row["text"]), answer=row["expected"]).with_inputs(
                    "question"
                )
                for row in side.rows
            ]
            for side in (sizes.training, sizes.held_out)
        )
        optimiser = dspy.BootstrapFewShotWithRandomSearch(
            exact, max_labeled_demos=4, num_candidate_programs=1, num_threads=1
        )
        began, program = monotonic(), dspy.Predict("question -> answer")
        program = optimiser.compile(program, trainset=training[-12:], valset=training[: sizes.race])
        calls = len(model.history)
        result = dspy.Evaluate(devset=held_out[: sizes.final], metric=exact, num_threads=1)(program)
        print(
            f"# {name}: DSPy {dspy.__version__} scores {result.score:.1f}% on {sizes.final} held-out cases, with "
            f"{len(program.demos)} examples, after {calls} calls in its search and {monotonic() - began:.0f} s",
            flush=True,
        )


def null() -> None:
    from tests.support.server import Server

    server, checked, claimed = Server(), 0, 0
    for seed in range(NULL_RUNS):
        server.respond = lambda request, seed=seed: random.Random(f"{seed} {request.body}").choice(["yes", "no"])
        data = [{"text": f"{seed} {n}", "expected": ("yes", "no")[n % 2]} for n in range(CASES)]
        with TemporaryDirectory() as os.environ["EVALBENCH_HOME"]:
            found = eb.improve(data, eb.Prompt("{{ text }}", model=server.model()), eb.scorers.exact, progress=False)
        checked, claimed = checked + (found.final_check is not None), claimed + (found.verdict == "better")
    server.close()
    print(f"Of {NULL_RUNS} runs, a candidate won the search in {checked}, and a gain was claimed in {claimed}.")


if __name__ == "__main__":
    {"local": local, "dspy": dspy, "null": null}[sys.argv[1]]()
