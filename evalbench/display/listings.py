"""Code, and the difference between two texts, as blocks for a notebook or a terminal."""

import difflib
import re
from html import escape

from evalbench._util.values import printable

_CONTROL_CODE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
# Jupyter's own style for `pre` breaks lines inside words.
_BLOCK = "white-space:pre-wrap;word-break:normal;overflow-wrap:anywhere;max-height:24em;overflow:auto;font-size:12px"
_LINE = "display:block;padding:0 6px 0 20px;text-indent:-2ch"
_COLOURS = {"+": "rgba(46,160,67,0.2)", "-": "rgba(248,81,73,0.2)"}


def diff(before: str, after: str) -> str:
    """Each line starts with +, - or a space. Long stretches that did not change are left out."""
    lines = list(difflib.unified_diff(before.splitlines(), after.splitlines(), lineterm=""))[3:]
    return "\n".join("  …" if line.startswith("@@") else f"{line[0]} {line[1:]}" for line in lines)


def for_terminal(text: str) -> str:
    return printable(_CONTROL_CODE.sub("\ufffd", text))


def diff_html(text: str) -> str:
    lines = (
        f'<span style="{_LINE};background-color:{_COLOURS.get(line[0], "transparent")}">{escape(line)}\n</span>'
        for line in printable(text).splitlines()
    )
    return f'<pre style="{_BLOCK};margin:0">{"".join(lines)}</pre>'


def code_html(code: str) -> str:
    """One click selects all of it."""
    style = f"{_BLOCK};margin:0;padding:6px 8px;background-color:rgba(128,128,128,0.1);user-select:all"
    return f'<pre style="{style}">{escape(code)}</pre>'
