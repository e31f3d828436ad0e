"""Tests made from what an agent does with some queries."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from evalbench.connectors.evalview.agents import make_agent, pricing
from evalbench.connectors.evalview.reading import read_config
from evalbench.connectors.evalview.writing import save
from evalbench.experiment.run import imposing, run


def record_queries(queries: Iterable[str], folder: Path, config: Path | None) -> Iterator[tuple[Any, Path | None]]:
    """Each query's trial as soon as it is done, with the test written from it unless it failed."""
    settings, root = read_config(folder / "test.yaml", config)
    agent = make_agent(settings, root, str(folder))

    async def ask(query: str) -> Any:
        return await agent.converse(query, None, pricing(settings))

    for query in queries:
        with imposing(fresh_tasks=True):
            trials = run([{"query": query}], ask, name="recorded", timeout=settings.timeout, progress=False).df
        yield trials.iloc[0], save(trials, folder, headroom=2)[0] if trials["status"][0] == "ok" else None
