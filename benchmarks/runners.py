"""The same job for each runner: a task on every row, then two scores. Each returns the two mean scores.

evalbench uses its built-in `exact` and `contains`, and saves everything. Each peer has its fastest form: one evaluator
that returns both scores from `==` and `in`.
"""

import asyncio
import inspect
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime
from statistics import fmean
from typing import Any
from uuid import uuid4

Rows = list[dict[str, str]]
Means = tuple[float, float]
SCORES = ("exact", "contains")


def both_scores(output: str, expected: str) -> dict[str, bool]:
    return {"exact": output == expected, "contains": expected in output}


def evalbench(rows: Rows, task: Any, concurrency: int) -> Means:
    import evalbench as eb

    experiment = eb.run(rows, task, [eb.scorers.exact(), eb.scorers.contains()], concurrency=concurrency)
    return tuple(experiment.df[list(SCORES)].mean())


def bare_pool(rows: Rows, task: Callable[[str], Any], concurrency: int) -> Means:
    """The floor: no bookkeeping and nothing saved."""
    questions = [row["question"] for row in rows]
    if inspect.iscoroutinefunction(task):
        outputs, waiting = [""] * len(rows), iter(enumerate(questions))

        async def work() -> None:
            for position, question in waiting:
                outputs[position] = await task(question)

        async def pool() -> None:
            await asyncio.gather(*(work() for _ in range(concurrency)))

        asyncio.run(pool())
    else:
        with ThreadPoolExecutor(concurrency) as threads:
            outputs = list(threads.map(task, questions))
    scores = [both_scores(output, row["expected"]) for output, row in zip(outputs, rows, strict=True)]
    return tuple(fmean(pair[name] for pair in scores) for name in SCORES)


def pydantic_evals(rows: Rows, task: Callable[[str], Any], concurrency: int) -> Means:
    from pydantic_evals import Case, Dataset
    from pydantic_evals.evaluators import Evaluator

    @dataclass
    class Both(Evaluator):
        def evaluate(self, context: Any) -> dict[str, bool]:
            return both_scores(context.output, context.expected_output)

    cases = [Case(inputs=row["question"], expected_output=row["expected"]) for row in rows]
    dataset = Dataset(name="benchmark", cases=cases, evaluators=[Both()])
    report = dataset.evaluate_sync(task, max_concurrency=concurrency, progress=False)
    return tuple(sum(case.assertions[name].value for case in report.cases) / len(rows) for name in SCORES)


def langsmith(rows: Rows, task: Callable[[str], Any], concurrency: int, url: str) -> Means:
    """It uploads nothing, but its client needs an address."""
    from langsmith import Client, aevaluate, evaluate
    from langsmith.schemas import Example

    def both(outputs: dict[str, str], reference_outputs: dict[str, str]) -> list[dict[str, Any]]:
        scores = both_scores(outputs["output"], reference_outputs["expected"])
        return [{"key": name, "score": score} for name, score in scores.items()]

    async def target(inputs: dict[str, str]) -> dict[str, str]:
        return {"output": await task(inputs["question"])}

    async def run_async() -> list[Any]:
        return [result async for result in await aevaluate(target, **options)]

    shared = {"dataset_id": uuid4(), "created_at": datetime.now(UTC)}
    examples = [Example(id=uuid4(), inputs={"question": row["question"]}, outputs=row, **shared) for row in rows]
    client = Client(api_url=url, api_key="unused", auto_batch_tracing=False, info={})
    options = {
        "data": examples,
        "evaluators": [both],
        "max_concurrency": concurrency,
        "upload_results": False,
        "client": client,
    }
    if inspect.iscoroutinefunction(task):
        results = asyncio.run(run_async())
    else:
        results = list(evaluate(lambda inputs: {"output": task(inputs["question"])}, **options))
    scores = [result["evaluation_results"]["results"] for result in results]
    return tuple(sum(bool(pair[which].score) for pair in scores) / len(rows) for which in (0, 1))


def phoenix(rows: Rows, task: Callable[[str], Any], concurrency: int) -> Means:
    """It has no task step, so it is handed the outputs."""
    import pandas as pd
    from phoenix.evals import Evaluator, Score, evaluate_dataframe
    from pydantic import create_model

    class Both(Evaluator):
        def _evaluate(self, row: dict[str, str]) -> list[Score]:
            return [Score(name=name, score=score) for name, score in both_scores(**row).items()]

    table = pd.DataFrame(rows).rename(columns={"question": "output"})
    both = Both(name="both", kind="code", input_schema=create_model("Row", output=str, expected=str))
    scored = evaluate_dataframe(table, [both], hide_tqdm_bar=True)
    return tuple(fmean(score["score"] for score in scored[f"{name}_score"]) for name in SCORES)
