"""JSON, lists and tool calls, as models and spreadsheets write them."""

import json
import re
from typing import Any

from evalbench._util.literals import as_structure
from evalbench._util.values import jsonable, plain, tidy

_FENCED = re.compile(r"```[a-zA-Z]*\s(.*)```", re.DOTALL)
_BULLET = re.compile(r"^\s*(?:[-*•]|\d+[.)])\s+")


def read_json(value: Any, *, allow_fence: bool) -> Any:
    """Raises `ValueError` with the reason. A structure that is already parsed keeps its dates and decimals."""
    if value is None:
        raise ValueError("there is no output")
    if not isinstance(value, str):
        return structure(value)
    fenced = _FENCED.fullmatch(value.strip())
    if fenced and not allow_fence:
        raise ValueError("it is in a code fence")
    try:
        return json.loads(fenced[1] if fenced else value, parse_constant=_refuse_constant)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def structure(value: Any) -> Any:
    """`value` in dicts and lists, whatever containers it came in."""
    return jsonable(plain(value), other=lambda item: item)


def _refuse_constant(name: str) -> None:
    raise ValueError(f"JSON has no {name}")


def as_list(value: Any) -> list[Any]:
    """A list, also from a spreadsheet cell or a model's prose."""
    try:
        items = read_json(as_structure(value), allow_fence=True)
    except ValueError:
        text = tidy(value)
        items = [_BULLET.sub("", part).strip() for part in text.split("\n" if "\n" in text else ",") if part.strip()]
    return items if isinstance(items, list) else [items]


def read_arguments(arguments: Any) -> Any:
    """Tool arguments arrive as JSON text. Text that is not JSON is kept, as it is the model's mistake."""
    try:
        return json.loads(arguments or "{}") if isinstance(arguments, str) else arguments
    except ValueError:
        return arguments
