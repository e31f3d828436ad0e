"""The parameters of a call to a local model."""

import json
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError

from evalbench._util.names import suggest
from evalbench.errors import SetupError
from evalbench.models.protocols.base import Body

# Small models ramble.
DEFAULTS = {"temperature": 0.0, "max_tokens": 256}
_SAME_IN_LLAMA_CPP = {"temperature", "top_p", "min_p", "presence_penalty", "frequency_penalty"}


class SamplingSettings(BaseModel, allow_inf_nan=False):
    """The values here are those of a parameter that is `None`."""

    temperature: Annotated[float, Field(ge=0)] = 1.0
    max_tokens: Annotated[int, Field(ge=1)] | None = None
    top_p: Annotated[float, Field(ge=0, le=1)] = 1.0
    top_k: int = 0
    min_p: Annotated[float, Field(ge=0, le=1)] = 0.0
    stop: str | list[str] = []
    response_format: dict[str, Any] = {"type": "text"}
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    repetition_penalty: Annotated[float, Field(gt=0)] = 1.0
    enable_thinking: bool = True
    logprobs: bool = False
    top_logprobs: Annotated[int, Field(ge=0, le=20)] | None = None

    @property
    def grammar(self) -> str | None:
        """The reply's schema for llama.cpp's llguidance. Its `response_format` would skip what it cannot enforce."""
        if self.response_format.get("type") == "text":
            return None
        schema = self.response_format.get("json_schema", {}).get("schema", {"type": "object"})
        # Free whitespace lets a small model pad until it runs out of tokens.
        compact = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
        return "%llguidance {}\nstart: %json " + json.dumps(schema | {"x-guidance": compact})

    def for_server(self) -> Body:
        """Every sampler is set, since llama.cpp or the model's file would otherwise narrow the choice unasked."""
        stops = [self.stop] if isinstance(self.stop, str) else self.stop
        options = self.model_dump(include=_SAME_IN_LLAMA_CPP) | {
            "samplers": ["penalties", "temperature", "top_k", "top_p", "min_p"],
            "max_tokens": self.max_tokens or -1,
            "stop": [text for text in stops if text],
            "top_k": max(self.top_k, 0),
            "repeat_penalty": self.repetition_penalty,
            "chat_template_kwargs": {"enable_thinking": self.enable_thinking and self.grammar is None},
        }
        if self.grammar is not None:
            options["grammar"] = self.grammar
        if self.logprobs:
            options |= {"logprobs": True, "top_logprobs": self.top_logprobs or 1}  # With 0 it would give none at all.
        return options


def read_settings(parameters: Body) -> SamplingSettings:
    for name in parameters:
        if name not in SamplingSettings.model_fields:
            known = [*SamplingSettings.model_fields, "schema"]  # A schema has become `response_format` by now.
            raise SetupError(f"Local models take no parameter {name!r}. {suggest(name, known)}")
    given = {name: value for name, value in (DEFAULTS | parameters).items() if value is not None}
    if "top_logprobs" in given and not given.get("logprobs"):
        raise SetupError("top_logprobs needs logprobs=True.")
    try:
        return SamplingSettings.model_validate(given)
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        raise SetupError(f"A local model cannot take {name}={given[name]!r}. {problem['msg']}.") from None
