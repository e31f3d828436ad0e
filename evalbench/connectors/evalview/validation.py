"""A YAML file checked against a schema, with errors that give the file and the line."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar, cast, get_args

import yaml
from pydantic import BaseModel, ValidationError

from evalbench._util.names import suggest
from evalbench.data.text import read_text, refuse_lfs_pointer
from evalbench.data.yaml_reader import Loader, yaml_documents
from evalbench.errors import DataError

Parsed = TypeVar("Parsed", bound=BaseModel)


def read_checked(path: Path, schema: type[Parsed]) -> Parsed:
    refuse_lfs_pointer(path)
    return cast(Parsed, _parse(read_text(path, None), path, schema))


@lru_cache(maxsize=1024)
def _parse(text: str, path: Path, schema: type[BaseModel]) -> BaseModel:
    """Cached by the text, so that a suite's config is parsed once for all its tests, and an edit is seen."""
    documents = yaml_documents(text, str(path))
    if len(documents) > 1:
        raise DataError(f"{path} holds several YAML documents. Give each test a file of its own.")
    try:
        return schema.model_validate(documents[0] if documents else {})
    except ValidationError as error:
        # A misspelt key also makes the right one missing, so it is the cause to name.
        problem = min(error.errors(), key=lambda problem: (problem["type"] != "extra_forbidden", -len(problem["loc"])))
        raise located(path, problem["loc"], _explain(schema, problem)) from None


def located(path: Path, keys: Sequence[Any], message: str) -> DataError:
    node = yaml.compose(read_text(path, None), Loader)
    line = 1
    for key in keys:
        for name, value in node.value if isinstance(node, yaml.MappingNode) else ():
            if name.value == key:
                line = name.start_mark.line + 1
                node = value
    return DataError(f"{path}, line {line}: {message}")


def _explain(schema: type[BaseModel], problem: Any) -> str:
    # pydantic also lists which side of a union it was trying.
    keys = [str(key) for key in problem["loc"] if key not in ("str", "list[str]", "ModelSettings")]
    if problem["type"] == "extra_forbidden":
        return f"there is no key {keys[-1]!r}. {suggest(keys[-1], _section_at(schema, keys[:-1]).model_fields)}"
    if problem["type"] == "missing":
        return f"{'.'.join(keys)} is missing."
    message = (
        "should hold keys and values" if problem["type"] == "model_type" else problem["msg"].removeprefix("Input ")
    )
    return f"{'.'.join(keys) or 'the file'} {message}."


def _section_at(schema: type[BaseModel], keys: Sequence[str]) -> type[BaseModel]:
    for key in keys:
        if key in schema.model_fields:
            schema = _section_in(schema.model_fields[key].annotation) or schema
    return schema


def _section_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_section_in, get_args(annotation))), None)
