"""The same job for each runner: a task on every row, then two scorers. Each returns the two mean scores."""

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


def matches(output: str, expected: str) -> bool:
    return output == expected


def is_short(output: str) -> bool:
    return len(output) < 40


def evalbench(rows: Rows, task: Any, concurrency: int) -> Means:
    import evalbench as eb

    experiment = eb.run(rows, task, [matches, is_short], concurrency=concurrency)
    return tuple(experiment.df[["matches", "is_short"]].mean())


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
    return fmean(map(matches, outputs, (row["expected"] for row in rows))), fmean(map(is_short, outputs))


def pydantic_evals(rows: Rows, task: Callable[[str], Any], concurrency: int) -> Means:
    from pydantic_evals import Case, Dataset
    from pydantic_evals.evaluators import Evaluator

    @dataclass
    class Matches(Evaluator):
        def evaluate(self, context: Any) -> bool:
            return matches(context.output, context.expected_output)

    @dataclass
    class IsShort(Evaluator):
        def evaluate(self, context: Any) -> bool:
            return is_short(context.output)

    cases = [Case(inputs=row["question"], expected_output=row["expected"]) for row in rows]
    dataset = Dataset(name="benchmark", cases=cases, evaluators=[Matches(), IsShort()])
    report = dataset.evaluate_sync(task, max_concurrency=concurrency, progress=False)
    return tuple(
        sum(case.assertions[name].value for case in report.cases) / len(rows) for name in ("Matches", "IsShort")
    )


def langsmith(rows: Rows, task: Callable[[str], Any], concurrency: int) -> Means:
    from langsmith import Client, aevaluate, evaluate
    from langsmith.schemas import Example

    def right(outputs: dict[str, str], reference_outputs: dict[str, str]) -> bool:
        return matches(outputs["output"], reference_outputs["expected"])

    def short(outputs: dict[str, str]) -> bool:
        return is_short(outputs["output"])

    async def target(inputs: dict[str, str]) -> dict[str, str]:
        return {"output": await task(inputs["question"])}

    async def run_async() -> list[Any]:
        return [result async for result in await aevaluate(target, **options)]

    shared = {"dataset_id": uuid4(), "created_at": datetime.now(UTC)}
    examples = [Example(id=uuid4(), inputs={"question": row["question"]}, outputs=row, **shared) for row in rows]
    client = Client(api_url="http://127.0.0.1:9", api_key="unused", auto_batch_tracing=False, info={})
    options = {
        "data": examples,
        "evaluators": [right, short],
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
    from phoenix.evals import create_evaluator, evaluate_dataframe

    table = pd.DataFrame(rows).assign(output=lambda table: table["question"])
    evaluators = [create_evaluator(name=scorer.__name__)(scorer) for scorer in (matches, is_short)]
    scored = evaluate_dataframe(table, evaluators, hide_tqdm_bar=True)
    return tuple(fmean(score["score"] for score in scored[f"{name}_score"]) for name in ("matches", "is_short"))
