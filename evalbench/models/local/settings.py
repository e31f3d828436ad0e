"""The parameters of a call to a local model."""

import json
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError

from evalbench._util.names import suggest
from evalbench.errors import SetupError
from evalbench.models.protocols.base import Body

# Small models ramble.
DEFAULTS = {"temperature": 0.0, "max_tokens": 256}


class SamplingSettings(BaseModel, allow_inf_nan=False):
    """The values here are those of a parameter that is `None`."""

    temperature: Annotated[float, Field(ge=0)] = 1.0
    max_tokens: Annotated[int, Field(ge=1)] | None = None
    top_p: Annotated[float, Field(ge=0, le=1)] | None = None
    top_k: int | None = None
    min_p: Annotated[float, Field(ge=0, le=1)] | None = None
    stop: str | list[str] = []
    response_format: dict[str, Any] = {"type": "text"}
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    repetition_penalty: Annotated[float, Field(gt=0)] | None = None
    enable_thinking: bool | None = None

    @property
    def stops(self) -> list[str]:
        return [text for text in ([self.stop] if isinstance(self.stop, str) else self.stop) if text]

    @property
    def grammar(self) -> str | None:
        """The JSON Schema of the reply, as llguidance takes it."""
        if self.response_format.get("type") == "text":
            return None
        schema = self.response_format.get("json_schema", {}).get("schema", {"type": "object"})
        # Free whitespace lets a small model pad until it runs out of tokens.
        compact = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
        return json.dumps(schema | {"x-guidance": compact})


def read_settings(parameters: Body) -> SamplingSettings:
    for name in parameters:
        if name not in SamplingSettings.model_fields:
            known = [*SamplingSettings.model_fields, "schema"]  # A schema has become `response_format` by now.
            raise SetupError(f"Local models take no parameter {name!r}. {suggest(name, known)}")
    given = {name: value for name, value in (DEFAULTS | parameters).items() if value is not None}
    try:
        return SamplingSettings.model_validate(given)
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        raise SetupError(f"A local model cannot take {name}={given[name]!r}. {problem['msg']}.") from None
