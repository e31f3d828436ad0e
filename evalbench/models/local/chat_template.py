"""Turning messages into the text that a model was trained to continue."""

import json
import time
from functools import cache
from typing import Any, NoReturn

from jinja2 import Template
from jinja2.sandbox import ImmutableSandboxedEnvironment

from evalbench.models.protocols.base import Body


@cache
def compile_template(source: str) -> Template:
    """With what transformers gives a chat template. It comes with the model, so it runs in a sandbox."""
    sandbox = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    sandbox.filters["tojson"] = lambda value, **options: json.dumps(value, **{"ensure_ascii": False} | options)
    return sandbox.from_string(source, {"raise_exception": _raise, "strftime_now": time.strftime})


def render_chat(source: str, messages: list[Body], **variables: Any) -> str:
    turns = [message | {"content": _text_of(message.get("content"))} for message in messages]
    return compile_template(source).render(messages=turns, add_generation_prompt=True, **variables)


def _text_of(content: str | list[Body] | None) -> str:
    return "".join(part["text"] for part in content) if isinstance(content, list) else content or ""


def _raise(message: str) -> NoReturn:
    raise ValueError(message)
