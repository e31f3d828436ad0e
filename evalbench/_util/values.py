"""Plain Python values: what tasks and scorers receive, and what can be saved without pickle."""

import copy
import dataclasses
import datetime as dt
import json
import re
import unicodedata
from collections import deque
from collections.abc import Callable, Mapping
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from pathlib import PurePath
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd

from evalbench._util.media import Media, is_pil_image
from evalbench._util.secrets import redact, redact_code
from evalbench.errors import UsageError

MAX_DEPTH = 100
_LOOK_ALIKE = str.maketrans("\u00a0\u202f\u2010\u2011", "  --")
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class Record(dict[str, Any]):
    """The fields of a dataclass, named tuple or pydantic model, read as `record.city` or `record["city"]`."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"no field {name!r}; the fields are {list(self)}") from None


class Unsaved(str):
    """The `repr` of an object that has no plain form. It stands in for the object once that is saved."""

    @classmethod
    def describe(cls, value: object) -> "Unsaved":
        return cls(re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value)))


_IMMUTABLE = frozenset(
    {type(None), bool, int, float, complex, str, bytes, Unsaved, Decimal, Fraction, UUID, Media}
    | {dt.datetime, dt.date, dt.time, dt.timedelta}
)


def snapshot(value: Any, longest_repr: int | None = None) -> Any:
    """`value` as it is now, for the record only. It never raises, and copies no index or client."""

    def describe(opaque: Any) -> Unsaved:
        text = redact_code(Unsaved.describe(opaque))
        return Unsaved(shorten(text, longest_repr or len(text)))

    try:
        return plain(value, opaque=describe)
    except Exception as error:
        return Unsaved(f"<{type(value).__name__}: {error}>")


def _copied(value: Any) -> Any:
    try:
        return copy.deepcopy(value)
    except Exception:  # Locks, sockets and clients cannot be copied.
        return value


def plain(value: Any, depth: int = 0, opaque: Callable[[Any], Any] = _copied) -> Any:
    """A copy of `value` made of built-in types. An object with no plain form goes through `opaque`."""
    if type(value) in _IMMUTABLE:
        return value
    if depth > MAX_DEPTH:
        raise ValueError(f"the value contains itself, or is nested more than {MAX_DEPTH} levels deep")
    depth += 1
    if isinstance(value, Mapping):
        items = {_plain_key(key, depth): plain(item, depth, opaque) for key, item in value.items()}
        return Record(items) if isinstance(value, Record) else items
    if isinstance(value, list | deque | range):
        return [plain(item, depth, opaque) for item in value]
    if (fields := fields_of(value)) is not None:
        return Record({name: plain(item, depth, opaque) for name, item in fields.items()})
    if isinstance(value, tuple):
        return tuple(plain(item, depth, opaque) for item in value)
    if isinstance(value, set | frozenset):
        return {_plain_key(item, depth) for item in value}
    simpler = _simplify(value)
    return opaque(value) if simpler is value else plain(simpler, depth, opaque)


def _plain_key(key: Any, depth: int) -> Any:
    if isinstance(key, frozenset):
        return frozenset(_plain_key(item, depth) for item in key)
    if isinstance(key, tuple):
        return tuple(_plain_key(item, depth) for item in key)
    simple = plain(key, depth)
    return simple if type(simple) in _IMMUTABLE else repr(key)


def fields_of(value: Any) -> dict[str, Any] | None:
    kind = type(value)
    if dataclasses.is_dataclass(kind):
        # A field hidden from repr is often a credential.
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(kind) if field.repr}
    if hasattr(kind, "model_fields") and hasattr(kind, "model_dump"):
        computed = {name: getattr(value, name) for name in kind.model_computed_fields}
        return dict(value) | computed
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return dict(value._asdict())
    return None


def _simplify(value: Any) -> Any:
    """One step from a numpy, pandas or subclassed value towards a built-in one."""
    match value:
        case _ if value is pd.NA or value is pd.NaT:
            return None
        case Enum():
            return value.value
        case np.datetime64():
            return pd.Timestamp(value)
        case np.timedelta64():
            return pd.Timedelta(value)
        case pd.Timestamp():
            return value.to_pydatetime(warn=False)
        case pd.Timedelta():
            return value.to_pytimedelta()
        case float() | np.floating():
            return float(value)
        case np.ndarray() | np.generic() | pd.Index() | pd.api.extensions.ExtensionArray():
            return value.tolist()
        case pd.Series():
            return value.tolist() if isinstance(value.index, pd.RangeIndex) else value.to_dict()
        case pd.DataFrame():
            return value.to_dict("records")
        case str():
            return str.__str__(value)
        case int():
            return int(value)
        case _ if is_pil_image(value):
            return Media(value)
        case bytearray():
            return bytes(value)
        case PurePath() | pd.Interval() | pd.Period() | pd.offsets.BaseOffset() | dt.tzinfo():
            return str(value)
    return value


def as_given(value: Any) -> Any:
    """A copy of a plain value for a user's function, in which what was a PIL image is one again."""
    if type(value) is Media:
        return value.to_pil() if value.is_pil else value
    if type(value) in (dict, Record):
        return type(value)({key: as_given(item) for key, item in value.items()})
    return type(value)(map(as_given, value)) if type(value) in (list, tuple) else plain(value)


