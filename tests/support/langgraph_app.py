"""The graphs that the real LangGraph server runs. The user's message is a command that says what to do."""

import asyncio
import operator
from pathlib import Path
from typing import Annotated

from langchain_core.messages import AIMessage, HumanMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, interrupt

BILL = {
    "usage_metadata": {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15},
    "response_metadata": {"model_name": "gpt-4o-mini"},
}


class State(MessagesState):
    basket: Annotated[list[str], operator.add]
    customer: str


class OutOfStock(Exception):
    pass


def buy(item: str) -> str:
    """Buy an item."""
    if item == "yacht":
        interrupt("May I buy a yacht?")
    if item == "unicorn":
        raise OutOfStock("no unicorns are left")
    return f"bought {item}"


async def wait(signal: str) -> str:
    """Wait for a minute, and make the file `signal` if that is cancelled."""
    try:
        await asyncio.to_thread(Path(signal).with_name("started").touch)
        return await asyncio.sleep(60, "waited")
    except asyncio.CancelledError:
        Path(signal).touch()
        raise


def model(state):
    last = state["messages"][-1]
    if last.type == "tool" and last.text == "bought cake":  # As a graph does that criticises its own work.
        return Command(update={"messages": HumanMessage("buy candles")}, goto="model")
    if last.type == "tool":
        return {"messages": AIMessage(f"{state.get('customer', 'You')}: {', '.join(state['basket'])}", **BILL)}
    command, _, argument = last.text.partition(" ")
    if command == "ignore":
        return {}
    if command == "loop":
        return Command(goto="model")
    call = {"name": command, "args": {"item" if command == "buy" else "signal": argument}, "id": "1"}
    return {"messages": AIMessage("One moment.", tool_calls=[call], **BILL), "basket": [argument]}


builder = StateGraph(State).add_node(model).add_node(ToolNode([buy, wait]))
builder.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
agent = builder.compile().with_config(recursion_limit=12)
careful = builder.compile(interrupt_before=["tools"])
