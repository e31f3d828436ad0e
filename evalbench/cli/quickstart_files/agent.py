"""A toy agent with real tools. Rules choose the tool, so it needs no model and no key.

Break something here, run `evalbench run` on this folder again, and see which test notices.
"""

import operator
import re
from collections.abc import Callable

import evalbench as eb

NUMBER = r"(-?\d+(?:\.\d+)?)"
OPERATORS: dict[str, Callable[[float, float], float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
}
METRES = {"km": 1000, "miles": 1609.344, "metres": 1, "feet": 0.3048}


def calculator(left: float, sign: str, right: float) -> float:
    result = round(OPERATORS[sign](left, right), 2)
    eb.agents.log_tool_call("calculator", {"left": left, "sign": sign, "right": right}, result)
    return result


def convert(amount: float, unit: str, to: str) -> float:
    result = round(amount * METRES[unit] / METRES[to], 2)
    eb.agents.log_tool_call("convert", {"amount": amount, "unit": unit, "to": to}, result)
    return result


def answer(query: str) -> str:
    eb.agents.log_usage(cost=0)  # With a real model, eb.chat or eb.wrap would count its tokens and cost.
    amount = None
    if sum_ := re.search(rf"{NUMBER} ([-+*/]) {NUMBER}", query):
        amount = calculator(float(sum_[1]), sum_[2], float(sum_[3]))
    if distance := re.search(rf"{NUMBER} ({'|'.join(METRES)}) in ({'|'.join(METRES)})", query):
        converted = convert(float(distance[1]) if amount is None else amount, distance[2], distance[3])
        return f"That is {converted:g} {distance[3]}."
    return "I don't know. I can only do sums and convert distances." if amount is None else f"That is {amount:g}."
