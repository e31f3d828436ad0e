"""Asking a model for JSON of a given shape, and checking what comes back."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from evalbench._util.values import plain, shorten
from evalbench.errors import ModelError, UsageError
from evalbench.models.strict_schemas import restored, strict_schema

_MOST_OPENINGS_TRIED = 50


class Schema:
    """A JSON Schema given as a dict or as a pydantic model."""

    def __init__(self, schema: Any) -> None:
        from jsonschema import SchemaError
        from jsonschema.validators import validator_for
        from referencing import Registry

        self._pydantic: Any = schema if hasattr(schema, "model_json_schema") else None
        if self._pydantic is None and not isinstance(schema, Mapping):
            raise UsageError(f"A schema is a JSON Schema as a dict, or a pydantic model, not {schema!r}.")
        self.json: dict[str, Any] = self._pydantic.model_json_schema() if self._pydantic else plain(schema)
        validator = validator_for(self.json)
        try:
            validator.check_schema(self.json)
        except SchemaError as error:
            raise UsageError(f"This is not a valid JSON Schema: {error.message}") from None
        # With an empty registry, a $ref to a URL is an error and not a download.
        self._validator = validator(self.json, registry=Registry())
        self._strict = strict_schema(self.json)

    def problem(self, value: Any) -> str | None:
        """The most telling way in which `value` does not fit, if any."""
        from jsonschema.exceptions import best_match

        if (error := best_match(self._validator.iter_errors(value))) is not None:
            return f"{error.json_path}: {shorten(error.message, 200)}"
        from pydantic import ValidationError

        try:
            self._built(value)  # A model's validators ask for more than its schema says.
        except ValidationError as invalid:
            first = invalid.errors()[0]
            return f"{'.'.join(['$', *map(str, first['loc'])])}: {shorten(first['msg'], 200)}"
        return None

    def parse(self, text: str) -> Any:
        problem = "it holds no JSON"
        for position, reply in enumerate(json_values(text)):
            value = restored(reply, self._validator) if self._strict else reply
            if (found := self.problem(value)) is None:
                return self._built(value)
            if position == 0:
                problem = found
        raise ModelError(f"The reply does not fit the schema ({problem}): {shorten(text, 500)!r}")

    def _built(self, value: Any) -> Any:
        return self._pydantic.model_validate_json(json.dumps(value)) if self._pydantic else value

    def response_format(self, *, as_given: bool = False) -> dict[str, Any]:
        """In OpenAI's strict form, if there is one. Other providers need only an object at the top."""
        is_kept = self._strict is None or (as_given and self.json.get("type") == "object")
        shape = {"name": "reply", "strict": self._strict is not None, "schema": self.json if is_kept else self._strict}
        return {"type": "json_schema", "json_schema": shape}

    def instruction(self) -> str:
        return f"Reply with JSON only, matching this JSON Schema:\n{json.dumps(self.json, ensure_ascii=False)}"


def closed_object(properties: dict[str, Any]) -> dict[str, Any]:
    """The schema of an object that has all of these properties and no other."""
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def json_values(text: str) -> Iterator[Any]:
    """The JSON in a reply: all of it, or else each object or array that stands in a code fence or in prose."""
    return (value for value, _, _ in json_places(text))


def json_places(text: str) -> Iterator[tuple[Any, int, int]]:
    """Each of `json_values`, with its start and its end."""
    with suppress(ValueError, RecursionError):
        yield json.loads(text), 0, len(text)
        return
    decoder = json.JSONDecoder()
    opening = re.compile(r"[{\[]")
    position = 0
    for _ in range(_MOST_OPENINGS_TRIED):
        if (found := opening.search(text, position)) is None:
            return
        try:
            value, position = decoder.raw_decode(text, found.start())
        except json.JSONDecodeError as error:
            position = max(error.pos, found.end())  # A complete part of a broken whole is no answer.
        except RecursionError:
            return
        else:
            yield value, found.start(), position
