"""The playground without its panel: attempts at a prompt, and a part of the data that is kept from them."""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from evalbench.analysis.analysis import Analysis
from evalbench.core.cases import Cases
from evalbench.core.identity import input_keys
from evalbench.core.results import Results
from evalbench.display.progress import progress_listener
from evalbench.engine.plan import Plan, Settings
from evalbench.engine.scorers import bind_scorers, name_scorers
from evalbench.engine.trial_runner import TrialRunner
from evalbench.engine.variants import Variant
from evalbench.errors import ModelError, UsageError
from evalbench.models.model import Model
from evalbench.store.experiments import TRIALS, Experiments
from evalbench.store.opening import open_store
from evalbench.tasks.prompt import Prompt
from evalbench.tuning.final_check import count_looks, plan_final_check
from evalbench.tuning.holdout import Split, split
from evalbench.tuning.performance import Performance
from evalbench.tuning.playground.press import Press
from evalbench.tuning.playground.prompt_editor import PromptEditor, Texts, preview
from evalbench.tuning.playground.state import PlaygroundState, SavedPlayground, Suggestion, changed_answers
from evalbench.tuning.prompts.candidates import Example, PromptCandidate
from evalbench.tuning.prompts.proposer import PromptProposer
from evalbench.tuning.rewriter import Rewriter

if TYPE_CHECKING:
    from evalbench.experiment.experiment import Experiment

_FEWEST_TO_HOLD_OUT = 5


class _Attempt(PromptCandidate):
    """Its examples are in the prompt's text already."""

    @cached_property
    def task(self) -> Prompt:
        return self.base


