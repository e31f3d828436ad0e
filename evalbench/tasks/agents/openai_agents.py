"""Reading the result of an OpenAI Agents SDK run."""

from dataclasses import replace
from typing import Any

from evalbench._util.names import listing
from evalbench._util.values import plain
from evalbench.errors import AgentError
from evalbench.models.protocols import read_messages, responses
from evalbench.models.protocols.base import get, read_usage
from evalbench.tasks.agents.reports import Report


def read_run(result: Any) -> Report:
    """Each request is priced by itself, since a handoff changes the model and rates can rise with a request's size."""
    report = Report()
    for response in result.raw_responses:
        completion = responses.read_reply({"output": plain(response.output), "status": "completed"})
        model = _model_of(response, result.new_items)
        report.add_completion(replace(completion, usage=read_usage(response.usage), model=model))
    report.add_rest_of(result.context_wrapper.usage)  # Agents that are tools show only in the run's total.
    results = (item.raw_item for item in result.new_items if item.type.endswith("output_item"))
    report.add_messages(read_messages(plain(list(results))))
    report.answer = result.final_output
    report.error = _unfinished(result)
    return report


def _model_of(response: Any, items: list[Any]) -> str | None:
    """Over Chat Completions the output names its model. Otherwise the run's items say which agent wrote it."""
    names = {get(get(output, "provider_data"), "model") for output in response.output} - {None}
    if not names:
        written = {_ids(output) for output in response.output} - {(None, None)}
        names = {_agents_model(item.agent) for item in items if _ids(item.raw_item) in written}
    return names.pop() if len(names) == 1 else None


def _ids(output: Any) -> tuple[str | None, str | None]:
    return get(output, "id"), get(output, "call_id")


def _agents_model(agent: Any) -> str | None:
    model = get(agent, "model")
    name = get(model, "model") or model
    return name if isinstance(name, str) else None


def _unfinished(result: Any) -> AgentError | None:
    if get(result, "interruptions"):
        tools = listing([item.name for item in result.interruptions])
        return AgentError(f"The run stopped to wait for approval of {tools}.")
    if get(result, "checkpoint_reason"):
        return AgentError(f"The provider paused the run before its answer: {result.checkpoint_reason}.")
    if get(result, "is_complete") is False:
        return AgentError("The streamed run has not finished. Read its stream_events() to the end before returning it.")
    return None
