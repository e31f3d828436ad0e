"""The table's front end and the HTML templates, read from their source files."""

import json
import re
from functools import cache
from pathlib import Path
from typing import Any

from evalbench._util.secrets import redact
from evalbench.display.banner import banner_html
from evalbench.display.tables import rows_html

_TABLE = Path(__file__).with_name("table")
_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(r'^import \{[^}]*\} from "(\.[\w./]+)";\n', re.MULTILINE)
_NEEDLESS = re.compile(r"^export (?!default)|^ */\*(?:(?!\*/).)*\*/\n?|^ +|^\n", re.MULTILINE | re.DOTALL)
"""Every output carries a copy of the script, so block comments and indentation stay behind."""


@cache
def script(entry: str) -> str:
    """A module with all that it imports, as one text. Their top-level names must therefore differ.

    Scripts and templates are named by their path in the package.
    """
    sources: dict[Path, str] = {}

    def add(path: Path) -> None:
        if path not in sources:
            source = path.read_text("utf-8")
            for imported in _IMPORT.findall(source):
                add((path.parent / imported).resolve())
            sources[path] = _NEEDLESS.sub("", _IMPORT.sub("", source))

    add(_PACKAGE / entry)
    sheets = sorted(_TABLE.rglob("*.css"), key=lambda path: path.name)
    style = inline_json("".join(_NEEDLESS.sub("", sheet.read_text("utf-8")) for sheet in sheets).replace("\n", " "))
    return "\n".join([f"const STYLE = {style};", *sources.values()])


def inline_json(data: Any) -> str:
    """With no `<` left in it, nothing inside can close the script element."""
    return redact(json.dumps(data, ensure_ascii=False, separators=(",", ":"), allow_nan=False)).replace("<", "\\u003c")


def render(template: str, **values: Any) -> str:
    return redact(str(_environment().get_template(template).render(values)))


@cache
def _environment() -> Any:
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    environment = Environment(
        loader=FileSystemLoader(_PACKAGE),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(banner=banner_html, rows=rows_html)
    return environment