class Attempts:
    """Each attempt is a variant of one saved experiment, on the training `cases`, one of which is `previewed`."""

    def __init__(
        self,
        data: Cases,
        editor: PromptEditor,
        scorers: Any,
        holdout: float,
        settings: Settings,
        experiment_type: type["Experiment"],
    ) -> None:
        self.editor = editor
        self.previewed = 0
        self.scorers = name_scorers(scorers)
        self._data = data
        self._settings = settings
        self._experiment_type = experiment_type
        self._versions = {(one.name, one.info.version) for one in bind_scorers(self.scorers, data)}
        self._experiments = Experiments(open_store())
        self.saved = SavedPlayground(
            self._experiments.database, str(settings.name), data, Texts.of(editor.given, editor.given)
        )
        self.experiment, self.final_check = self._open(self.state.experiment), self._open(self.state.final_check)
        saved = [one._results for one in (self.experiment, self.final_check) if one is not None]
        self._with_old_answers = {one.id for one in saved if changed_answers(one.cases, data)}
        self._reads = editor.wording(self.state.first).variables
        self.cases, self.held_out = self._split(data, holdout)
        self.looks = self._count_looks()

    @property
    def state(self) -> PlaygroundState:
        return self.saved.state

    @property
    def with_results(self) -> list[str]:
        """The attempts that have an output, which are the ones that can be a baseline."""
        answered = {trial.variant for trial in self.results.trials if trial.status == "ok"} if self.experiment else ()
        return [name for name in self.state.attempts if name in answered]

    @property
    def results(self) -> Results:
        assert self.experiment is not None
        return self.experiment._results

    def current(self, experiment: "Experiment") -> Analysis:
        """With people's labels, and only the scores that the cell's scorers gave against the cell's answers."""
        results = experiment._results
        versions = set() if results.id in self._with_old_answers else self._versions
        scorers = [one for one in results.scorers if one.is_labels or (one.name, one.version) in versions]
        return experiment._analysis if scorers == results.scorers else Analysis(replace(results, scorers=scorers))

    def reload(self) -> PlaygroundState:
        """Takes in late replies' costs, new labels, and whatever another panel has done."""
        with self.saved.changing() as state:
            self.experiment = self._open(state.experiment, self.experiment)
            self.final_check = self._open(state.final_check, self.final_check)
        return state

    def run(self, texts: Texts, size: int, press: Press) -> str:
        """On the first `size` cases, which are in a random order. A prompt that was tried is that attempt again."""
        prompt = self.editor.prompt(texts)
        preview(prompt, self.cases, self.previewed)  # What it rejects is not run.
        state = self.reload()
        name = self._name_of(prompt) or f"attempt {len(state.sizes) + 1}"
        only = set(range(size)) - self.examples_in(texts, self.cases)
        settings = replace(self._settings, experiment=state.experiment, only_cases=only)
        runner = self._runner(Plan(self.cases, {name: prompt}, self.scorers, settings), press)
        with self.saved.changing() as state:
            if name not in state.attempts and state.shown is not None:
                since = "" if state.shown == [*state.attempts][-1] else f"From {state.shown}: "
                state.changes[name] = since + (texts.change_from(state.attempts[state.shown]) or "The cell's settings")
            state.attempts[name] = texts
            state.sizes[name] = max(size, state.sizes.get(name, 0))
            state.drafts = {draft: kept for draft, kept in state.drafts.items() if kept != texts}
            state.experiment = runner.before.id
            state.shown = name
            state.shows_final_check = False
        self.reload()
        try:
            press.complete(runner, name)
        finally:
            assert self.experiment is not None
            self.experiment._take(runner.results)
        return name

    def run_on_all(self, names: Iterable[str], press: Press) -> None:
        for texts in [*map(self._texts_of, names)]:
            self.run(texts, len(self.cases), press)

    def run_final_check(self, texts: Texts, press: Press) -> None:
        """The baseline against this prompt, which becomes an attempt if it is none yet. A repeat fills the gaps."""
        self.reload()
        baseline = self.final_baseline
        if baseline is None:
            raise UsageError("No attempt has results yet, so the final check has no baseline.")
        compared = {baseline: self._texts_of(baseline)}
        name = self._name_of(self.editor.prompt(texts)) or self.run(texts, 0, press)
        if name == baseline:
            raise UsageError(f"The final check compares two prompts, and this one is its baseline, {name}.")
        candidates = {
            one: _Attempt(self.editor.prompt(own), examples=self._quoted_examples(own))
            for one, own in (compared | {name: texts}).items()
        }
        earlier = self.final_check._results if self.final_check else None
        plan = plan_final_check(Plan(self.held_out, {}, self.scorers, self._settings), candidates, earlier)
        runner = self._runner(plan, press)
        with self.saved.changing() as state:
            state.final_check = runner.before.id
            state.shown = name
            state.shows_final_check = True
        try:
            press.complete(runner, "final check")
        finally:
            self.final_check = self._experiment_type(runner.results, runner.store, self._data)
            self.looks = self._count_looks()

    def suggest(self, name: str, model: Model | None, press: Press) -> Texts:
        """One change to an attempt. It is made from the attempts' experiment, which has no held-out case."""
        earlier = []
        for one in self.state.suggestions:
            with suppress(UsageError):  # The cell no longer offers its model.
                base = self.editor.prompt(one.base)
                examples = tuple(Example(**example) for example in one.examples)
                earlier.append(PromptCandidate(base, one.name, one.reason, examples, bool(one.turns)))
        prompt = self.editor.prompt(self.state.attempts[name])
        current = next((one for one in earlier if one.is_same_as(prompt)), PromptCandidate(prompt))
        performance = Performance(current, self.results, name, self.results.cases)
        rewriter = None
        if model is not None:
            rewriter = Rewriter(model, self._experiments.database, self._settings, progress_listener(False))
        dollars = math.inf if press.dollars is None else press.dollars
        found = PromptProposer(rewriter).propose(performance, earlier, dollars)
        press.spend(rewriter.spent if rewriter else 0.0)
        if found is None and rewriter and rewriter.problems:
            raise ModelError(f"The rewriting model gave no prompt to try: {rewriter.problems[-1]}")
        if found is None:
            raise UsageError(f"There is nothing to suggest: {name} fails no case, or every idea has been tried.")
        texts = Texts.of(found.task, self.editor.given)
        base_texts = Texts.of(found.base, self.editor.given)
        shown = [example._asdict() for example in found.examples]
        with self.saved.changing() as state:
            state.suggestions.append(Suggestion(texts, base_texts, found.name, found.reason, shown))
        return texts

    def remove(self, name: str) -> None:
        """An attempt or a draft. What an attempt paid stays in the experiment's spending."""
        with self.saved.changing() as state:
            state.drafts.pop(name, None)
            if name in state.attempts and state.experiment is not None:
                if len(state.attempts) == 1:
                    raise UsageError("The only attempt cannot be removed. Run another first.")
                saved = self._experiments.open(state.experiment)
                with saved.lock([TRIALS]), saved.writing() as writer:
                    results = saved.load()
                    writer.save_header(replace(results, variants=[v for v in results.variants if v.name != name]))
                del state.attempts[name]
                state.baseline = None if state.baseline == name else state.baseline
                state.shown = [*state.attempts][-1] if state.shown == name else state.shown
                state.shows_final_check = False

    def examples_in(self, texts: Texts, cases: Cases) -> set[int]:
        """The cases that the prompt quotes, also after an edit to a suggestion. Its scores there prove nothing."""
        return _Attempt(self.editor.wording(texts), examples=self._quoted_examples(texts)).shows(cases)

    def _quoted_examples(self, texts: Texts) -> tuple[Example, ...]:
        return tuple(example for one in self.state.suggestions for example in one.quoted_by(texts))

    def quoted_by(self, names: Iterable[str], cases: Cases) -> set[int]:
        """The cases that any of these attempts quotes. A prompt may come with examples that are held out here."""
        attempts = self.state.attempts
        return {case for name in names if name in attempts for case in self.examples_in(attempts[name], cases)}

    def baseline_of(self, name: str) -> str | None:
        """The chosen one, or else the latest earlier attempt that has results."""
        names = list(self.state.attempts)
        usable = self.with_results
        if self.state.baseline in usable:
            return None if self.state.baseline == name else self.state.baseline
        return next((other for other in reversed(names[: names.index(name)]) if other in usable), None)

    @property
    def final_baseline(self) -> str | None:
        usable = self.with_results
        return self.state.baseline if self.state.baseline in usable else next(iter(usable), None)

    def _texts_of(self, name: str) -> Texts:
        """Raises if they would no longer make that attempt."""
        texts = self.state.attempts[name]
        if self._name_of(self.editor.prompt(texts)) != name:
            raise UsageError(
                f"The cell has changed the model's settings, the schema or the tools since {name} was run. "
                "Choose a newer attempt under Compare with."
            )
        return texts

    def _name_of(self, prompt: Prompt) -> str | None:
        now = Variant("prompt", prompt, self.cases).info
        for one in self.results.variants if self.experiment else ():
            if one.name in self.state.attempts and one.fingerprint.items() <= now.fingerprint.items():
                return one.name
        return None

    def _split(self, data: Cases, holdout: float) -> Split:
        """A case that the attempts have had is never held out, whatever has become of the data or the share."""
        held = set(input_keys(split(data, self._reads, holdout).held_out, self._reads))
        if self.experiment is not None:
            old = self._experiments.open(self.experiment.id).all_cases()
            values = {name: old.values.get(name, [None] * len(old)) for name in data.columns}
            held -= set(input_keys(replace(data, ids=old.ids, values=values), self._reads))
        shuffled = split(data, self._reads, 0).training
        keys = input_keys(shuffled, self._reads)
        training = [at for at, key in enumerate(keys) if key not in held]
        held_out = [at for at, key in enumerate(keys) if key in held]
        if not training or (len(held_out) < _FEWEST_TO_HOLD_OUT and self.experiment is None):
            return Split(shuffled, shuffled.take([]))
        return Split(shuffled.take(training), shuffled.take(held_out))

    def _open(self, id: str | None, handle: "Experiment | None" = None) -> "Experiment | None":
        """A handle that the user may hold is kept, and brought up to date."""
        if id is None or self._experiments.find(id) is None:
            return None
        if handle is None or handle.id != id:
            return self._experiment_type(self._experiments.load(id), self._experiments.database.path, self._data)
        handle._reload()
        return handle

    def _runner(self, plan: Plan, press: Press) -> TrialRunner:
        plan = replace(plan, settings=replace(plan.settings, budget=press.dollars))
        runner = TrialRunner(plan, press, self._experiments.database.path)
        self._versions |= {(one.name, one.info.version) for one in runner.plan.scorers}
        self._with_old_answers.discard(runner.before.id)
        return runner

    def _count_looks(self) -> int:
        check = self.final_check
        return 0 if check is None else count_looks(self._experiments, check._results, self._reads)
