"""Measures `improve`. The first two are slow, since they run the local model.

python -m benchmarks.improve pipeline  # a function with two prompts, within 300 trials
python -m benchmarks.improve dspy      # DSPy's few-shot optimiser on the same pipeline and cases
python -m benchmarks.improve null      # how often a gain is claimed for a model that answers at random

The cases are generated from model-written templates.
"""

import os
import random
import sys
from itertools import cycle, product
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

import evalbench as eb
from evalbench.core.cases import Cases
from evalbench.data.cases import make_cases
from evalbench.tuning.functions.candidates import FunctionCandidate
from evalbench.tuning.sizes import Sizes

CASES, PIPELINE_TRIALS, NULL_RUNS = 200, 300, 200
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

SENTENCES = [
    *("I ordered a {thing} on {date}, and it has not come.", "On {date} you charged me twice for the {thing}."),
    *("Could you deliver the {thing} by {date}?", "My {thing} broke on {date}, after 2 weeks."),
]
MESSAGES = [
    {"message": sentence.format(thing=thing, date=row["text"]), "expected": row["expected"]}
    for row, sentence, thing in zip(TASKS["dates"][1], cycle(SENTENCES), cycle(THINGS[:7]), strict=False)
]


def to_iso(message: str, find: eb.Prompt, convert: eb.Prompt) -> str:
    return convert(date=find(message=message))


def steps(model: Any) -> dict[str, eb.Prompt]:
    return {
        "find": eb.Prompt("Which date does this message mention? {{ message }}", model=model, max_tokens=24),
        "convert": eb.Prompt("Write this date in ISO format: {{ date }}", model=model, max_tokens=24),
    }


def pipeline() -> None:
    found = eb.improve(MESSAGES, to_iso, [eb.scorers.exact()], tune=steps("local"), max_trials=PIPELINE_TRIALS)
    print(found, f"Its search made {found.experiment.usage()['calls'].sum()} calls.", sep="\n\n")
    if found.final_check is not None:
        scores = found.final_check.df.query("variant == 'candidate'")["exact"]
        print(f"On the 60 held-out cases that DSPy gets: {scores[:60].mean():.1%}")


def dspy() -> None:
    """It gets the same pipeline and training cases, and about as many calls as `improve`'s search may make."""
    import dspy
    from dspy import lm15

    class Engine:
        def complete(self, request: Any) -> Any:
            messages = [{"role": one.role, "content": one.text} for one in request.messages]
            # More tokens than `improve` starts with, since DSPy's field markers take about 20.
            reply = eb.chat(messages, system=request.system, model="local", max_tokens=48)
            message = lm15.Message.assistant(str(reply) or " ")
            return lm15.Response(None, "local", message, reply.finish_reason, lm15.Usage())

    class ToIso(dspy.Module):
        def __init__(self) -> None:
            self.find = dspy.Predict(dspy.Signature("message -> date", "Which date does this message mention?"))
            self.convert = dspy.Predict(dspy.Signature("date -> answer", "Write this date in ISO format."))

        def forward(self, message: str) -> Any:
            return self.convert(date=self.find(message=message).date)

    def exact(example: Any, prediction: Any, trace: Any = None) -> bool:
        return bool(prediction.answer.strip() == example.answer)

    def examples(cases: Cases) -> list[Any]:
        return [
            dspy.Example(message=row["message"], answer=row["expected"]).with_inputs("message") for row in cases.rows
        ]

    model = dspy.BaseLM("local", engine=Engine(), num_retries=0)
    dspy.configure(lm=model, max_errors=10_000)
    original = FunctionCandidate(to_iso, {}, ["message"])
    sizes = Sizes.of(make_cases(pd.DataFrame(MESSAGES)), original, 0.4, PIPELINE_TRIALS, 1)
    training = examples(sizes.training)
    optimiser = dspy.BootstrapFewShotWithRandomSearch(
        exact, max_labeled_demos=4, num_candidate_programs=1, num_threads=1
    )
    program = optimiser.compile(ToIso(), trainset=training[-20:], valset=training[: sizes.race])
    calls = len(model.history)
    result = dspy.Evaluate(devset=examples(sizes.held_out)[: sizes.final], metric=exact, num_threads=1)(program)
    print(f"DSPy {dspy.__version__} scores {result.score:.1f}% on {sizes.final} held-out cases, after {calls} calls.")


def null() -> None:
    from tests.support.server import Server

    server = Server()
    model = server.model()
    searches = {
        "a prompt": (eb.Prompt("{{ message }}", model=model), None),
        "a pipeline": (to_iso, steps(model)),
    }
    for name, (task, tune) in searches.items():
        checked = claimed = 0
        for seed in range(NULL_RUNS):
            server.respond = lambda request, seed=seed: random.Random(f"{seed} {request.body}").choice(["yes", "no"])
            data = [{"message": f"{seed} {n}", "expected": ("yes", "no")[n % 2]} for n in range(CASES)]
            with TemporaryDirectory() as os.environ["EVALBENCH_HOME"]:
                found = eb.improve(data, task, eb.scorers.exact, tune=tune, progress=False)
            checked += found.final_check is not None
            claimed += found.verdict == "better"
            server.seen.clear()
        print(f"Of {NULL_RUNS} runs on {name}, a candidate won the search in {checked}, and was claimed in {claimed}.")
    server.close()


if __name__ == "__main__":
    {"pipeline": pipeline, "dspy": dspy, "null": null}[sys.argv[1]]()
