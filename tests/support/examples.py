"""The examples in the manual. As a script, it runs a page's examples as a notebook runs its cells."""

import ast
import io
import json
import re
import sys
from contextlib import redirect_stdout
from pathlib import Path

import pandas as pd

# An example, and the output or the picture that stands directly under it.
EXAMPLE = re.compile(
    r"```python\n(?P<code>.*?)```\n(?:\n```text\n(?P<output>.*?)```\n)?(?:\n!\[[^]]*]\(images/(?P<picture>[^)]+)\)\n)?",
    re.DOTALL,
)


def run_cell(path, namespace):
    """What the cell prints, and then the value of its last line."""
    cell = ast.parse(path.read_text("utf-8"))
    last = cell.body.pop().value if isinstance(cell.body[-1], ast.Expr) else ast.Constant(None, lineno=1, col_offset=0)
    with redirect_stdout(io.StringIO()) as printed:
        exec(compile(cell, path, "exec"), namespace)
        sys.displayhook(eval(compile(ast.Expression(last), path, "eval"), namespace))
    return "".join(f"{line.rstrip()}\n" for line in printed.getvalue().splitlines())


def with_outputs(text, outputs):
    """The page, with these outputs in place of those that it shows."""
    for example, output in reversed(list(zip(EXAMPLE.finditer(text), outputs, strict=True))):
        if example["output"] is not None:
            text = text[: example.start("output")] + output + text[example.end("output") :]
    return text


if __name__ == "__main__":
    pd.set_option("display.width", 120, "display.max_columns", None, "display.max_colwidth", None)
    namespace = {"__name__": "__main__"}
    outputs = [run_cell(Path(name).resolve(), namespace) for name in sys.argv[1:]]
    Path("outputs.json").write_text(json.dumps(outputs))
