"""A real pydantic-ai agent that adds 2 and 3 with a tool, and the loopback model that it asks."""

import json

import openai
from pydantic_ai import Agent
from pydantic_ai.capabilities import Instrumentation
from pydantic_ai.models.instrumented import InstrumentationSettings
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from tests.support.server import completion, tool_call

MODEL = "gpt-4o-mini"
USAGE = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15, "prompt_tokens_details": {"cached_tokens": 4}}
COST = (6 * 0.15 + 4 * 0.075 + 5 * 0.6) / 1e6


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def adding(request):
    """Asks for `add` if there is such a tool, and then answers. Every call has the same usage."""
    tools = [tool["function"]["name"] for tool in request.body.get("tools", ())]
    if "add" in tools and request.body["messages"][-1]["role"] != "tool":
        call = tool_call("add", {"a": 2, "b": 3})
    else:
        call = tool_call("final_result", {"total": 5}, "call_2") if "final_result" in tools else None
    asking = {"finish_reason": "tool_calls", "tool_calls": [call]} if call else {}
    text = None if call else f"The sum is {json.dumps(request.prompt).strip(chr(34))}."
    return completion(text, usage=USAGE, **asking) | {"model": MODEL}


def chat_model(server, wrap=lambda client: client, name=MODEL):
    client = wrap(openai.AsyncOpenAI(base_url=server.url, api_key="none", max_retries=0))
    return OpenAIChatModel(name, provider=OpenAIProvider(openai_client=client))


def adder(server, provider=None, wrap=lambda client: client, tools=(add,), content=True, **settings):
    server.respond = adding
    traced = [Instrumentation(InstrumentationSettings(tracer_provider=provider, include_content=content))]
    return Agent(chat_model(server, wrap), name="adder", tools=tools, capabilities=provider and traced, **settings)
