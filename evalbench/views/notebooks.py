"""A notebook as one offline page."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import nbformat
from jupyter_client.kernelspec import KernelSpecManager
from nbclient.exceptions import DeadKernelError
from nbconvert import HTMLExporter
from nbconvert.preprocessors import CellExecutionError, ExecutePreprocessor

from evalbench._util.addresses import without_addresses
from evalbench._util.formats import one_line
from evalbench._util.names import listing
from evalbench._util.secrets import redact, redact_error
from evalbench.errors import DataError, EvalbenchError, UsageError
from evalbench.views.assets import TEMPLATES, inline_json

_WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
_PROGRESS_BAR = re.compile(r"\d+%\||\[\d\d:\d\d[<,]")
_NO_KERNEL = re.compile(r'<(p|style) class="evalbench-no-kernel">.*?</\1>')
_TABLE = re.compile(
    r'(<div class="evalbench [^>]*>\s*<div>.*?</table>).*?</div>\s*<script type="application/json">(.*?)</script>',
    re.DOTALL,
)


def notebook_html(path: Path, share_table: Callable[[dict[str, Any]], None], *, execute: bool, keep_code: bool) -> str:
    """`share_table` edits the data of each of evalbench's tables."""
    try:
        notebook = nbformat.read(path, as_version=4)
    except (OSError, ValueError, AttributeError, nbformat.ValidationError) as error:
        raise DataError(f"Cannot read {path} as a notebook: {one_line(str(error))}") from None
    resources = {"metadata": {"path": str(path.parent), "name": path.stem}}
    if execute:
        _execute(notebook, path, resources)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    if code and not execute and not any(cell.outputs or cell.execution_count for cell in code):
        raise UsageError(f"{path.name} has no outputs to report. Run it and save it, or add --execute.")

    def shared(found: re.Match[str]) -> str:
        """Of the static part, the verdict and the means stay. The rest quotes the data, and the script replaces it."""
        share_table(table := json.loads(found[2]))
        summary = re.sub(r"<p>⚠[^<]*</p>|<blockquote>.*?</blockquote>", "", found[1], flags=re.DOTALL)
        return f'{summary}</div><script type="application/json">{inline_json(table)}</script>'

    notebook.metadata.pop("widgets", None)
    for cell in code:
        cell.source = redact_error(cell.source)
        # Warnings and tracebacks quote the code.
        cell.outputs = [output for output in cell.outputs if keep_code or output.get("name") != "stderr"]
        cell.outputs = [output for output in cell.outputs if not _is_progress_bar(output)]
        for output in cell.outputs:
            data = output.get("data", {})
            # A widget needs a kernel and a CDN. nbconvert then shows its plain view, or the HTML that came with it.
            if data.pop(_WIDGET_VIEW, None):
                data.pop("text/plain", None)
            if "text/html" in data:
                data["text/html"] = _TABLE.sub(shared, _NO_KERNEL.sub("", data["text/html"]))
            if "traceback" in output and not keep_code:
                output["traceback"] = [without_addresses(redact_error(f"{output['ename']}: {output['evalue']}"))]
        cell.outputs = [output for output in cell.outputs if output.get("data", True)]
    exporter = HTMLExporter(
        template_file="notebook.html.j2",
        extra_template_paths=[str(TEMPLATES)],
        exclude_input=not keep_code,
        exclude_input_prompt=True,
        exclude_output_prompt=True,
        embed_images=True,
    )
    return redact(str(exporter.from_notebook_node(notebook, resources)[0]))


def _execute(notebook: Any, path: Path, resources: dict[str, Any]) -> None:
    kernels = KernelSpecManager().find_kernel_specs()
    if (kernel := notebook.metadata.get("kernelspec", {}).get("name")) and kernel.lower() not in kernels:
        raise UsageError(
            f"{path.name} needs the kernel {kernel!r}, which is not installed here. Choose {listing(sorted(kernels))} "
            f"for it in Jupyter, or add this Python with: python -m ipykernel install --user --name {kernel}"
        )
    try:
        ExecutePreprocessor(store_widget_state=False).preprocess(notebook, resources)
    except CellExecutionError as error:
        raise EvalbenchError(f"A cell of {path.name} raised {error.ename}: {error.evalue}") from None
    except DeadKernelError:
        raise EvalbenchError(f"The kernel died while it ran {path.name}. Run it in Jupyter to see where.") from None


def _is_progress_bar(output: Any) -> bool:
    """tqdm's, as from a download. What is saved of one is a moment that has passed."""
    text = output.get("text") or output.get("data", {}).get("text/plain", "")
    lines = [line for line in text.splitlines() if re.search(r"[^\s\x1b\[A]", line)]
    return bool(lines) and all(map(_PROGRESS_BAR.search, lines))
