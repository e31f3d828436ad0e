"""Numbers as people read them."""

import math
import re

from evalbench._util.values import printable, shorten

MISSING = "–"


def number(value: float, *, is_rate: bool = False) -> str:
    if math.isnan(value):
        return MISSING
    if math.isinf(value):
        text = "∞" if value > 0 else "-∞"
    elif is_rate:
        text = f"{value * 100:.1f}%"
    elif abs(value) >= 100:
        text = f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.1f}"
    elif 0 < abs(value) < 0.001:
        text = f"{value:.2g}"
    else:
        text = f"{value:.3f}" if abs(value) <= 1 else f"{value:.2f}"
    return text.replace("-", "−", 1) if value < 0 else text


def number_range(one: float, other: float, *, is_rate: bool = False) -> str:
    """The lower first, or just one if both read the same."""
    return " to ".join(dict.fromkeys(number(end, is_rate=is_rate) for end in sorted([one, other])))


def signed(change: float, *, is_rate: bool = False) -> str:
    """A change in a rate is in percentage points."""
    text = number(change, is_rate=is_rate).replace("%", " pts")
    return f"+{text}" if change > 0 else text


def p_value(p: float) -> str:
    if p < 0.001:
        return "p < 0.001"
    return f"p = {p:.3f}" if p < 0.1 else f"p = {p:.2f}"


def dollars(amount: float | None) -> str:
    if amount is None or math.isnan(amount):
        return "unknown"
    if amount == 0:
        return "$0"
    decimals = max(2, 1 - math.floor(math.log10(float(f"{amount:.2g}"))))
    return f"${amount:,.{decimals}f}"


def duration(seconds: float | None) -> str:
    if seconds is None or math.isnan(seconds):
        return MISSING
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms" if seconds >= 0.001 else "<1 ms"
    if seconds < 59.5:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes} min {seconds} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def one_line(text: str, limit: int = 200) -> str:
    """Users' text for a terminal: no line breaks, and no control codes that could redraw the screen."""
    return shorten(printable(re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", shorten(text, limit * 4)).strip()), limit)


def aligned(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def percent(share: float) -> str:
    """Never rounded to 0% or 100%, which would claim that there is no exception."""
    return "<1%" if 0 < share <= 0.005 else ">99%" if 0.995 <= share < 1 else f"{share:.0%}"
