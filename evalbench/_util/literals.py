"""Lists and dicts that were written into a table's cell as text."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

from evalbench._util.values import jsonable

_STRING = r"""(?P<string>'(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?)"""
_NUMPY_CALL = re.compile(rf"{_STRING}|\b(?:array|np\.\w++)(?=\()|,\s*+dtype=[^)]*+", re.DOTALL)
_MISSING_COMMA = re.compile(rf"""{_STRING}|(?<=[\w.'"\]}})])\s++(?=[-\w'"\[{{(])""", re.DOTALL)


def read_literal(text: str) -> Any:
    """The value that `text` spells as JSON, Python or numpy would. Raises `ValueError` if it spells none."""
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    source = _NUMPY_CALL.sub(lambda found: found["string"] or "", text.strip())
    # numpy writes ['a' 'b'], which Python would read as ['ab'].
    source = _MISSING_COMMA.sub(lambda found: found["string"] or ",", source)
    if source.startswith(("[", "{", "(")):
        with suppress(SyntaxError, TypeError, ValueError, RecursionError, MemoryError):
            return jsonable(ast.literal_eval(source), other=_refuse)
    raise ValueError("it is not JSON or a Python list or dict")


def _refuse(value: Any) -> None:
    raise ValueError(value)  # Such as the `...` that numpy writes for the middle of a long array.


def as_structure(value: Any) -> Any:
    """The list or dict that a text spells. Anything else comes back as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(ValueError):
            return read_literal(value)
    return value
