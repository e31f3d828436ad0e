"""From the texts that are typed into the playground to a prompt, and back."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from itertools import cycle
from typing import Any

from evalbench._util.codec import redacted
from evalbench._util.formats import one_line
from evalbench._util.names import count, loosely
from evalbench._util.secrets import shown_settings
from evalbench._util.values import as_text, jsonable, plain, shorten
from evalbench.core.cases import Cases
from evalbench.core.trial import Trial
from evalbench.engine.variants import Variant
from evalbench.errors import UsageError
from evalbench.models.model import Model
from evalbench.models.providers import PROVIDERS
from evalbench.tasks.prompt import Prompt, PromptTemplate
from evalbench.tuning.prompts.edits import messages_of, system_text, user_text

_MOST_CHARACTERS_SHOWN = 20_000
_MOST_BEFORE_THE_CASE = 300
_SET_ELSEWHERE = {
    "model": "the Model box",
    "system": "the System box",
    "template": "the User box",
    **dict.fromkeys(("schema", "tools", "max_steps"), "the Prompt that you pass to eb.playground"),
}


@dataclass(frozen=True)
class Texts:
    """What the editor's boxes hold. It need not be a valid prompt.

    Each of the `examples` is a user's message and the reply to it, which are sent as turns before `user`.
    """

    system: str
    user: str
    model: str
    parameters: str
    examples: list[list[str]] = field(default_factory=list)

    @classmethod
    def of(cls, prompt: Prompt, given: Prompt) -> "Texts":
        """The secrets among the `given` prompt's parameters are hidden."""
        messages = messages_of(prompt)
        if not prompt.system and system_text(prompt):
            del messages[0]
        texts = [one.get("content") if isinstance(one, dict) else None for one in messages]
        if not (len(texts) % 2 and all(isinstance(text, str) for text in texts) and messages == _turns(texts)):
            raise UsageError(
                "The playground edits a system prompt, examples and a user prompt. So a list of messages must be "
                "texts from the user and the assistant in turn, and end with the user's."
            )
        *earlier, user = map(str, texts)
        real, hidden = _real_and_hidden(given)
        shown = _replaced(jsonable(plain(prompt.params)), real, hidden)
        parameters = ", ".join(f"{name}={value!r}" for name, value in shown.items())
        examples = [earlier[at : at + 2] for at in range(0, len(earlier), 2)]
        return cls(system_text(prompt), user, prompt.model.name, parameters, examples)

    @property
    def template(self) -> PromptTemplate:
        """An example that has just been added, and is still blank, is left out."""
        earlier = [text for example in self.examples if "".join(example).strip() for text in example]
        return _turns([*earlier, self.user]) if earlier else self.user

    def change_from(self, old: "Texts") -> str:
        """In a few words, such as `Adds “Be brief.” · Model local`."""
        changes = [_edit(old.user, self.user)]
        if edit := _edit(old.system, self.system):
            changes.append(f"System: {edit}")
        if self.examples != old.examples:
            changes.append("Changes the examples" if old.examples else f"Adds {count(len(self.examples), 'example')}")
        if self.model != old.model:
            changes.append(f"Model {self.model}")
        if self.parameters != old.parameters:
            changes.append(one_line(self.parameters, 60) or "No parameters")
        return " · ".join(filter(None, changes))


class PromptEditor:
    """What has no box comes from the `given` prompt and models: the schema, tools, addresses, keys and prices."""

    def __init__(self, given: Prompt, models: Sequence[str | Model]) -> None:
        self.given = given
        self.models = {model.name: model for model in map(Model.of, (*models, given.model))}

    def prompt(self, texts: Texts) -> Prompt:
        given = self.given
        if not texts.user.strip():
            raise UsageError("The user prompt is empty.")
        for number, (message, reply) in enumerate(texts.examples, 1):
            if bool(message.strip()) != bool(reply.strip()):
                raise UsageError(f"Example {number} needs both a message and a reply.")
        name = texts.model.strip()
        model = self.models.get(name, name)
        if isinstance(model, str) and given.model.base_url and name.partition("/")[0] not in PROVIDERS:
            model = replace(given.model, name=name, price=None)  # Another model on the same server.
        fixed: dict[str, Any] = {"schema": given.schema, "tools": given.tools, "max_steps": given.max_steps}
        real, hidden = _real_and_hidden(given)
        parameters = _replaced(_parameters(texts.parameters), hidden, real)
        return Prompt(texts.template, system=texts.system or None, model=model, **fixed | parameters)

    def wording(self, texts: Texts) -> Prompt:
        """With the given model, which is still on offer however long ago the texts were written."""
        return self.given.replace(template=texts.template, system=texts.system or None)


