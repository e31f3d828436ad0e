"""A prompt that records its calls, so that a trace says what each part of a function was given and replied."""

from functools import partial
from typing import Any

from evalbench.tasks.prompt import Prompt
from evalbench.tracing.steps import step


def step_name(part: str) -> str:
    return f"prompt {part}"


class TracedPrompt(Prompt):
    """Each call is a step, whose input is the values of the variables."""

    _part: str

    @classmethod
    def of(cls, prompt: Prompt, part: str) -> "TracedPrompt":
        traced = cls(**prompt._arguments)
        traced._part = part
        return traced

    def replace(self, **changes: Any) -> Prompt:
        return TracedPrompt.of(super().replace(**changes), self._part)

    async def run(self, /, **values: Any) -> Any:
        with self._step(values) as call:
            call.output = await super().run(**values)
        return call.output

    def __call__(self, /, **values: Any) -> Any:
        if self.tools:  # It goes through `run`.
            return super().__call__(**values)
        with self._step(values) as call:
            call.output = super().__call__(**values)
        return call.output

    def _step(self, values: dict[str, Any]) -> step:
        return step(step_name(self._part), {name: values[name] for name in self.variables if name in values})

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(TracedPrompt.of, Prompt(**self._arguments), self._part), ()
