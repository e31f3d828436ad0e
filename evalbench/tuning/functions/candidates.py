"""A candidate: a function, with a value for each of the arguments that are tuned."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from evalbench._util.secrets import redact_code
from evalbench.core.cases import Cases
from evalbench.core.identity import input_keys
from evalbench.tasks.prompt import Prompt
from evalbench.tasks.tuned import Tuned
from evalbench.tuning.candidates import Terms
from evalbench.tuning.code import values_code
from evalbench.tuning.functions.traced import TracedPrompt
from evalbench.tuning.prompts.candidates import PromptCandidate
from evalbench.tuning.showing import quoted_in

Part = str | PromptCandidate


@dataclass(frozen=True, eq=False)
class FunctionCandidate:
    """`changes` names the part that each change since the original was made to, the latest last."""

    function: Callable[..., Any]
    parts: Mapping[str, Part]
    reads: Collection[str] = ()
    name: str = "original"
    reason: str = ""
    changes: tuple[str, ...] = ()

    terms = Terms("version", ".task")

    def with_part(self, part: str, value: Part, kind: str, reason: str) -> "FunctionCandidate":
        parts = {**self.parts, part: value}
        return replace(self, parts=parts, name=f"{part}: {kind}", reason=reason, changes=(*self.changes, part))

    @property
    def changed(self) -> str | None:
        return self.changes[-1] if self.changes else None

    @property
    def values(self) -> dict[str, str | Prompt]:
        return {name: part if isinstance(part, str) else part.task for name, part in self.parts.items()}

    @cached_property
    def task(self) -> Tuned:
        traced = {name: TracedPrompt.of(one, name) for name, one in self.values.items() if isinstance(one, Prompt)}
        return Tuned.of(self.function, self.values | traced, self.texts)

    @cached_property
    def result(self) -> Tuned:
        return Tuned.of(self.function, self.values, self.texts)

    @property
    def texts(self) -> dict[str, str]:
        return {name: redact_code(one if isinstance(one, str) else one.texts[""]) for name, one in self.parts.items()}

    @property
    def picks_cases(self) -> bool:
        part = self.parts.get(self.changed or "")
        return isinstance(part, PromptCandidate) and part.picks_cases

    def shows(self, cases: Cases) -> set[int]:
        prompts = [part for part in self.parts.values() if isinstance(part, PromptCandidate)]
        keys = {example.key for prompt in prompts for example in prompt.examples}
        examples = {case for case, key in enumerate(input_keys(cases, self.reads)) if key in keys}
        return examples | quoted_in("\n".join(self.texts.values()), cases, self.reads)

    def code(self, *, shows_address: bool) -> str:
        return values_code(self.values, shows_address=shows_address)
