"""A notebook as one offline page."""

import json
import os
import re
import zlib
from collections.abc import Callable, Collection, Iterator
from dataclasses import asdict, dataclass
from html import escape
from itertools import zip_longest
from pathlib import Path
from typing import Any

import nbformat
from jupyter_client.kernelspec import KernelSpecManager
from nbclient.exceptions import DeadKernelError
from nbconvert import HTMLExporter
from nbconvert.preprocessors import CellExecutionError, ExecutePreprocessor

from evalbench._util.addresses import without_addresses, without_hosts
from evalbench._util.formats import one_line
from evalbench._util.names import listing
from evalbench._util.reportable import METADATA_KEY, OPTIONS_VARIABLE, ReportCopy, ReportOptions
from evalbench._util.secrets import redact, redact_error, remember_literals
from evalbench.errors import DataError, EvalbenchError, UsageError
from evalbench.withholding.withheld import require_columns

_WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
_PROGRESS_BAR = re.compile(r"\d+%\||\[\d\d:\d\d[<,]")
# How evalbench's HTML begins. Version 0.2 kept no copy for reports, and some editors drop an output's metadata.
_OUR_HTML = ('<div class="evalbench ', '<div class="tex2jax_ignore mathjax_ignore"', '<style class="evalbench-')
_AFTER_OUR_CHART = '<style class="evalbench-chart-'
_NO_COPY = "the notebook has no copy of it for reports"
_NOTE = "border-left:3px solid #8a919e;margin:4px 0;padding:4px 10px;color:#59636e"


@dataclass
class NotebookPage:
    """`left_out` says why, for each of evalbench's outputs that is missing. `others` counts the cells' own outputs."""

    html: str
    left_out: list[str]
    others: int


def notebook_page(
    path: Path, options: ReportOptions, redraw: Callable[[ReportCopy], str], *, execute: bool
) -> NotebookPage:
    """`redraw` gives one of evalbench's outputs under the options, or raises an error that says why it cannot."""
    try:
        notebook = nbformat.read(path, as_version=4)
    except (OSError, ValueError, AttributeError, nbformat.ValidationError) as error:
        raise DataError(f"Cannot read {path} as a notebook: {one_line(str(error))}") from None
    resources = {"metadata": {"path": str(path.parent), "name": path.stem}}
    if execute:
        _execute(notebook, path, resources, options)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    if cells and not execute and not any(cell.outputs or cell.execution_count for cell in cells):
        raise UsageError(f"{path.name} has no outputs to report. Run it and save it, or add --execute.")
    outputs = _Outputs([output for cell in cells for output in cell.outputs], options, redraw)
    notebook.metadata.pop("widgets", None)
    for cell in cells:
        remember_literals(cell.source)
        cell.source = redact_error(cell.source)
        cell.outputs = list(outputs.shared(cell.outputs))
    exporter = HTMLExporter(
        template_file="notebook.html.j2",
        extra_template_paths=[str(Path(__file__).parent)],
        exclude_input=not options.code,
        exclude_input_prompt=True,
        exclude_output_prompt=True,
        embed_images=True,
    )
    html = redact(str(exporter.from_notebook_node(notebook, resources)[0]))
    return NotebookPage(html, outputs.left_out, outputs.others)


