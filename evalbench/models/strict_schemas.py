"""Converting a JSON Schema for OpenAI's strict mode, and a reply back."""

import json
import re
from collections.abc import Iterable
from functools import reduce
from itertools import groupby
from operator import getitem
from typing import Any

from evalbench._util.values import plain

Node = dict[str, Any]

_WRAPPER = "value"
_DEFINITION = re.compile(r"#(/(\$defs|definitions)/[^/]+)?")
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
_UNSUPPORTED = {
    *("default", "not", "if", "then", "else", "uniqueItems", "contains", "minContains", "maxContains"),
    *("minProperties", "maxProperties", "propertyNames", "dependentRequired", "dependentSchemas", "dependencies"),
}


class _NotStrict(Exception):
    """The schema allows what strict mode cannot express, such as a dict with any keys."""


def strict_schema(schema: Node) -> Node | None:
    """The nearest schema that OpenAI's strict mode takes: an object, in which every object is closed and complete."""
    try:
        strict = _strict(_inlined(schema, schema) if "$ref" in schema else schema, schema)
    except (_NotStrict, RecursionError):
        return None
    if not _needs_wrapper(schema):
        return strict
    if '"$ref": "#"' in json.dumps(strict):
        return None
    shared = {key: strict.pop(key) for key in ("$schema", "$defs", "definitions") if key in strict}
    wrapper = {"type": "object", "properties": {_WRAPPER: strict}, "required": [_WRAPPER]}
    return wrapper | {"additionalProperties": False} | shared


def _needs_wrapper(schema: Node) -> bool:
    root = _inlined(schema, schema)
    return root.get("type", "object" if "properties" in root else None) != "object"


def _strict(node: Any, root: Node, expanding: tuple[str, ...] = ()) -> Node:
    if not isinstance(node, dict):
        raise _NotStrict
    reference = node.get("$ref", "")
    # A reference may have no siblings, so it is inlined. Where that would never end, it loses them.
    if _DEFINITION.fullmatch(reference) and (len(node) == 1 or reference in expanding):
        return {"$ref": reference}
    expanding = (*expanding, reference)
    node = _inlined(node, root)
    if "properties" in node:
        node.setdefault("type", "object")
    if "oneOf" in node:
        node["anyOf"] = node.pop("oneOf")
        node.pop("discriminator", None)
    if node.keys() & {"prefixItems", "patternProperties"} or not node.keys() & {"type", "enum", "const", "anyOf"}:
        raise _NotStrict
    # The model is told these in words, and the reply is held to them afterwards.
    told = [key for key in node if key in _UNSUPPORTED or (key == "format" and node[key] not in _FORMATS)]
    if rules := {key: node.pop(key) for key in told}:
        node["description"] = f"{node.get('description', '')} {json.dumps(rules, default=str)}".strip()
    for key in node.keys() & {"properties", "$defs", "definitions"}:
        node[key] = {name: _strict(child, root, expanding) for name, child in node[key].items()}
    if "anyOf" in node:
        node["anyOf"] = [_strict(child, root, expanding) for child in node["anyOf"]]
    if "array" in node.get("type", ()):
        node["items"] = _strict(node.get("items"), root, expanding)
    return _closed(node) if "object" in node.get("type", ()) else node


def _closed(node: Node) -> Node:
    """Every property must be required, so null stands for one that is left out."""
    properties = node.get("properties", {})
    required = node.get("required", [])
    if node.get("additionalProperties", "properties" not in node) is not False or set(required) - set(properties):
        raise _NotStrict
    for name in (optional := [name for name in properties if name not in required]):
        if {"type": "null"} not in properties[name].get("anyOf", ()):
            properties[name] = {"anyOf": [properties[name], {"type": "null"}]}
    return node | {"additionalProperties": False} | ({"required": [*required, *optional]} if optional else {})


def _inlined(node: Any, root: Node) -> Node:
    """A copy with its `$ref` and `allOf` merged in."""
    if not isinstance(node, dict):
        raise _NotStrict
    merged = {key: value for key, value in node.items() if key not in ("$ref", "allOf")}
    parts = list(node.get("allOf", ()))
    if "$ref" in node:
        start, *path = node["$ref"].split("/")
        try:
            parts.append(reduce(getitem, path, {"#": root}[start]))
        except (KeyError, TypeError):
            raise _NotStrict from None
    for part in (_inlined(part, root) for part in parts):
        for key, value in part.items():
            if key == "properties":
                own = merged.get(key, {})
                merged[key] = own | value | {name: {"allOf": [own[name], value[name]]} for name in own if name in value}
            elif key == "required":
                merged[key] = list(dict.fromkeys([*merged.get(key, ()), *value]))
            elif key not in ("$defs", "definitions"):
                merged.setdefault(key, value)
    return merged


def restored(reply: Any, validator: Any) -> Any:
    """A reply to the strict schema, as a reply to the validator's own."""
    if isinstance(reply, dict) and list(reply) == [_WRAPPER] and _needs_wrapper(validator.schema):
        reply = reply[_WRAPPER]
    if not (nulls := _misplaced_nulls(validator.iter_errors(reply))):
        return reply
    shorter = plain(reply)
    for *parents, name in nulls:
        reduce(getitem, parents, shorter).pop(name, None)
    return shorter if validator.is_valid(shorter) else reply


def _misplaced_nulls(errors: Iterable[Any]) -> list[list[Any]] | None:
    """The paths of the properties that are null and may not be. `None` if anything else is wrong."""
    paths = []
    for error in errors:
        if error.instance is None and error.absolute_path and isinstance(error.absolute_path[-1], str):
            paths.append(list(error.absolute_path))
            continue
        branches = groupby(error.context, key=lambda inner: inner.relative_schema_path[0])
        if not (nulls := next(filter(None, (_misplaced_nulls(branch) for _, branch in branches)), None)):
            return None
        paths += nulls
    return paths
