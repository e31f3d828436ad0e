"""`playground`: edit a prompt, run it, look, and again."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from html import escape
from typing import Any

import ipywidgets as widgets

from evalbench._util.names import require_count
from evalbench.api.experiment import Experiment
from evalbench.api.running import Scorers
from evalbench.data.loading import load
from evalbench.engine.driving import drive
from evalbench.engine.plan import Settings
from evalbench.engine.runner import Runner
from evalbench.errors import Stopped, UsageError
from evalbench.models.model import Model
from evalbench.search.code import prompt_code
from evalbench.tasks.prompt import Prompt
from evalbench.types.progress import Progress
from evalbench.views.display import Display
from evalbench.views.explorer import Explorer
from evalbench.views.progress import status_line
from evalbench.views.verdicts import claim, evidence
from evalbench.widgets.attempts import Attempts
from evalbench.widgets.prompt_editor import PromptEditor, html, problem_html


class Playground(widgets.VBox):  # type: ignore[misc]
    """What `playground` returns. `prompt`, `experiment`, `final_check` and `code` take its work into Python."""

    def __init__(self, attempts: Attempts, editor: PromptEditor, sample: int) -> None:
        self._attempts, self._editor = attempts, editor
        self._runner: Runner | None = None
        self._stop_wanted = threading.Event()
        everything, held_out = len(attempts.cases), len(attempts.held_out)
        self._run_sample = _button(
            f"Run on {min(sample, everything):,}", lambda: self._try(sample), button_style="primary"
        )
        self._run_all = _button(f"Run on all {everything:,}", lambda: self._try(everything))
        self._check = _button(f"Final check on {held_out:,} held out", self._check_held_out, disabled=True)
        self._check.layout.display = None if held_out else "none"
        self._stop = _button("Stop", self._interrupt, disabled=True)
        self._history = widgets.Dropdown(description="Go back to", disabled=True, layout={"margin": "2px 0 2px auto"})
        self._history.observe(self._go_back, "value")
        self._status, self._verdicts, self._table = widgets.HTML(), widgets.HTML(), widgets.VBox()
        self._code = widgets.HTML()
        buttons = widgets.HBox(
            [self._run_sample, self._run_all, self._stop, self._check, self._history], layout={"flex_flow": "row wrap"}
        )
        self._code_box = widgets.Accordion([self._code], selected_index=None, layout={"display": "none"})
        self._code_box.set_title(0, "Code for this attempt")  # ipywidgets 7, which Colab pins, has no titles=.
        super().__init__([editor, buttons, self._status, self._verdicts, self._table, self._code_box])

    @property
    def prompt(self) -> Prompt:
        """The prompt that is in the editor now."""
        return self._editor.prompt()

    @property
    def experiment(self) -> Experiment:
        """Every attempt so far, as the variants of one saved experiment."""
        if self._attempts.experiment is None:
            raise UsageError("Nothing has been run in the playground yet.")
        return self._attempts.experiment

    @property
    def final_check(self) -> Experiment | None:
        """The latest run on the held-out cases."""
        return self._attempts.final_check

    @property
    def code(self) -> str:
        """Python that runs the prompt in the editor, given the `data` and `scorers` that the playground got."""
        expected = self._attempts.cases.expected
        return f"{prompt_code(self.prompt)}\nexp = eb.run(data, prompt, scorers, expected={expected!r})"

    def _try(self, cases: int) -> None:
        self._start(lambda prompt: self._attempts.plan(prompt, cases, _Status(self._status)), self._show_attempt)

    def _check_held_out(self) -> None:
        self._start(
            lambda prompt: self._attempts.plan_final_check(prompt, _Status(self._status)), self._show_final_check
        )

    def _start(self, plan: Callable[[Prompt], Runner], show: Callable[[Prompt], None]) -> None:
        """On a thread, so that the kernel stays free for other cells and for the Stop button."""

        def work() -> None:
            try:
                self._runner = plan(prompt := self.prompt)
                if self._stop_wanted.is_set():
                    self._interrupt()
                try:
                    with suppress(Stopped):
                        drive(self._runner)
                finally:
                    show(prompt)
            except Exception as error:
                self._status.value = problem_html(error)
            finally:
                self._runner = None
                self._set_running(False)

        if self._stop.disabled:
            self._stop_wanted.clear()
            self._set_running(True)
            self._status.value = html("Starting…")
            threading.Thread(target=work, name="evalbench-playground", daemon=True).start()

    def _interrupt(self) -> None:
        self._stop_wanted.set()
        if (runner := self._runner) is not None:
            runner.stop(Stopped())

    def _set_running(self, running: bool) -> None:
        self._run_sample.disabled = self._run_all.disabled = running
        self._check.disabled = self._history.disabled = running or not self._attempts.prompts
        self._stop.disabled = not running

    def _go_back(self, change: Any) -> None:
        if change["new"] is not None and not self._history.disabled:
            self._editor.show(prompt := self._attempts.prompts[change["new"]])
            self._show_attempt(prompt)

    def _show_attempt(self, prompt: Prompt) -> None:
        self.experiment._changed()
        names, name = list(self._attempts.prompts), self._attempts.name_of(prompt)
        if list(self._history.options) != names:
            self._history.options = names
        self._history.value, position = name, names.index(name)
        self._verdicts.value = html("".join(self._comparisons(position, len(names))))
        baselines = {position: position - 1} if position else {}
        self._show_table(Display(self.experiment._analysis, baselines, focus=position if baselines else None))
        self._code.value = html(f'<pre style="user-select:all;white-space:pre-wrap">{escape(self.code)}</pre>')
        self._code_box.layout.display = None

    def _comparisons(self, position: int, attempts: int) -> Iterator[str]:
        """The table below compares it with the attempt before."""
        if others := [other for other in range(attempts) if other != position]:
            best = self._attempts.best_of(others)
            if best != position - 1 and (found := self._attempts.against(position, best)) is not None:
                analysis = self.experiment._analysis
                verdict = f"{claim(analysis, found)} {evidence(analysis, found)}"
                yield f"<strong>Against the best of the others:</strong> {escape(verdict)}"

    def _show_final_check(self, prompt: Prompt) -> None:
        latest, looks = self._attempts.final_check, self._attempts.looks()
        assert latest is not None
        latest._changed()
        caution = (
            f" You have now looked at them {looks} times, and each look makes them less of a test." if looks > 1 else ""
        )
        self._verdicts.value = html(f"<strong>Final check</strong> on cases that no attempt has seen.{caution}")
        self._show_table(latest._display)

    def _show_table(self, display: Display) -> None:
        earlier, self._table.children = self._table.children, [Explorer(display)]
        for table in earlier:
            table.close()

    def __repr__(self) -> str:
        return "The playground. It needs a running kernel."


class _Status:
    def __init__(self, widget: Any) -> None:
        self._widget, self._due = widget, 0.0

    def update(self, progress: Progress) -> None:
        if progress.state != "unfinished" or progress.seconds >= self._due:
            self._due = progress.seconds + 0.25
            self._widget.value = html(escape(status_line(progress)))

    def notice(self, message: str) -> None:
        """Its advice is for `run`. Here, pressing the button again goes on."""


def _button(text: str, action: Callable[[], None], **options: Any) -> Any:
    button = widgets.Button(description=text, layout={"width": "auto"}, **options)
    button.on_click(lambda _: action())
    return button


def playground(
    data: Any,
    prompt: Prompt,
    scorers: Scorers = (),
    *,
    expected: str | None = "expected",
    name: str = "playground",
    models: Sequence[str | Model] = (),
    sample: int = 20,
    holdout: float = 0.3,
    concurrency: int = Settings.concurrency,
    budget: float | None = None,
) -> Playground:
    """A panel in which to edit a prompt, run it without blocking the notebook, and compare it with earlier tries.

        panel = eb.playground(data, eb.Prompt("{{ question }}", model="local"), [eb.scorers.contains()])
        panel
        panel.experiment, panel.prompt    # in a later cell

    Each attempt is saved as a variant. The best of many attempts flatters itself, so some cases are kept from
    all of them, for a final check against the first.

    Args:
        data, scorers, expected, name, concurrency: As for `run`.
        prompt: The first attempt.
        models: Further models to offer. Any other name can be typed in.
        sample: How many cases a quick run takes. It is the same ones each time.
        holdout: The share of the cases to keep back. None are if that would be under five.
        budget: The most dollars that each press of a button may spend.
    """
    if not isinstance(prompt, Prompt):
        raise UsageError("The playground starts from a Prompt, as in eb.Prompt('{{ question }}', model='local').")
    require_count("sample", sample)
    settings = Settings(concurrency=concurrency, budget=budget)
    attempts = Attempts(load(data), prompt, scorers, expected=expected, name=name, holdout=holdout, settings=settings)
    return Playground(attempts, PromptEditor(prompt, attempts.cases, models), sample)
