"""A candidate: a prompt to try, kept as its instructions and its examples so that either can change alone."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from evalbench._util.values import as_text
from evalbench.core.cases import Case, Cases
from evalbench.core.identity import folded, folded_inputs, input_keys
from evalbench.tasks.prompt import Prompt
from evalbench.tasks.templates import Template
from evalbench.tuning.performance import Performance, values_for
from evalbench.tuning.prompts.edits import added_to_system, escaped, messages_of, paragraphs, system_text, user_text

_LONGEST_TO_REPEAT = 300
_SHORTEST_QUOTE = 10


class Example(NamedTuple):
    """`key` is the case's input key, and `values` fill the prompt's variables."""

    key: str
    values: dict[str, Any]
    answer: str


@dataclass(frozen=True, eq=False)
class PromptCandidate:
    """A `Candidate` that is the prompt `base` with these `examples`.

    Examples are earlier turns of the conversation, which models follow best, if `allows_turns` and if each turn can
    hold the whole case without repeating a long instruction. Otherwise they are listed in the system message.
    """

    base: Prompt
    name: str = "original"
    reason: str = ""
    examples: tuple[Example, ...] = ()
    allows_turns: bool = False

    @cached_property
    def task(self) -> Prompt:
        base = self.base
        text = user_text(self.base) or ""
        if not self.examples:
            return base
        template = Template(text)
        if not (self.allows_turns and len(text) <= _LONGEST_TO_REPEAT and template.variables == set(base.variables)):
            listed = paragraphs(_heading(system_text(base)), *map(_as_lines, self.examples))
            return added_to_system(base, escaped(listed))
        turns = [
            {"role": role, "content": escaped(content)}
            for example in self.examples
            for role, content in (("user", template.render(example.values)), ("assistant", example.answer))
        ]
        *earlier, last = messages_of(base)
        return base.replace(template=[*earlier, *turns, last])

    @property
    def reads(self) -> Collection[str]:
        return self.base.variables

    @property
    def picks_cases(self) -> bool:
        return self.name == "examples"

    def is_same_as(self, prompt: Prompt) -> bool:
        return (self.task.source, self.task.parameters) == (prompt.source, prompt.parameters)

    def shows(self, cases: Cases) -> set[int]:
        shown = {example.key for example in self.examples}
        examples = {at for at, key in enumerate(input_keys(cases, self.reads)) if key in shown}
        return examples | _quoted_in(self.base, cases)


PromptPerformance = Performance[PromptCandidate]


def is_text(performance: PromptPerformance, case: int) -> bool:
    """Whether the prompt ends with one text from the user on this case, and not with media or a conversation."""
    prompt = performance.candidate.base
    values = performance.values(case)
    try:
        text = user_text(prompt)
        return text is not None and prompt.render(**values)[-1]["content"] == Template(text).render(values)
    except Exception:  # A template can raise anything on a case that does not suit it.
        return False


def ends_with_text(performance: PromptPerformance) -> bool:
    answered = [trial.case for trial in performance.trials if trial.spans]
    return bool(answered) and all(is_text(performance, case) for case in answered)


def _quoted_in(prompt: Prompt, cases: Cases) -> set[int]:
    """The positions of the cases that stand in the prompt's own text.

    A very short input could be there by chance, so it counts only as a whole earlier turn.
    """
    source = folded(prompt.source)
    last = Template(user_text(prompt))
    turns = {folded(as_text(one.get("content"))) for one in messages_of(prompt)[:-1] if isinstance(one, dict)}

    def is_quoted(row: Case, inputs: list[str]) -> bool:
        if not all(text in source for text in inputs):
            return False
        if max(map(len, inputs), default=0) >= _SHORTEST_QUOTE:
            return True
        with suppress(Exception):  # A template can raise anything on a case that does not suit it.
            return bool(turns) and folded(last.render(values_for(prompt.variables, row))) in turns
        return False

    pairs = zip(cases.rows, folded_inputs(cases, prompt.variables), strict=True)
    return {at for at, (row, inputs) in enumerate(pairs) if is_quoted(row, [*map(as_text, inputs)])}


def _heading(system: str) -> str:
    """None if the text already ends with a list of examples."""
    parts = system.split("\n\n")
    if "Examples:" not in parts:
        return "Examples:"
    return "" if "\nReply: " in parts[-1] else "More examples:"


def _as_lines(example: Example) -> str:
    inputs = (f"{name}: {as_text(value)}" for name, value in example.values.items())
    return "\n".join([*inputs, f"Reply: {example.answer}"])
