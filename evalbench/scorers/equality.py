"""When two values are the same, although one has a type that JSON lacks."""

import datetime as dt
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from functools import cache
from typing import Any
from uuid import UUID

from evalbench._util.values import jsonable, tidy

_WRITTEN_AS_TEXT = (Decimal, Fraction, dt.date, dt.time, dt.timedelta, UUID)


def _new_adapter(kind: Any) -> Any:
    from pydantic import TypeAdapter  # Slow to load, and seldom needed.

    return TypeAdapter(kind)


_adapter: Callable[[Any], Any] = cache(_new_adapter)


def equal(left: Any, right: Any, ignore_case: bool = False) -> bool:
    """1 equals 1.0 and `Decimal("1.00")`, but not true or "1". A date or a `Decimal` equals text that spells it."""
    match left, right:
        case dict(), dict():
            return left.keys() == right.keys() and all(equal(left[key], right[key], ignore_case) for key in left)
        case list(), list():
            return len(left) == len(right) and all(equal(*pair, ignore_case) for pair in zip(left, right, strict=True))
        case (bool(), _) | (_, bool()):
            return left is right
        case str(), str():
            return tidy(left, ignore_case) == tidy(right, ignore_case)
        case (str() as text, typed) | (typed, str() as text) if isinstance(typed, _WRITTEN_AS_TEXT):
            try:
                return equal(typed, _adapter(type(typed)).validate_python(text.strip()))
            except (ValueError, ArithmeticError):
                return False
    return bool(_exactly(left) == _exactly(right))


def _exactly(value: Any) -> Any:
    if isinstance(value, float):
        return Decimal(str(value))  # The 0.1 that was written, not the nearest binary fraction.
    return dt.datetime.combine(value, dt.time()) if type(value) is dt.date else value


def json_data(value: Any) -> Any:
    """`value` as JSON would hold it: a `Decimal` is a number, and a date is ISO text."""
    return jsonable(value, _json_value)


def _json_value(value: Any) -> Any:
    match value:
        case Decimal() if value.is_finite():
            return int(value) if value == value.to_integral_value() and value.adjusted() < 100 else float(value)
        case dt.datetime() if value.timetz() == dt.time():
            return value.date().isoformat()  # pandas gives every date a time.
        case dt.datetime():
            return value.isoformat()
    return str(value)
