"""A candidate: a prompt to try, kept as its instructions and its examples so that either can change alone."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from evalbench._util.values import as_text
from evalbench.core.cases import Cases
from evalbench.core.identity import folded, input_keys
from evalbench.core.results import VariantInfo
from evalbench.tasks.prompt import Prompt
from evalbench.tasks.templates import Template
from evalbench.tuning.candidates import PROMPT_TERMS
from evalbench.tuning.code import prompt_code
from evalbench.tuning.performance import values_for
from evalbench.tuning.prompts.edits import added_to_system, escaped, messages_of, paragraphs, system_text, user_text
from evalbench.tuning.showing import quoted_in

_LONGEST_TO_REPEAT = 300
_ROLE = re.compile(r"(?:\A|\n\n)(\[[a-z]+\])\n")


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

    terms = PROMPT_TERMS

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
    def result(self) -> Prompt:
        return self.task

    @property
    def texts(self) -> dict[str, str]:
        described = VariantInfo("", self.task.source, self.task.parameters).description
        return {"": _ROLE.sub(r"\n\1 ", described).strip()}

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
        return examples | quoted_in(self.base.source, cases, self.reads) | _asked_earlier(self.base, cases)

    def code(self, *, shows_address: bool) -> str:
        return prompt_code(self.task, shows_address=shows_address)


def _asked_earlier(prompt: Prompt, cases: Cases) -> set[int]:
    """The positions of the cases that are a whole earlier turn of the prompt, however short."""
    last = Template(user_text(prompt))
    turns = {folded(as_text(one.get("content"))) for one in messages_of(prompt)[:-1] if isinstance(one, dict)}
    asked = set()
    for case in quoted_in(prompt.source, cases, prompt.variables, shortest=0) if turns else ():
        with suppress(Exception):  # A template can raise anything on a case that does not suit it.
            if folded(last.render(values_for(prompt.variables, cases.rows[case]))) in turns:
                asked.add(case)
    return asked


def _heading(system: str) -> str:
    """None if the text already ends with a list of examples."""
    parts = system.split("\n\n")
    if "Examples:" not in parts:
        return "Examples:"
    return "" if "\nReply: " in parts[-1] else "More examples:"


def _as_lines(example: Example) -> str:
    inputs = (f"{name}: {as_text(value)}" for name, value in example.values.items())
    return "\n".join([*inputs, f"Reply: {example.answer}"])