def as_text(value: Any) -> str:
    """How a value reads in a prompt, a text scorer or a table: JSON for structures, nothing for `None`."""
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))  # pandas turns 42 into 42.0 as soon as its column has a gap.
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, dict | list | tuple | set | frozenset):
        return json.dumps(jsonable(value), ensure_ascii=False)
    return str(value)


def tidy(value: Any, ignore_case: bool = False) -> str:
    """Text without invisible differences: outer spaces, Unicode form, kinds of space, hyphen and line end."""
    text = as_text(value).strip().replace("\r\n", "\n")
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).translate(_LOOK_ALIKE)
        if ignore_case:  # Turkish pairs İ with i, and I with ı.
            text = text.replace("İ", "i").replace("ı", "i")
    return text.casefold() if ignore_case else text


def jsonable(value: Any, other: Callable[[Any], Any] = str) -> Any:
    """`value` as strict JSON data for people and other tools. `other` converts what JSON has no type for."""
    match value:
        case float() if not np.isfinite(value):
            return None
        case None | bool() | int() | float() | str():
            return value
        case dict():
            return {as_text(key): jsonable(item, other) for key, item in value.items()}
        case list() | tuple():
            return [jsonable(item, other) for item in value]
        case set() | frozenset():
            return sorted((jsonable(item, other) for item in value), key=repr)
    return other(value)


def require_text(value: Any, where: str) -> Any:
    """`value`, unless it holds something whose only text is its `repr`. That would be sent and paid for in vain."""
    if isinstance(value, dict | list | tuple | set | frozenset):
        for item in value.values() if isinstance(value, dict) else value:
            require_text(item, where)
    elif isinstance(value, bytes | Unsaved) or not (type(value) in _IMMUTABLE or _has_own_text(type(value))):
        raise UsageError(
            f"{where} holds {shorten(Unsaved.describe(value), 60)}, which has no text to send to a model. "
            "Pass text, numbers, lists or dicts, or eb.Media(...) for an image, a PDF or a sound."
        )
    return value


def _has_own_text(kind: type) -> bool:
    return any("__str__" in vars(ancestor) for ancestor in kind.__mro__[:-1])


def printable(text: str) -> str:
    """`text` with any lone surrogate spelt out, since UTF-8 cannot hold one."""
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


def fit_for_xml(text: str) -> str:
    return _NOT_XML.sub("\ufffd", text)


def shorten(text: str, limit: int) -> str:
    """Keys go first, since a part of one would no longer be recognised."""
    if len(text) > limit:
        text = redact(text)
    return text if len(text) <= limit else text[: limit - 1] + "…"


def unspaced(text: str) -> str:
    return "".join(text.split())
