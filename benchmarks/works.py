"""One measurement, in a process of its own: `python -m benchmarks.works WORK ARGUMENT...` prints it as JSON."""

import json
import math
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any
from urllib.request import urlopen

from benchmarks import runners


def make_rows(count: int, prefix: str = "q") -> runners.Rows:
    """One in four has a wrong answer, so that a runner that skipped its scorers would show."""
    return [{"question": f"{prefix}{n}", "expected": f"{prefix}{n}" if n % 4 else "other"} for n in range(count)]


def timed(runner: str, url: str, make_task: Callable[[], Any], count: int, concurrency: int) -> dict[str, float]:
    """After a small run that takes the imports."""
    run = partial(runners.langsmith, url=url) if runner == "langsmith" else getattr(runners, runner)
    run(make_rows(8, "warm-up "), make_task(), 2)
    rows, task = make_rows(count), make_task()
    began = perf_counter()
    means = run(rows, task, concurrency)
    seconds = perf_counter() - began
    return {"seconds": seconds, "is_right": all(math.isclose(mean, 0.75) for mean in means)}


def trivial(runner: str, url: str, kind: str, concurrency: int) -> dict[str, float]:
    async def asynchronous(question: str) -> str:
        return question

    def synchronous(question: str) -> str:
        return question

    return timed(runner, url, lambda: asynchronous if kind == "async" else synchronous, 10_000, concurrency)


def model_calls(runner: str, url: str, model: str, count: int, concurrency: int) -> dict[str, float]:
    def own_prompt() -> Any:
        import evalbench as eb

        return eb.Prompt("{{ question }}", model=eb.Model(f"openai/{model}", base_url=f"{url}/v1"))

    def sdk_client() -> Any:
        from openai import AsyncOpenAI, DefaultAioHttpClient

        client = AsyncOpenAI(base_url=f"{url}/v1", api_key="none", http_client=DefaultAioHttpClient())

        async def ask(question: str) -> str | None:
            reply = await client.chat.completions.create(model=model, messages=[{"role": "user", "content": question}])
            return reply.choices[0].message.content

        return ask

    return timed(runner, url, own_prompt if runner == "evalbench" else sdk_client, count, concurrency)


def claude_calls(url: str, concurrency: int) -> dict[str, float]:
    import evalbench as eb

    prompt = eb.Prompt("{{ question }}", model=eb.Model("anthropic/echo-200", base_url=f"{url}/v1"))
    return timed("evalbench", url, lambda: prompt, 2000, concurrency)


def cached(url: str) -> dict[str, float]:
    model_calls("evalbench", url, "echo-0-9999", 10_000, 64)
    before = json.load(urlopen(f"{url}/calls"))
    return model_calls("evalbench", url, "echo-0-9999", 10_000, 16) | {
        "calls": json.load(urlopen(f"{url}/calls")) - before
    }


def images(url: str) -> dict[str, float]:
    """Noise, since it cannot be compressed."""
    import numpy as np
    from PIL import Image

    import evalbench as eb

    pixels = (np.random.default_rng(seed).integers(0, 256, (577, 577, 3), np.uint8) for seed in range(200))
    rows = [{"image": eb.Media(Image.fromarray(one))} for one in pixels]
    model = eb.Model("look-0-9999", base_url=f"{url}/v1")
    prompts = {word: eb.Prompt(word + " {{ image }}", model=model) for word in ("Name", "Describe", "Count")}
    began = perf_counter()
    is_right = bool((eb.run(rows, prompts).df["output"] == "Noise").all())
    store = sum(file.stat().st_size for file in Path(os.environ["EVALBENCH_HOME"]).glob("evalbench.db*"))
    sizes = {"images": sum(len(row["image"].data) for row in rows) / 1e6, "store": store / 1e6}
    return sizes | {"seconds": perf_counter() - began, "is_right": is_right}


def importing(statement: str) -> dict[str, float]:
    began = perf_counter()
    exec(statement)
    return {"seconds": perf_counter() - began}


def cpu_bound(where: str) -> dict[str, float]:
    from distributed import Client, LocalCluster

    import evalbench as eb

    def grind(output: str) -> bool:
        return sum(number * number for number in range(1_500_000)) > len(output)

    cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster) as client:
        executor = client if where == "dask" else None
        eb.run(make_rows(8), eb.recorded("question"), grind, executor=executor)
        began = perf_counter()
        is_right = eb.run(make_rows(100), eb.recorded("question"), grind, executor=executor).df["grind"].all()
        return {"seconds": perf_counter() - began, "is_right": bool(is_right)}


if __name__ == "__main__":
    work, *arguments = sys.argv[1:]
    print("\n" + json.dumps(globals()[work](*(int(word) if word.isdigit() else word for word in arguments))))
