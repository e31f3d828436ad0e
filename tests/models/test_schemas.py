import json
from enum import Enum
from typing import Literal

import jsonschema
import pytest
from pydantic import BaseModel, Field, field_validator

import evalbench as eb
from evalbench.errors import ModelError


class Size(Enum):
    SMALL = "small"


class Cat(BaseModel):
    kind: Literal["cat"]
    name: str | None
    lives: int = 9


class Dog(BaseModel):
    kind: Literal["dog"]
    name: str = "Rex"


class Home(BaseModel):
    size: Size = Field(description="How big it is.")
    pets: list[Dog | Cat]
    first: Dog | Cat = Field(discriminator="kind")
    tags: set[str] = set()
    note: str | None = "none yet"


class Tree(BaseModel):
    label: str
    child: "Tree" = Field(None, description="The next one down.")

    @field_validator("label")
    @classmethod
    def is_lower(cls, label):
        assert label.islower(), "must be in lower case"
        return label


def record(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def assert_strict(node):
    """OpenAI's rules for strict mode."""
    assert not node.keys() & {"allOf", "oneOf", "not", "default", "uniqueItems", "discriminator"}
    assert list(node) == ["$ref"] or ("$ref" not in node and node.keys() & {"type", "anyOf", "enum"})
    if "object" in node.get("type", ()):
        assert (node["additionalProperties"], set(node["required"])) == (False, set(node["properties"]))
    for child in (*node.get("properties", {}).values(), *node.get("$defs", {}).values(), *node.get("anyOf", ())):
        assert_strict(child)
    if "items" in node:
        assert_strict(node["items"])


TEXT, WHOLE = {"type": "string"}, {"type": "integer"}
CAT = {"kind": "cat", "name": None, "lives": None}


@pytest.mark.parametrize(
    ("schema", "reply", "value"),
    [
        (
            Home,
            {"size": "small", "pets": [CAT], "first": {"kind": "dog", "name": None}, "tags": None, "note": None},
            Home(size="small", pets=[Cat(kind="cat", name=None)], first=Dog(kind="dog"), note=None),
        ),
        (Tree, {"label": "a", "child": {"label": "b", "child": None}}, Tree(label="a", child=Tree(label="b"))),
        (record("a", a=TEXT, b=WHOLE), {"a": "x", "b": None}, {"a": "x"}),
        ({"allOf": [record("a", a=TEXT), record(a={"minLength": 1}, b=WHOLE)]}, {"a": "x", "b": 1}, {"a": "x", "b": 1}),
        (record("b", a=TEXT, b={"$ref": "#/properties/a"}), {"a": None, "b": "x"}, {"b": "x"}),
        (record("default", "not", **{"default": TEXT, "not": TEXT}), both := {"default": "x", "not": "y"}, both),
        ({"type": "array", "items": record(a=TEXT)}, {"value": [{"a": None}]}, [{}]),
        ({"enum": ["yes", "no"]}, {"value": "no"}, "no"),
    ],
)
def test_a_schema_is_converted_for_strict_mode_and_the_reply_converted_back(server, schema, reply, value):
    server.respond = lambda request: json.dumps(reply)
    assert eb.chat("?", model=server.model(), schema=schema) == value
    shape = server.seen[0].body["response_format"]["json_schema"]
    assert (shape["strict"], shape["schema"]["type"]) == (True, "object")
    assert_strict(shape["schema"])
    jsonschema.validate(reply, shape["schema"])


def test_descriptions_and_dropped_rules_still_reach_the_model(server):
    with pytest.raises(ModelError):
        eb.chat("?", model=server.model(), schema=Home)
    properties = server.seen[0].body["response_format"]["json_schema"]["schema"]["properties"]
    assert properties["size"]["description"] == "How big it is."
    assert "uniqueItems" in properties["tags"]["anyOf"][0]["description"]


@pytest.mark.parametrize("part", [{"type": "object", "additionalProperties": WHOLE}, {"type": "object"}, {}, True])
def test_what_strict_mode_cannot_express_is_sent_as_it_is(server, part):
    server.respond = lambda request: '{"counts": {"any": 1}}'
    schema = record("counts", counts=part)
    assert eb.chat("?", model=server.model(), schema=schema) == {"counts": {"any": 1}}
    assert server.seen[0].body["response_format"]["json_schema"] == {"name": "reply", "strict": False, "schema": schema}


@pytest.mark.parametrize(
    ("schema", "reply", "problem"),
    [
        (record("a", a={"type": "array", "items": WHOLE, "uniqueItems": True}), {"a": [1, 1]}, "non-unique"),
        (record("a", a={"oneOf": [WHOLE, {"type": "number"}]}), {"a": 1}, "valid under each"),
        (record("a", a=TEXT), {"a": None}, "None is not of type"),
        ({"type": "object", "additionalProperties": WHOLE}, {"a": None}, "None is not of type"),
        (Tree, {"label": "A"}, r"\$.label: .*must be in lower case"),
    ],
)
def test_the_reply_is_held_to_the_users_own_schema(server, schema, reply, problem):
    server.respond = lambda request: json.dumps(reply)
    with pytest.raises(ModelError, match=problem):
        eb.chat("?", model=server.model(), schema=schema)
    assert not eb.scorers.json_schema(schema)(reply).value
