"""What stands in for a widget that has no kernel: after a restart, in a reopened notebook, or in an export.

It is a second output, which a style rule hides for as long as the widget is live. A second format in the widget's own
output would not do: without the kernel, JupyterLab shows only an error there.
"""

import secrets
from html import escape
from typing import Any

from IPython.display import DisplayHandle, display

from evalbench._util.reportable import FixedOutput
from evalbench._util.values import printable
from evalbench.display.display import TableOutput


class PlainView:
    """`replaces` goes on from a selector for the widget to the parts of it that give way. By default all do."""

    def __init__(self, widget: Any, message: str, replaces: str = "") -> None:
        self._widget = widget
        self._message = message
        self._replaces = replaces
        self._token = f"evalbench-{secrets.token_hex(4)}"
        self.is_shown = False
        widget.add_class(self._token)

    def show(self, output: TableOutput | FixedOutput, text: str) -> None:
        """The widget, and this after it."""
        view = {"version_major": 2, "version_minor": 0, "model_id": self._widget.model_id}
        display({"application/vnd.jupyter.widget-view+json": view, "text/plain": text}, raw=True)
        DisplayHandle(self._token).display(self._bundle(output), metadata=output._report_metadata(), raw=True)
        self.is_shown = True

    def update(self, output: TableOutput | FixedOutput) -> None:
        DisplayHandle(self._token).update(self._bundle(output), metadata=output._report_metadata(), raw=True)

    def _bundle(self, output: TableOutput | FixedOutput) -> dict[str, str]:
        widget = f".{self._token}"
        plain = f"{self._token}-plain"
        hidden = [
            f"body:has({widget}:not(.jupyter-widgets-disconnected)) .{plain}",
            f"{widget}.jupyter-widgets-disconnected{self._replaces}",
            f".jp-OutputArea-child:has(+ * .{plain}):not(:has({widget}))",  # JupyterLab's "model not found".
        ]
        content = f'<p class="evalbench-no-kernel"><strong>{escape(self._message)}</strong></p>{output._repr_html_()}'
        style = f'<style class="evalbench-no-kernel">{",".join(hidden)}{{display:none}}</style>'
        return {"text/html": printable(f'{style}<div class="{plain} mathjax_ignore">{content}</div>')}
