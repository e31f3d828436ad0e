"""A candidate: a prompt to try, kept as its instructions and its examples so that either can change alone."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from evalbench._util.values import as_text
from evalbench.core.cases import Cases
from evalbench.tasks.prompt import Prompt
from evalbench.tasks.templates import Template
from evalbench.tuning.holdout import input_keys, quoted_in
from evalbench.tuning.prompts.edits import added_to_system, escaped, messages_of, paragraphs, system_text, user_text

_LONGEST_TO_REPEAT = 300


class Example(NamedTuple):
    """`key` is the case's input key, and `values` fill the prompt's variables."""

    key: str
    values: dict[str, Any]
    answer: str


@dataclass(frozen=True, eq=False)
class Candidate:
    """`name` is the kind of change that made it, and `reason` says what that change was.

    Examples are earlier turns of the conversation, which models follow best, if `allows_turns` and if each turn can
    hold the whole case without repeating a long instruction. Otherwise they are listed in the system message.
    """

    base: Prompt
    name: str = "original"
    reason: str = ""
    examples: tuple[Example, ...] = ()
    allows_turns: bool = False

    @cached_property
    def prompt(self) -> Prompt:
        base, text = self.base, user_text(self.base) or ""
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

    def is_same_as(self, prompt: Prompt) -> bool:
        return (self.prompt.source, self.prompt.parameters) == (prompt.source, prompt.parameters)

    def shows(self, cases: Cases) -> set[int]:
        """The positions of the cases that are in the prompt. Its scores on those would prove nothing."""
        shown = {example.key for example in self.examples}
        examples = {at for at, key in enumerate(input_keys(cases, self.base)) if key in shown}
        return examples | quoted_in(self.base, cases)


def _heading(system: str) -> str:
    """None if the text already ends with a list of examples."""
    parts = system.split("\n\n")
    if "Examples:" not in parts:
        return "Examples:"
    return "" if "\nReply: " in parts[-1] else "More examples:"


def _as_lines(example: Example) -> str:
    inputs = (f"{name}: {as_text(value)}" for name, value in example.values.items())
    return "\n".join([*inputs, f"Reply: {example.answer}"])
