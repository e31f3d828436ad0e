"""How a prompt did on the training cases."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from evalbench.core.trial import Trial
from evalbench.tasks.templates import Template
from evalbench.tuning.performance import Performance
from evalbench.tuning.prompts.candidates import PromptCandidate
from evalbench.tuning.prompts.edits import user_text


class PromptPerformance:
    """Of a prompt that is the `whole` task. A subclass narrows it to one `part` of a function.

    Attributes:
        failures: The failed cases that it may be the cause of.
        gives_output: Whether its reply is the task's output, and so should be the expected answer.
        context: What else a rewriting model should know, by name.
    """

    part = ""
    gives_output = True
    context: Mapping[str, str] = {}

    def __init__(self, candidate: PromptCandidate, whole: Performance[Any]) -> None:
        self.candidate = candidate
        self.whole = whole
        self.failures = whole.failures

    @property
    def trials(self) -> list[Trial]:
        return self.whole.trials

    def reply(self, case: int, *, best: bool) -> Any:
        """In the case's best or worst repeat."""
        return self.whole.trial(case, best=best).output

    def values(self, case: int) -> dict[str, Any] | None:
        """What filled its variables, if that is known."""
        return self.whole.values(case)

    def expected(self, case: int) -> Any:
        return self.whole.expected(case) if self.gives_output else None

    def is_text(self, case: int) -> bool:
        """Whether it ends with one text from the user on this case, and not with media or a conversation."""
        prompt = self.candidate.base
        values = self.values(case) or {}
        try:
            text = user_text(prompt)
            return text is not None and prompt.render(**values)[-1]["content"] == Template(text).render(values)
        except Exception:  # A template can raise anything on a case that does not suit it.
            return False

    @cached_property
    def ends_with_text(self) -> bool:
        answered = [trial.case for trial in self.trials if trial.spans and self.values(trial.case) is not None]
        return bool(answered) and all(map(self.is_text, answered))
