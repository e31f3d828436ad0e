"""The source code of a user's function, to record and to show."""

import ast
import inspect
import textwrap
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import CodeType
from typing import Any

from evalbench._util.digests import without_presets
from evalbench._util.names import name_of
from evalbench._util.secrets import redact_code
from evalbench._util.values import Unsaved, shorten


def source_of(function: Callable[..., Any]) -> str:
    """Falls back on the name where there is no source, as for built-ins or a plain Python prompt.

    Preset arguments can be keys or data, so only their digest is kept.
    """
    if isinstance(function, partial):
        presets: list[str] = [*map(Unsaved.describe, function.args)]
        presets += [f"{name}={Unsaved.describe(value)}" for name, value in function.keywords.items()]
        return without_presets(source_of(function.func) + redact_code(f"\n# with {shorten(', '.join(presets), 2000)}"))
    target: Any = inspect.unwrap(function)
    with suppress(OSError, TypeError, SyntaxError, ValueError):
        if getattr(target, "__name__", None) == "<lambda>":
            return redact_code(_lambda_source(target.__code__))
        written = target if inspect.isroutine(target) or inspect.isclass(target) else type(target).__call__
        return redact_code(textwrap.dedent(inspect.getsource(written)).rstrip())
    return name_of(function, "lambda")


def _lambda_source(code: CodeType) -> str:
    """`inspect` would give the whole statement, with the call to `run` and any other lambda in it."""
    text = "".join(inspect.findsource(code)[0])
    starts = {(line, column) for line, _, column, end in code.co_positions() if line and column is not None and end}
    on_that_line = (
        node
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.Lambda) and node.lineno == code.co_firstlineno
    )
    for node in on_that_line:
        body = node.body
        first = (body.lineno, body.col_offset)
        last = (body.end_lineno or 0, body.end_col_offset or 0)
        if any(first <= start <= last for start in starts):
            return ast.get_source_segment(text, node) or ast.unparse(node)
    raise ValueError("the file has changed since the lambda was made")
