"""A notebook as one offline page."""

from pathlib import Path

import nbformat
from nbconvert import HTMLExporter
from nbconvert.preprocessors import CellExecutionError, ExecutePreprocessor

from evalbench._util.formats import one_line
from evalbench._util.secrets import redact
from evalbench.errors import DataError, EvalbenchError
from evalbench.views.assets import TEMPLATES

_WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"


def notebook_html(path: Path, *, execute: bool, keep_code: bool) -> str:
    try:
        notebook = nbformat.read(path, as_version=4)
    except (OSError, ValueError, AttributeError, nbformat.ValidationError) as error:
        raise DataError(f"Cannot read {path} as a notebook: {one_line(str(error))}") from None
    resources = {"metadata": {"path": str(path.parent), "name": path.stem}}
    if execute:
        try:
            ExecutePreprocessor(store_widget_state=False).preprocess(notebook, resources)
        except CellExecutionError as error:
            raise EvalbenchError(f"A cell of {path.name} raised {error.ename}: {error.evalue}") from None
    # A widget needs a kernel and a CDN. Without its view, nbconvert shows the HTML that came with it.
    notebook.metadata.pop("widgets", None)
    for output in (output for cell in notebook.cells for output in cell.get("outputs", ())):
        output.get("data", {}).pop(_WIDGET_VIEW, None)
        if "traceback" in output and not keep_code:  # It quotes the code.
            output["traceback"] = [redact(f"{output['ename']}: {output['evalue']}")]
    exporter = HTMLExporter(
        template_file="notebook.html.j2",
        extra_template_paths=[str(TEMPLATES)],
        exclude_input=not keep_code,
        exclude_input_prompt=True,
        exclude_output_prompt=True,
        embed_images=True,
    )
    return str(exporter.from_notebook_node(notebook, resources)[0])
