"""What the playground and the labeller share: controls that a script draws, and a plain view for lack of a kernel."""

import json

import anywidget
import ipywidgets

from evalbench._util.reportable import FixedOutput
from evalbench._util.values import printable
from evalbench.display.display import TableOutput
from evalbench.display.plain_view import PlainView
from evalbench.display.pool import Json


class Controls(anywidget.AnyWidget):
    """Only the kernel sets its traits. The page answers with messages, each of which says what it is about."""

    def show(self, **traits: Json) -> None:
        for name, value in traits.items():
            setattr(self, name, json.loads(printable(json.dumps(value, ensure_ascii=False))))


class Panel(ipywidgets.VBox):  # type: ignore[misc]
    """Without a kernel, a plain view takes the place of the `results`. The controls may hold what was last typed."""

    def __init__(self, title: str, controls: Controls, *results: ipywidgets.Widget) -> None:
        super().__init__([controls, *results])
        message = f"The {title} has no kernel. Run its cell again to carry on where you were."
        self._title, self._plain_view = title, PlainView(self, message, " > :not(:first-child)")
        controls.on_msg(lambda widget, message, buffers: self._act(message))

    def _act(self, message: Json) -> None:
        raise NotImplementedError

    def _plain_output(self) -> TableOutput | FixedOutput:
        raise NotImplementedError

    def _ipython_display_(self) -> None:
        self._plain_view.show(self._plain_output(), repr(self))

    def _update_plain_view(self) -> None:
        if self._plain_view.is_shown:
            self._plain_view.update(self._plain_output())

    def __repr__(self) -> str:
        return f"The {self._title}. It needs a running kernel."