class _Outputs:
    """Turns a notebook's outputs into a report's."""

    def __init__(self, outputs: list[Any], options: ReportOptions, redraw: Callable[[ReportCopy], str]) -> None:
        self._options = options
        self._redraw = redraw
        self._copies = {id(output): copy for output in outputs if (copy := _copy_in(output))}
        self._hosts = {host for copy in self._copies.values() for host in copy.hosts}
        self.left_out: list[str] = []
        self.others = 0
        if with_data := [copy for copy in self._copies.values() if copy.recipe or copy.scores]:
            columns = list(dict.fromkeys(name for copy in with_data for name in copy.quotes))
            require_columns(options.columns, columns, [name for copy in with_data for name in copy.scores], "--column")

    def shared(self, outputs: list[Any]) -> Iterator[Any]:
        last_note = None
        for output, following in zip_longest(outputs, outputs[1:]):
            try:
                shown = self._shared(output, following)
            except EvalbenchError as error:
                if str(error) != last_note:
                    self.left_out.append(str(error))
                    yield _html_output(f'<p style="{_NOTE}">An output was left out, because {escape(str(error))}.</p>')
                last_note = str(error)
                continue
            if shown is not None:
                last_note = None
                yield shown

    def _shared(self, output: Any, following: Any) -> Any:
        if id(output) in self._copies:
            html = self._redraw(self._copies[id(output)])
            return _html_output(html) if html else None
        if _html_in(output).lstrip().startswith(_OUR_HTML) or _html_in(following or {}).startswith(_AFTER_OUR_CHART):
            raise DataError(_NO_COPY)
        data = output.get("data", {})
        # A widget needs a kernel and a CDN. nbconvert then shows the HTML that came with it, if any.
        if data.pop(_WIDGET_VIEW, None):
            data.pop("text/plain", None)
        is_warning = output.get("name") == "stderr" and not self._options.code  # It quotes the code.
        if is_warning or _is_progress_bar(output) or output.get("data") == {}:
            return None
        if "traceback" in output:
            output["traceback"] = self._traceback(output)
            return output
        self.others += 1
        _hide_hosts(output, self._hosts)
        return output

    def _traceback(self, output: Any) -> list[str]:
        if self._options.hides(["error"]):
            return [output["ename"]]
        lines = output["traceback"] if self._options.code else [f"{output['ename']}: {output['evalue']}"]
        return [without_addresses(redact_error(line), self._hosts) for line in lines]


def _copy_in(output: Any) -> ReportCopy | None:
    try:
        return ReportCopy.load(output["metadata"][METADATA_KEY])
    except (KeyError, TypeError, ValueError, zlib.error):
        return None


def _html_in(output: Any) -> str:
    return str(output.get("data", {}).get("text/html", ""))


def _html_output(html: str) -> Any:
    return nbformat.v4.new_output("display_data", {"text/html": html})


def _hide_hosts(output: Any, hosts: Collection[str]) -> None:
    """A cell may have printed a model, or a diff of settings."""
    data = output.get("data", output)
    for kind in {"text", "text/plain", "text/html", "text/markdown"} & data.keys():
        data[kind] = without_hosts(data[kind], hosts)


def _execute(notebook: Any, path: Path, resources: dict[str, Any], options: ReportOptions) -> None:
    kernels = KernelSpecManager().find_kernel_specs()
    kernel = notebook.metadata.get("kernelspec", {}).get("name")
    if kernel and kernel.lower() not in kernels:
        raise UsageError(
            f"{path.name} needs the kernel {kernel!r}, which is not installed here. Choose {listing(sorted(kernels))} "
            f"for it in Jupyter, or add this Python with: python -m ipykernel install --user --name {kernel}"
        )
    os.environ[OPTIONS_VARIABLE] = json.dumps(asdict(options))
    try:
        ExecutePreprocessor(store_widget_state=False).preprocess(notebook, resources)
    except CellExecutionError as error:
        raise EvalbenchError(f"A cell of {path.name} raised {error.ename}: {error.evalue}") from None
    except DeadKernelError:
        raise EvalbenchError(f"The kernel died while it ran {path.name}. Run it in Jupyter to see where.") from None
    finally:
        del os.environ[OPTIONS_VARIABLE]


def _is_progress_bar(output: Any) -> bool:
    """tqdm's, as from a download. What is saved of one is a moment that has passed."""
    text = output.get("text") or output.get("data", {}).get("text/plain", "")
    lines = [line for line in text.splitlines() if re.search(r"[^\s\x1b\[A]", line)]
    return bool(lines) and all(map(_PROGRESS_BAR.search, lines))
