"""`Playground`: edit a prompt, run it, look, and again."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

import ipywidgets
import pandas as pd
import traitlets

from evalbench._util.names import loosely
from evalbench._util.reportable import FixedOutput
from evalbench.display.assets import script
from evalbench.display.display import TableOutput
from evalbench.display.explorer import Explorer
from evalbench.display.panel import Controls, Panel
from evalbench.display.pool import Json
from evalbench.errors import EvalbenchError, Stopped, UsageError
from evalbench.models.model import Model
from evalbench.tasks.prompt import Prompt
from evalbench.tuning.code import prompt_code
from evalbench.tuning.playground.attempts import Attempts
from evalbench.tuning.playground.press import Press
from evalbench.tuning.playground.prompt_editor import Texts, preview
from evalbench.tuning.playground.summary import outcome

if TYPE_CHECKING:
    from evalbench.experiment.experiment import Experiment

_PLAIN_VIEW_BYTES = 200_000
_STARTING = "Starting…"

# When a cell is run again, its new panel stops the work of the old one, which nobody can reach any more.
_jobs: WeakValueDictionary[str, Press] = WeakValueDictionary()


class _PlaygroundControls(Controls):
    """The editor and the buttons. Each message from the page has the texts that were on screen when it was sent."""

    _esm = script("tuning/playground/playground.js")
    setup = traitlets.Dict().tag(sync=True)
    editor = traitlets.Dict().tag(sync=True)
    history = traitlets.Dict().tag(sync=True)
    status = traitlets.Dict().tag(sync=True)


class Playground(Panel):
    """What `playground` returns. Its properties, such as `prompt` and `experiment`, take its work into Python."""

    def __init__(self, attempts: Attempts, sample: int, budget: float | None, rewriter: Model | None) -> None:
        self._attempts = attempts
        self._budget = budget
        self._rewriter = rewriter
        self._sample = min(sample, len(attempts.cases))
        self._press: Press | None = None
        self._revision = 0
        self._typed = attempts.state.editor  # What this panel last put in the saved editor, which panels share.
        self._lock = threading.RLock()
        if (earlier := _jobs.get(attempts.saved.key)) is not None:
            earlier.stop("leave")
        self._controls = _PlaygroundControls()
        self._table = ipywidgets.VBox()
        super().__init__("playground", self._controls, self._table)
        sizes = {"sample": self._sample, "all": len(attempts.cases), "heldOut": len(attempts.held_out)}
        names = {"columns": [*map(loosely, attempts.cases.inputs)], "models": list(attempts.editor.models)}
        self._controls.show(setup=sizes | names | {"canSuggest": bool(attempts.scorers)})
        self._show_editor()
        self._show_outcome()

    @property
    def prompt(self) -> Prompt:
        """The prompt that is in the editor now."""
        return self._attempts.editor.prompt(self._attempts.state.editor)

    @property
    def experiment(self) -> "Experiment":
        """Every attempt so far, as the variants of one saved experiment."""
        if self._attempts.experiment is None:
            raise UsageError("Nothing has been run in the playground yet.")
        return self._attempts.experiment

    @property
    def final_check(self) -> "Experiment | None":
        """The latest run on the held-out cases."""
        return self._attempts.final_check

    @property
    def selection(self) -> pd.DataFrame:
        """The trials that the table shows or has ticked, as rows of `experiment.df`, or of `final_check.df`."""
        if not self._table.children:
            raise UsageError("Nothing has been run in the playground yet.")
        table: Explorer = self._table.children[0]
        return table.selection

    @property
    def code(self) -> str:
        """Python that runs the prompt in the editor, given the `data` and `scorers` that the playground got."""
        expected = self._attempts.cases.expected
        return f"{prompt_code(self.prompt)}\nexp = eb.run(data, prompt, scorers, expected={expected!r})"

    def _act(self, message: Json) -> None:
        attempts = self._attempts
        action = message["action"]
        texts = Texts(**message["texts"])
        work: dict[str, Callable[[Press], object]] = {
            "sample": lambda press: attempts.run(texts, self._sample, press),
            "all": lambda press: attempts.run(texts, len(attempts.cases), press),
            "check": lambda press: attempts.run_final_check(texts, press),
            "suggest": lambda press: self._suggest(texts, press),
            "advice": lambda press: self._advice and self._advice.work(press),
        }
        press = self._press  # Its thread may clear this at any time.
        if action in ("stop", "drop") and press is not None:
            press.stop("drop" if action == "drop" else "await")
        with self._lock:
            try:
                self._edit(message, texts)
                if action in work and self._press is None:
                    self._start(work[action])
                elif action in ("open", "baseline", "remove") and self._press is None:
                    self._show_outcome()
                    self._show_status(self._controls.status.get("line", ""))  # The last press's problem is past.
            except EvalbenchError as error:
                self._show_status(problem=str(error))
            self._show_editor(message.get("id"))

    def _edit(self, message: Json, texts: Texts) -> None:
        attempts = self._attempts
        action = message["action"]
        name = message.get("name")
        attempts.previewed = message.get("case", attempts.previewed)
        with suppress(Exception):  # Reading the prompt makes its keys known, and the store leaves those out.
            attempts.editor.prompt(texts)
        with attempts.saved.changing() as state:
            if state.editor != self._typed:  # Another panel has edited since.
                state.replace_editor(self._typed if self._is_stale(message) else texts)
            if not self._is_stale(message):
                state.editor = texts
            else:  # It was typed before the page got a suggestion.
                suggested = state.editor
                state.editor = texts
                state.replace_editor(suggested)
            if action == "open":
                state.replace_editor(Texts(**message["opened"]))
            if action == "open" and name in state.attempts:
                state.shown = name
                state.shows_final_check = False
            if action == "baseline":
                state.baseline = name
                state.shows_final_check = False
        self._typed = state.editor
        if action == "remove" and self._press is None:
            attempts.remove(str(name))
        self._show_history()

    def _is_stale(self, message: Json) -> bool:
        return bool(message.get("revision", self._revision) != self._revision)

    def _suggest(self, texts: Texts, press: Press) -> None:
        attempts = self._attempts
        name = attempts.run(texts, self._sample, press)
        press.report("Working out a suggestion…", False)
        suggested = attempts.suggest(name, self._rewriter, press)
        with self._lock:
            with attempts.saved.changing() as state:
                state.replace_editor(suggested)
            self._typed = suggested
            self._revision = self._revision + 1
            self._show_editor()
        attempts.run(suggested, state.sizes[name], press)

    def _start(self, work: Callable[[Press], object]) -> None:
        """On a thread, so that the kernel stays free for other cells and for the Stop button."""

        def carry_out(press: Press) -> None:
            with self._lock:  # Waits for the press to be handled. Python 3.11 cannot parse code on two threads at once.
                problem = None
            try:
                work(press)
            except (Exception, Stopped) as error:
                problem = str(error)
            with self._lock:
                self._press = None
                try:
                    self._show_outcome()
                finally:
                    self._show_status(self._controls.status["line"].removesuffix(_STARTING), problem=problem)

        self._press = _jobs[self._attempts.saved.key] = Press(self._budget, self._show_status)
        self._show_status(_STARTING)
        threading.Thread(target=carry_out, args=[self._press], name="evalbench-playground", daemon=True).start()

    def _show_status(self, line: str = "", is_waiting: bool = False, problem: str | None = None) -> None:
        status = {"line": line, "isWaiting": is_waiting, "problem": problem, "isRunning": self._press is not None}
        self._controls.show(status=status)

    def _show_editor(self, answered: str | None = None) -> None:
        editor: Json = {"texts": asdict(self._attempts.state.editor), "revision": self._revision}
        try:
            editor |= {
                "preview": preview(self.prompt, self._attempts.cases, self._attempts.previewed),
                "code": self.code,
            }
        except Exception as error:  # Half-typed templates raise all sorts.
            editor["problem"] = str(error)
        self._controls.show(editor=editor | {"answered": answered})

    def _show_history(self) -> None:
        attempts = self._attempts
        state = self._attempts.state
        self._controls.show(
            history={
                "entries": {name: asdict(texts) for name, texts in (state.attempts | state.drafts).items()},
                "baselines": attempts.with_results,
                "baseline": state.baseline,
                "finalBaseline": attempts.final_baseline,
                "showsFinalCheck": state.shows_final_check,
                "looks": attempts.looks,
                "changes": state.changes,
                "advice": self._advice and self._advice.label,
            }
        )

    def _show_outcome(self) -> None:
        self._display, self._advice = outcome(self._attempts)
        earlier = self._table.children
        self._table.children = [Explorer(self._display)] if self._display else []
        for table in earlier:
            table.close()
        self._show_history()
        self._update_plain_view()

    def _plain_output(self) -> TableOutput | FixedOutput:
        return TableOutput(self._display, _PLAIN_VIEW_BYTES) if self._display else FixedOutput("")
