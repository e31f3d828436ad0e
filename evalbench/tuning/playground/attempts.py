"""The playground without its panel: attempts at a prompt, and a part of the data that is kept from them."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from evalbench.analysis.analysis import Analysis
from evalbench.analysis.differences import Difference, decide, difference
from evalbench.core.cases import Cases
from evalbench.core.results import Results, timestamp
from evalbench.engine.plan import Plan, Settings
from evalbench.engine.scorers import bind_scorers, name_scorers
from evalbench.engine.trial_runner import TrialRunner
from evalbench.engine.variants import Variant
from evalbench.errors import UsageError
from evalbench.experiment.experiment import Experiment
from evalbench.models.model import Model
from evalbench.store.experiments import TRIALS, Experiments
from evalbench.store.opening import open_store
from evalbench.tasks.prompt import Prompt
from evalbench.tuning.holdout import Split, input_keys, split
from evalbench.tuning.looks import HELD_OUT, looks
from evalbench.tuning.playground.press import Press
from evalbench.tuning.playground.prompt_editor import PromptEditor, Texts
from evalbench.tuning.playground.state import PlaygroundState, SavedPlayground, Suggestion, changed_answers
from evalbench.tuning.prompts.candidates import Candidate, Example
from evalbench.tuning.prompts.proposer import suggest

_FEWEST_TO_HOLD_OUT = 5


class Attempts:
    """Each attempt is a variant of one saved experiment, on the training `cases`."""

    def __init__(self, data: Cases, editor: PromptEditor, scorers: Any, holdout: float, settings: Settings) -> None:
        self.editor, self.scorers, self._settings = editor, name_scorers(scorers), settings
        self._data = data
        self._versions = {(one.name, one.info.version) for one in bind_scorers(self.scorers, data)}
        self._experiments = Experiments(open_store())
        self.saved = SavedPlayground(
            self._experiments.database, str(settings.name), data, Texts.of(editor.given, editor.given)
        )
        self.experiment, self.final_check = self._open(self.state.experiment), self._open(self.state.final_check)
        saved = [one._results for one in (self.experiment, self.final_check) if one is not None]
        self._with_old_answers = {one.id for one in saved if changed_answers(one.cases, data)}
        self._first = editor.wording(self.state.first)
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

    def current(self, experiment: Experiment) -> Analysis:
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
        prompt, state = self.editor.prompt(texts), self.reload()
        name = self._name_of(prompt) or f"attempt {len(state.sizes) + 1}"
        only = set(range(size)) - self.examples_in(texts, self.cases)
        runner = self._runner(self.cases, {name: prompt}, press, experiment=state.experiment, only_cases=only)
        with self.saved.changing() as state:
            state.attempts[name], state.sizes[name] = texts, max(size, state.sizes.get(name, 0))
            state.drafts = {draft: kept for draft, kept in state.drafts.items() if kept != texts}
            state.experiment, state.shown, state.shows_final_check = runner.before.id, name, False
        self.reload()
        try:
            press.complete(runner, name)
        finally:
            assert self.experiment is not None
            self.experiment._take(runner.results)
        return name

    def run_final_check(self, texts: Texts, press: Press) -> None:
        """The baseline against this prompt, which becomes an attempt if it is none yet. A repeat fills the gaps."""
        self.reload()
        baseline = self.final_baseline()
        prompts = {baseline: self.editor.prompt(self.state.attempts[baseline])}
        if self._name_of(prompts[baseline]) != baseline:
            raise UsageError(
                f"The cell has changed the model's settings, the schema or the tools since {baseline} was run. "
                "Choose a newer attempt under Compare with."
            )
        prompt = self.editor.prompt(texts)
        name = self._name_of(prompt) or self.run(texts, 0, press)
        prompts[name], last = prompt, self.final_check
        is_repeat = last and (last._results.variant_names, last._results.cases.ids) == ([*prompts], self.held_out.ids)
        again = self.state.final_check if is_repeat else None
        only = set(range(len(self.held_out))) - self.quoted_by(prompts, self.held_out)
        runner = self._runner(
            self.held_out, prompts, press, name=self.state.name + HELD_OUT, experiment=again, only_cases=only
        )
        with self.saved.changing() as state:
            state.final_check, state.shown, state.shows_final_check = runner.before.id, name, True
        try:
            press.complete(runner, "final check")
        finally:
            self.final_check = Experiment(runner.results, runner.store, self._data)
            self.looks = self._count_looks()

    def suggest(self, name: str, rewriter: Model | None, press: Press) -> Texts:
        """One change to an attempt. It is made from the attempts' experiment, which has no held-out case."""
        database, began = self._experiments.database, timestamp()
        earlier = []
        for one in self.state.suggestions:
            with suppress(UsageError):  # The cell no longer offers its model.
                examples = tuple(Example(**example) for example in one.examples)
                earlier.append(Candidate(self.editor.prompt(one.base), one.name, one.reason, examples, bool(one.turns)))
        prompt, settings = self.editor.prompt(self.state.attempts[name]), replace(self._settings, budget=press.dollars)
        found = suggest(
            prompt, self.results, name, earlier=earlier, model=rewriter, settings=settings, database=database
        )
        if press.dollars is not None and (rewrites := self._experiments.find(f"{self.state.name}, rewrites", began)):
            press.dollars -= sum(paid.usage.cost or 0.0 for paid in self._experiments.open(rewrites).payments())
        if found is None:
            raise UsageError(f"There is nothing to suggest: {name} fails no case, or every idea has been tried.")
        texts, base = Texts.of(found.prompt, self.editor.given), Texts.of(found.base, self.editor.given)
        shown = [example._asdict() for example in found.examples]
        with self.saved.changing() as state:
            state.suggestions.append(Suggestion(texts, base, found.name, found.reason, shown))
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

    def examples_in(self, texts: Texts, cases: Cases) -> set[int]:
        """The cases that the prompt quotes, also after an edit to a suggestion. Its scores there prove nothing."""
        quoted = tuple(example for one in self.state.suggestions for example in one.quoted_by(texts))
        return Candidate(self.editor.wording(texts), examples=quoted).shows(cases)

    def quoted_by(self, names: Iterable[str], cases: Cases) -> set[int]:
        """The cases that any of these attempts quotes. A prompt may come with examples that are held out here."""
        attempts = self.state.attempts
        return {case for name in names if name in attempts for case in self.examples_in(attempts[name], cases)}

    def baseline_of(self, name: str) -> str | None:
        """The chosen one, or else the latest earlier attempt that has results."""
        names, usable = list(self.state.attempts), self.with_results
        if self.state.baseline in usable:
            return None if self.state.baseline == name else self.state.baseline
        return next((other for other in reversed(names[: names.index(name)]) if other in usable), None)

    def final_baseline(self) -> str:
        if not (usable := self.with_results):
            raise UsageError("No attempt has results yet, so the final check has no baseline.")
        return self.state.baseline if self.state.baseline in usable else usable[0]

    def against_best(self, analysis: Analysis, name: str) -> Difference | None:
        """The best of the others is found by paired wins, since attempts may have run on different numbers of cases."""
        others = [analysis.variant(other) for other in self.with_results if other != name]
        if (score := analysis.primary) is None or not others:
            return None
        best = others[0]
        for challenger in others[1:]:
            if difference(analysis, score, challenger, best).difference * score.sign > 0:
                best = challenger
        decide([found := difference(analysis, score, analysis.variant(name), best)])
        return found

    def _name_of(self, prompt: Prompt) -> str | None:
        now = Variant("prompt", prompt, self.cases).info
        saved = self.results.variants if self.experiment else []
        return next(
            (
                one.name
                for one in saved
                if one.name in self.state.attempts and one.fingerprint.items() <= now.fingerprint.items()
            ),
            None,
        )

    def _split(self, data: Cases, holdout: float) -> Split:
        """A case that the attempts have had is never held out, whatever has become of the data or the share."""
        held_out, everything = split(data, self._first, holdout).held_out, split(data, self._first, 0).training
        held = set(input_keys(held_out, self._first))
        if self.experiment is not None:
            old = self._experiments.open(self.experiment.id).all_cases()
            values = {name: old.values.get(name, [None] * len(old)) for name in data.columns}
            held -= set(input_keys(replace(data, ids=old.ids, values=values), self._first))
        sides = [key in held for key in input_keys(everything, self._first)]
        if all(sides) or (sum(sides) < _FEWEST_TO_HOLD_OUT and self.experiment is None):
            sides = [False] * len(sides)
        return Split(*(everything.take([at for at, one in enumerate(sides) if one == side]) for side in (False, True)))

    def _open(self, id: str | None, handle: Experiment | None = None) -> Experiment | None:
        """A handle that the user may hold is kept, and brought up to date."""
        if id is None or self._experiments.find(id) is None:
            return None
        if handle is None or handle.id != id:
            return Experiment(self._experiments.load(id), self._experiments.database.path, self._data)
        handle._reload()
        return handle

    def _runner(self, cases: Cases, prompts: dict[str, Prompt], press: Press, **settings: Any) -> TrialRunner:
        budget = press.dollars and max(press.dollars, 0.0)
        plan = Plan(cases, prompts, self.scorers, replace(self._settings, budget=budget, **settings))
        runner = TrialRunner(plan, press, self._experiments.database.path)
        self._versions |= {(one.name, one.info.version) for one in runner.plan.scorers}
        self._with_old_answers.discard(runner.before.id)
        return runner

    def _count_looks(self) -> int:
        check = self.final_check
        return 0 if check is None else looks(self._experiments.database, check._results, self._first)