def preview(prompt: Prompt, cases: Cases, case: int) -> list[tuple[str, str]]:
    """A case's messages under their roles, and its expected answer. Examples and long openings would hide the case."""
    if cases.inputs and not prompt.variables:
        raise UsageError(f"Every case would get the same prompt. Add a variable: {{{{ {loosely(cases.inputs[0])} }}}}")
    row = cases.rows[case]
    values = Variant("prompt", prompt, cases).bound.for_trial(row, Trial(0, "", 0)).keywords
    parts = [(message["role"], as_text(message.get("content"))) for message in prompt.render(**values)]
    role, text = parts[-1]
    opening = len(re.split(r"\{[{%#]", user_text(prompt) or "")[0])
    if opening > _MOST_BEFORE_THE_CASE:
        parts[-1] = role, "…" + text[opening - _MOST_BEFORE_THE_CASE // 2 :]
    if examples := len(messages_of(prompt)) // 2:
        first = int(bool(prompt.system))
        parts[first : first + 2 * examples] = [(f"{count(examples, 'example')}, as in the editor", "")]
    if cases.expected is not None:
        parts.append(("expected, which the model does not see", as_text(row[cases.expected])))
    return [(role, shorten(text, _MOST_CHARACTERS_SHOWN)) for role, text in parts]


def _edit(old: str, new: str) -> str:
    before, after = (text.split() for text in (old, new))
    edits = [one for one in SequenceMatcher(None, before, after).get_opcodes() if one[0] != "equal"]
    if not edits:
        return "" if old == new else "Changes the spacing"
    removed = one_line(" … ".join(" ".join(before[start:end]) for _, start, end, _, _ in edits if end > start), 60)
    added = one_line(" … ".join(" ".join(after[start:end]) for _, _, _, start, end in edits if end > start), 60)
    if removed and added:
        return f"“{removed}” → “{added}”"
    return f"Adds “{added}”" if added else f"Removes “{removed}”"


def _turns(texts: Sequence[Any]) -> list[dict[str, Any]]:
    return [{"role": role, "content": text} for role, text in zip(cycle(("user", "assistant")), texts)]


def _real_and_hidden(prompt: Prompt) -> tuple[dict[str, Any], dict[str, Any]]:
    real = jsonable(plain(prompt.params))
    return real, redacted(shown_settings(real))


def _replaced(value: Any, old: Any, new: Any) -> Any:
    """`value`, with the entry of `new` wherever it has that of `old`."""
    if all(isinstance(one, dict) for one in (value, old, new)):
        return {
            name: _replaced(item, old[name], new[name]) if name in old and name in new else item
            for name, item in value.items()
        }
    return new if value == old and old != new else value


def _parameters(text: str) -> dict[str, Any]:
    try:
        call: Any = ast.parse(f"f({text})", mode="eval").body
        parameters = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
        is_valid = not call.args and None not in parameters and len(parameters) == len(call.keywords)
    except (AttributeError, SyntaxError, TypeError, ValueError):
        is_valid = False
    if not is_valid:
        raise UsageError("Write each parameter once, as in Python: temperature=0, max_tokens=100")
    for name in parameters.keys() & _SET_ELSEWHERE:
        raise UsageError(f"{name} does not go in Parameters. Set it in {_SET_ELSEWHERE[name]}.")
    return parameters
