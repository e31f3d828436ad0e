"""Plain values to strict JSON and back, with their types intact.

What JSON lacks is written as `{"$type": name, "value": ...}`. The store and Parquet files both depend on
this spelling, so a tag is never changed or removed.
"""

import base64
import datetime as dt
import json
import math
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple
from uuid import UUID

from evalbench._util import fast_json
from evalbench._util.media import Media
from evalbench._util.secrets import redact, redact_code
from evalbench._util.values import Record, Unsaved

_TAG = "$type"
_TEXT = frozenset({str})
_NATIVE = _TEXT | {type(None), bool, int}


class Reference(str):
    """The hash of a value that is kept elsewhere."""


def encode(value: Any) -> str:
    return _to_json(pack(value))


def encode_redacted(value: Any) -> str:
    """The text to save or export, which holds no known key. `encode` is for hashes."""
    data = pack(value)
    text = _to_json(data)
    if redact(text) is text and f'"{_TAG}":"bytes"' not in text:
        return text
    return _to_json(_redacted(data))


def redacted(value: Any) -> Any:
    """`value` as it would be read back."""
    return redact(value) if type(value) is str else decode(encode_redacted(value))


def decode(text: str, look_up: Callable[[str], Any] | None = None) -> Any:
    """`look_up` gives the value behind each `Reference`, and the bytes of media that came without them."""

    def unpack(data: dict[str, Any]) -> Any:
        if _TAG not in data:
            return data
        value = _UNPACKERS[data[_TAG]](data["value"])
        if look_up is not None and type(value) is Media and not (value.url or value.data):
            return value.reading(partial(look_up, value.digest))
        return look_up(value) if look_up is not None and type(value) is Reference else value

    return json.loads(text, object_hook=unpack) if _TAG in text else fast_json.loads(text)


def is_lossless(encoded: str) -> bool:
    """Whether it decodes to the value itself, and not to the `repr` of some object in it."""
    return f'"{_TAG}":"unsaved"' not in encoded


def pack(value: Any) -> Any:
    """`value` as JSON data, tagged where needed."""
    kind = type(value)
    if kind in _NATIVE or (kind is float and math.isfinite(value)):
        return value
    if kind is list:
        return _pack_each(value)
    if kind is dict and _TAG not in value and _TEXT.issuperset(map(type, value)):
        return {key: item if type(item) in _NATIVE else pack(item) for key, item in value.items()}
    if kind not in _TAGGED:
        return pack(Unsaved(redact_code(Unsaved.describe(value))))
    return {_TAG: _TAGGED[kind].name, "value": _TAGGED[kind].pack(value)}


def _redacted(data: Any) -> Any:
    """Text by text, so that no escape of JSON's is ever taken for a part of a key."""
    if isinstance(data, str):
        return redact(data)
    if isinstance(data, list):
        return [_redacted(item) for item in data]
    if not isinstance(data, dict):
        return data
    if data.get(_TAG) == "bytes":
        return pack(redact(base64.b64decode(data["value"]).decode("latin-1")).encode("latin-1"))
    return {redact(name): _redacted(item) for name, item in data.items()}


def _pack_each(items: Any) -> list[Any]:
    return [pack(item) for item in items]


def _pack_sorted(items: Any) -> list[Any]:
    return sorted(_pack_each(items), key=repr)


def _pack_pairs(mapping: Any) -> list[Any]:
    return [_pack_each(pair) for pair in mapping.items()]


class _Tag(NamedTuple):
    name: str
    pack: Callable[[Any], Any]
    unpack: Callable[[Any], Any]


_TAGGED: dict[type, _Tag] = {
    dict: _Tag("dict", _pack_pairs, dict),
    Record: _Tag("record", _pack_pairs, Record),
    tuple: _Tag("tuple", _pack_each, tuple),
    set: _Tag("set", _pack_sorted, set),
    frozenset: _Tag("frozenset", _pack_sorted, frozenset),
    bytes: _Tag("bytes", lambda value: base64.b64encode(value).decode(), base64.b64decode),
    float: _Tag("float", str, float),
    complex: _Tag("complex", str, complex),
    Decimal: _Tag("decimal", str, Decimal),
    Fraction: _Tag("fraction", str, Fraction),
    UUID: _Tag("uuid", str, UUID),
    Reference: _Tag("ref", str, Reference),
    Media: _Tag("media", lambda media: pack(list(media.__reduce__()[1])), lambda parts: Media.restore(*parts)),
    Unsaved: _Tag("unsaved", str, Unsaved),
    dt.datetime: _Tag("datetime", str, dt.datetime.fromisoformat),
    dt.date: _Tag("date", str, dt.date.fromisoformat),
    dt.time: _Tag("time", str, dt.time.fromisoformat),
    dt.timedelta: _Tag(
        "timedelta",
        lambda span: [span.days, span.seconds, span.microseconds],
        lambda parts: dt.timedelta(*parts),
    ),
}
_UNPACKERS = {tag.name: tag.unpack for tag in _TAGGED.values()}
_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
