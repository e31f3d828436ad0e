"""YAML with JSON's types, so that `NO`, `007`, `1.10` and `12:30` stay as they were typed."""

import re
from typing import Any, ClassVar

import yaml

from evalbench.errors import DataError

_MOST_VALUES_PER_CHARACTER = 1000


class Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"the key {key.value!r} appears twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


# A number is one only if it prints back the same, apart from its exponent.
for tag, pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"0|-?[1-9][0-9]*",
    "float": r"-?(0|[1-9][0-9]*)\.(0|[0-9]*[1-9])([eE][-+]?[0-9]+)?|-?[1-9][eE][-+][0-9]+",
    "merge": r"<<",
}.items():
    Loader.add_implicit_resolver(f"tag:yaml.org,2002:{tag}", re.compile(f"^(?:{pattern})$"), None)


def yaml_documents(text: str, source: str) -> list[Any]:
    if found := re.search(r"^[ -]*[\w ]+:\u00a0", text, re.MULTILINE):
        line = text.count("\n", 0, found.start()) + 1
        raise DataError(f"{source} has a no-break space after the colon on line {line}. Type an ordinary one.")
    try:
        documents = [document for document in yaml.load_all(text, Loader) if document is not None]
        size = _size(documents, {})
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = (
            " Indent with spaces, not tabs."
            if error.problem_mark and text.startswith("\t", error.problem_mark.index)
            else ""
        )
        raise DataError(f"{source} is not valid YAML at line {line}: {error.problem}.{hint}") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise DataError(f"{source} is not valid YAML: {error}") from None
    if size > _MOST_VALUES_PER_CHARACTER * (len(text) + 1):
        raise DataError(f"The aliases in {source} expand to {size:,} values, which is too many.")
    return documents


def _size(value: Any, known: dict[int, int]) -> int:
    if not isinstance(value, dict | list):
        return 1
    if id(value) not in known:
        known[id(value)] = 1 + sum(
            _size(item, known) for item in (value.values() if isinstance(value, dict) else value)
        )
    return known[id(value)]
