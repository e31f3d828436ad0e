"""What the playground and the labeller share: controls that a script draws, and a plain view for lack of a kernel."""

import json
import secrets
from html import escape

import anywidget
import ipywidgets
from IPython.display import DisplayHandle, display

from evalbench._util.secrets import without_keys
from evalbench._util.values import printable
from evalbench.views.pool import Json


class Controls(anywidget.AnyWidget):
    """Only the kernel sets its traits. The page answers with messages, each of which says what it is about."""

    def show(self, **traits: Json) -> None:
        for name, value in traits.items():
            setattr(self, name, json.loads(printable(json.dumps(value, ensure_ascii=False))))


class Panel(ipywidgets.VBox):  # type: ignore[misc]
    """It is shown with a second output, the plain view, which a style rule hides for as long as the kernel is there.

    A second format in the widget's own output would not do: without the kernel, JupyterLab shows only an error there.
    The plain view takes the place of the `results`. The controls stay, since they may hold what was last typed.
    """

    def __init__(self, title: str, controls: Controls, *results: ipywidgets.Widget) -> None:
        super().__init__([controls, *results])
        self._title, self._token, self._is_shown = title, f"evalbench-{secrets.token_hex(4)}", False
        self.add_class(self._token)
        controls.on_msg(lambda widget, message, buffers: self._act(message))

    def _act(self, message: Json) -> None:
        raise NotImplementedError

    def _plain_html(self) -> str:
        raise NotImplementedError

    def _ipython_display_(self) -> None:
        view = {"version_major": 2, "version_minor": 0, "model_id": self.model_id}
        display({"application/vnd.jupyter.widget-view+json": view, "text/plain": repr(self)}, raw=True)
        DisplayHandle(self._token).display(self._plain_view(), raw=True)
        self._is_shown = True

    def _update_plain_view(self) -> None:
        if self._is_shown:
            DisplayHandle(self._token).update(self._plain_view(), raw=True)

    def _plain_view(self) -> dict[str, str]:
        panel, plain = f".{self._token}", f"{self._token}-plain"
        hidden = [
            f"body:has({panel}:not(.jupyter-widgets-disconnected)) .{plain}",
            f"{panel}.jupyter-widgets-disconnected > :not(:first-child)",
            f".jp-OutputArea-child:has(+ * .{plain}):not(:has({panel}))",  # JupyterLab's "model not found".
        ]
        message = f"The {self._title} has no kernel. Run its cell again to carry on where you were."
        content = f"<p><strong>{escape(message)}</strong></p>{self._plain_html()}"
        style = f"<style>{','.join(hidden)}{{display:none}}</style>"
        return {"text/html": printable(without_keys(f'{style}<div class="{plain} mathjax_ignore">{content}</div>'))}

    def __repr__(self) -> str:
        return f"The {self._title}. It needs a running kernel."
