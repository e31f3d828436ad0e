"""The half of the playground where a prompt is typed and seen rendered."""

import ast
from collections.abc import Sequence
from dataclasses import replace
from html import escape
from typing import Any

import ipywidgets as widgets

from evalbench._util.names import loosely
from evalbench._util.values import as_text, printable
from evalbench.engine.variants import Variant
from evalbench.errors import UsageError
from evalbench.models.model import Model
from evalbench.models.providers import PROVIDERS
from evalbench.tasks.prompt import Prompt
from evalbench.types.results import Cases
from evalbench.types.trial import Trial

_WIDE = {"width": "auto"}
_BLOCK = "white-space:pre-wrap;overflow-wrap:anywhere;margin-bottom:6px;padding:6px 8px;background:#8881"
_MOST_CHARACTERS_SHOWN = 20_000


def html(content: str) -> str:
    """Markup for an HTML widget, in which `$5 and $6` is no formula and lines sit as close as in prose."""
    return f'<div class="tex2jax_ignore mathjax_ignore" style="line-height:1.45">{printable(content)}</div>'


def problem_html(error: BaseException) -> str:
    return html(f'<span style="color:var(--jp-error-color1,#c00)">✗ {escape(str(error))}</span>')


def arguments_text(arguments: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in arguments.items())


class PromptEditor(widgets.HBox):  # type: ignore[misc]
    def __init__(self, prompt: Prompt, cases: Cases, models: Sequence[str | Model]) -> None:
        if not isinstance(prompt.template, str):
            raise UsageError("The playground edits a system prompt and a user prompt, not a list of messages.")
        self._cases, self._schema, self._first = cases, prompt.schema, prompt.model
        self._tools: dict[str, Any] = {"tools": prompt.tools, "max_steps": prompt.max_steps}
        self._models = {model.name: model for model in map(Model.of, (*models, prompt.model))}
        self.system = widgets.Textarea(placeholder="System prompt", description="System", rows=2, layout=_WIDE)
        self.user = widgets.Textarea(placeholder="User prompt", description="User", rows=5, layout=_WIDE)
        self.model = widgets.Combobox(
            placeholder="Model", description="Model", options=list(self._models), layout=_WIDE
        )
        self.parameters = widgets.Text(
            placeholder="temperature=0, max_tokens=100", description="Parameters", layout=_WIDE
        )
        self.case = widgets.BoundedIntText(1, min=1, max=len(cases), description="Case", layout={"width": "170px"})
        self._preview = widgets.HTML(layout={"max_height": "230px", "overflow": "auto"})
        variables = " ".join(
            f"<code style=white-space:nowrap>{{{{ {escape(loosely(name))} }}}}</code>" for name in cases.inputs
        )
        columns = widgets.HTML(html(variables), description="Columns")
        half = {"flex": "1 1 340px", "min_width": "0"}
        editor = widgets.VBox([self.system, self.user, columns, self.model, self.parameters], layout=half)
        preview = widgets.VBox([self.case, self._preview], layout=half | {"padding": "0 0 0 16px"})
        super().__init__([editor, preview], layout={"flex_flow": "row wrap"})
        self.show(prompt)
        for control in (self.system, self.user, self.model, self.parameters, self.case):
            control.observe(self._render, "value")
        self._render()

    def prompt(self) -> Prompt:
        model = self._models.get(name := self.model.value.strip(), name)
        if isinstance(model, str) and self._first.base_url and name.partition("/")[0] not in PROVIDERS:
            model = replace(self._first, name=name, price=None)  # Another model on the same server.
        return Prompt(
            self.user.value,
            system=self.system.value or None,
            model=model,
            schema=self._schema,
            **self._tools,
            **self._read_parameters(),
        )

    def show(self, prompt: Prompt) -> None:
        self.system.value, self.user.value = prompt.system or "", prompt.template
        self.model.value, self.parameters.value = prompt.model.name, arguments_text(prompt.params)

    def _read_parameters(self) -> dict[str, Any]:
        try:
            call: Any = ast.parse(f"f({self.parameters.value})", mode="eval").body
            if not call.args:
                return {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
        except (AttributeError, SyntaxError, ValueError):
            pass
        raise UsageError("Write the parameters as in Python: temperature=0, max_tokens=100")

    def _render(self, change: Any = None) -> None:
        row = self._cases.rows[self.case.value - 1]
        try:
            prompt = self.prompt()
            values = Variant("prompt", prompt, self._cases).bound.for_trial(row, Trial(0, "", 0)).keywords
            parts = [(message["role"], message["content"]) for message in prompt.render(**values)]
        except Exception as error:  # Half-typed templates raise all sorts.
            self._preview.value = problem_html(error)
            return
        if self._cases.expected is not None:
            parts.append(("expected, which the model does not see", row[self._cases.expected]))
        blocks = (
            f'<small>{role}</small><div style="{_BLOCK}">{escape(as_text(text)[:_MOST_CHARACTERS_SHOWN])}</div>'
            for role, text in parts
        )
        self._preview.value = html("".join(blocks))
