"""Changing the texts of a prompt, whichever form it was written in."""

import re
from typing import Any

from evalbench._util.secrets import redact
from evalbench._util.values import plain, printable
from evalbench.tasks.prompt import Prompt

_OPENS_A_TAG = re.compile(r"\{[{%#]+|\{\Z")


def escaped(text: str) -> str:
    """A template that renders as `text`."""
    return _OPENS_A_TAG.sub(lambda found: f'{{{{ "{found[0]}" }}}}', printable(redact(text)))


def paragraphs(*texts: str) -> str:
    return "\n\n".join(text for text in texts if text)


def messages_of(prompt: Prompt) -> list[Any]:
    template = prompt.template
    return [{"role": "user", "content": template}] if isinstance(template, str) else list(plain(template))


def user_text(prompt: Prompt) -> str | None:
    """The template of the last message, if that is text from the user."""
    return _text(messages_of(prompt)[-1], "user")


def with_user_text(prompt: Prompt, text: str) -> Prompt:
    *earlier, last = messages_of(prompt)
    return prompt.replace(template=text if isinstance(prompt.template, str) else [*earlier, last | {"content": text}])


def system_text(prompt: Prompt) -> str:
    return prompt.system or _text(messages_of(prompt)[0], "system", "developer") or ""


def with_system_text(prompt: Prompt, text: str) -> Prompt:
    first, *rest = messages_of(prompt)
    if prompt.system or _text(first, "system", "developer") is None:
        return prompt.replace(system=text)
    return prompt.replace(template=[first | {"content": text}, *rest])


def added_to_system(prompt: Prompt, text: str) -> Prompt:
    return with_system_text(prompt, paragraphs(system_text(prompt), text))


def _text(message: Any, *roles: str) -> str | None:
    content = message.get("content") if isinstance(message, dict) and message["role"] in roles else None
    return content if isinstance(content, str) else None
