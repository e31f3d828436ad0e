"""LangSmith datasets, and a tracing project's recent runs."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

import pandas as pd

from evalbench._util.background import BackgroundLoop
from evalbench.connectors.langsmith import links
from evalbench.connectors.langsmith.client import LangSmith, explained
from evalbench.data.cases import RECORDED_ERROR
from evalbench.data.loading import only_options
from evalbench.data.records import records_frame
from evalbench.errors import DataError, UsageError

DEFAULT_RUNS = 100
_PAGE = 100
_SELECTS = (
    "ID",
    "STATUS",
    "START_TIME",
    "LATENCY_SECONDS",
    "ERROR",
    "INPUTS",
    "OUTPUTS",
    "TOTAL_COST",
    "TOTAL_TOKENS",
    "FEEDBACK_STATS",
)
_loop = BackgroundLoop("evalbench-langsmith")


def read(address: str, limit: int | None, options: dict[str, Any]) -> pd.DataFrame | None:
    """What `load` gives for a `langsmith://` address, and `None` for any other source."""
    if not address.startswith("langsmith:"):
        return None
    kind, _, name = address.removeprefix("langsmith://").partition("/")
    if kind == "datasets" and name:
        return read_dataset(name, limit, **only_options(options, ("split", "version"), "a LangSmith dataset"))
    if kind == "projects" and name:
        accepted = ("filter", "since", "unscored")
        return read_project(name, limit, **only_options(options, accepted, "a LangSmith project"))
    raise UsageError(f"Write langsmith://datasets/<name> or langsmith://projects/<name>, not {address!r}.")


def read_dataset(
    name: str, limit: int | None, split: str | None = None, version: str | datetime | None = None
) -> pd.DataFrame:
    with explained():
        client = LangSmith().client
        dataset = client.read_dataset(dataset_name=name)
        found = client.list_examples(dataset.id, as_of=version, splits=[split] if split else None, limit=limit)
        examples = list(found)
    if not examples:
        raise DataError(f"The LangSmith dataset {name!r} has no examples{f' in the split {split!r}' if split else ''}.")
    parts = {
        "inputs": [example.inputs or {} for example in examples],
        "outputs": [example.outputs or {} for example in examples],
        "metadata": [
            {key: value for key, value in (example.metadata or {}).items() if key != "dataset_split"}
            for example in examples
        ],
    }
    own = [{links.EXAMPLE_ID: str(example.id)} for example in examples]
    return _flat(parts | {"link": own})


def read_project(
    name: str,
    limit: int | None,
    filter: str | None = None,
    since: timedelta | datetime | None = None,
    unscored: str | None = None,
) -> pd.DataFrame:
    start = since.astimezone(UTC) if isinstance(since, datetime) else datetime.now(UTC) - (since or timedelta(days=1))
    with explained():
        client = LangSmith().client
        project = str(client.read_project(project_name=name).id)
        query = {"project_id": project, "min_start_time": start} | ({"trace_filter": filter} if filter else {})
        traces = _loop.submit(_finished_traces(client.traces, query, limit or DEFAULT_RUNS, unscored)).result()
    runs = [trace.root_run for trace in traces]
    if not runs:
        raise DataError(
            f"The LangSmith project {name!r} has no matching runs since {start:%Y-%m-%d %H:%M} UTC. See since=."
        )
    own = [
        {
            links.RUN_ID: run.id,
            links.PROJECT_ID: project,
            links.START_TIME: run.start_time.isoformat(),
            RECORDED_ERROR: run.error or (None if run.status in (None, "SUCCESS") else f"Its status is {run.status}."),
            f"{links.PREFIX}latency": run.latency_seconds,
            # A root run has no usage of its own unless it is a model call.
            f"{links.PREFIX}cost": trace.trace_aggregates and trace.trace_aggregates.total_cost,
            f"{links.PREFIX}tokens": trace.trace_aggregates and trace.trace_aggregates.total_tokens,
        }
        for run, trace in zip(runs, traces, strict=True)
    ]
    outputs = [
        {"output": next(iter(run.outputs.values())) if len(run.outputs or {}) == 1 else run.outputs or None}
        for run in runs
    ]
    return _flat({"outputs": outputs, "inputs": [run.inputs or {} for run in runs], "link": own})


async def _finished_traces(resource: Any, query: dict[str, Any], limit: int, unscored: str | None) -> list[Any]:
    traces = []
    async for trace in resource.query(**query, selects=list(_SELECTS), page_size=_PAGE):
        if trace.root_run.status != "PENDING" and unscored not in (trace.root_run.feedback_stats or {}):
            traces.append(trace)
        if len(traces) == limit:
            break
    return traces


def _flat(parts: Mapping[str, list[dict[str, Any]]]) -> pd.DataFrame:
    """A key that an earlier part has taken gets its own part's name in front."""
    rows: list[dict[str, Any]] = [{} for _ in parts["link"]]
    taken: set[str] = set()
    for part, records in parts.items():
        for row, record in zip(rows, records, strict=True):
            row |= {f"{part}.{key}" if key in taken else key: value for key, value in record.items()}
        taken |= {key for record in records for key in record}
    return records_frame(rows, "LangSmith's reply")
