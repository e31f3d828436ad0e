import enum
import json
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalbench._util.codec import decode, encode
from evalbench._util.values import Unsaved, as_text, plain

keys = st.none() | st.booleans() | st.integers() | st.text() | st.just("$type") | st.binary() | st.dates()
scalars = keys | st.floats(allow_nan=False) | st.datetimes() | st.times() | st.timedeltas() | st.uuids()
values = st.recursive(
    scalars | st.decimals(allow_nan=False) | st.sets(keys, max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.tuples(inner, inner) | st.dictionaries(keys, inner, max_size=3),
)


@given(values)
def test_plain_values_come_back_equal_through_strict_json(value):
    text = encode(plain(value))
    json.loads(text, parse_constant=pytest.fail)
    assert decode(text) == value
    assert type(decode(text)) is type(value)


def test_library_types_become_built_in_ones():
    colour = enum.StrEnum("Colour", ["red"])
    value = plain([np.int64(1), np.float32(0.5), np.array([[1, 2]]), np.bool_(True), pd.NA, colour.red, np.str_("a")])
    assert value == [1, 0.5, [[1, 2]], True, None, "red", "a"]
    assert [type(item) for item in value] == [int, float, list, bool, type(None), str, str]


def test_models_and_dataclasses_keep_their_fields_as_keys_and_attributes():
    class City(pydantic.BaseModel):
        name: str

    @dataclass
    class Answer:
        city: City
        key: str = field(default="hidden", repr=False)

    answer = decode(encode(plain(Answer(City(name="Oslo")))))
    assert answer.city.name == "Oslo"
    assert answer == {"city": {"name": "Oslo"}}


def test_other_objects_are_saved_as_a_repr_without_an_address():
    assert decode(encode(plain(object()))) == Unsaved("<object object>")


def test_a_value_that_contains_itself_is_refused():
    loop = []
    loop.append(loop)
    with pytest.raises(ValueError, match="contains itself"):
        plain(loop)


@pytest.mark.parametrize(
    ("value", "text"), [(None, ""), (42.0, "42"), (True, "true"), ({"é": [1, None]}, '{"é": [1, null]}'), (0.5, "0.5")]
)
def test_values_read_as_json_and_not_as_python(value, text):
    assert as_text(value) == text
