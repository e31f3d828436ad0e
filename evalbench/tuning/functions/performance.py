"""How one prompt did inside a function."""

from collections.abc import Mapping
from typing import Any

from evalbench._util.values import tidy
from evalbench.core.trial import Details, Trial
from evalbench.tuning.functions.candidates import FunctionCandidate
from evalbench.tuning.functions.suspects import PartCall, calls_in
from evalbench.tuning.performance import Performance
from evalbench.tuning.prompts.candidates import PromptCandidate
from evalbench.tuning.prompts.performance import PromptPerformance


class PartPerformance(PromptPerformance):
    """Each trial is narrowed to its last call of the prompt."""

    def __init__(
        self, prompt: PromptCandidate, whole: Performance[FunctionCandidate], part: str, failures: list[int]
    ) -> None:
        super().__init__(prompt, whole)
        self.part = part
        self.failures = failures
        self.context = context_of(whole.candidate, part)
        calls = {(trial.case, trial.repeat): self._last_call(trial) for trial in whole.trials}
        self._calls = {place: call for place, call in calls.items() if call is not None}
        answered = [trial for trial in self.trials if trial.status == "ok"]
        outputs = {(trial.case, trial.repeat): tidy(trial.output, ignore_case=True) for trial in whole.trials}
        self.gives_output = bool(answered) and all(
            tidy(trial.output, ignore_case=True) == outputs[trial.case, trial.repeat] for trial in answered
        )

    @property
    def trials(self) -> list[Trial]:
        calls = ((trial, self._calls.get((trial.case, trial.repeat))) for trial in self.whole.trials)
        return [trial.with_details(Details(call.output, call.replies)) for trial, call in calls if call]

    def reply(self, case: int, *, best: bool) -> Any:
        call = self._call(case, best=best)
        return call and call.output

    def values(self, case: int) -> dict[str, Any] | None:
        call = self._call(case, best=True)
        return call.values if call else None

    def _call(self, case: int, *, best: bool) -> PartCall | None:
        if case not in self.whole.ranked:
            return None
        return self._calls.get((case, self.whole.trial(case, best=best).repeat))

    def _last_call(self, trial: Trial) -> PartCall | None:
        return next((call for call in reversed(calls_in(trial, self.whole.candidate)) if call.part == self.part), None)


def context_of(candidate: FunctionCandidate, part: str) -> Mapping[str, str]:
    """For the model that rewrites this part."""
    about = f"The text to rewrite is the part {part!r} of a program. The cases show what the whole program did."
    others = {name: one if isinstance(one, str) else one.base.source for name, one in candidate.parts.items()}
    return {"about": about} | {f"other_part_{name}": text for name, text in others.items() if name != part}
