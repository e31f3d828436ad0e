"""A number or a date as a spreadsheet's format code, such as `0.0%` or `dd/mm/yyyy`, shows it (ECMA-376, 18.8.31)."""

import datetime as dt
import re
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction

_SECTION = re.compile(r'(?:^|;)((?:"[^"]*+"?|\\.|[^;])*+)')
_TOKEN = re.compile(r'"[^"]*+"?|\[[^\]]*+\]?|[\\_*].|AM/PM|E[+-]0++|y++|m++|d++|h++|s++(?:\.0++)?|.', re.IGNORECASE)
_FRACTION = re.compile(r"# (\?++)/\1")
_CONDITION = re.compile(r"\[([<>=]++)(-?\d++(?:\.\d++)?)\]")
_DIGITS = ("0", "#", "?")
_ROUNDING = Context(prec=400, rounding=ROUND_HALF_UP)


def format_number(value: float, code: str) -> str | None:
    """`None` for a code that leaves the number as it is."""
    if re.search(r"general|^@$", code, re.IGNORECASE):
        return None
    sections = _SECTION.findall(code)
    section = 1 if value < 0 and len(sections) > 1 else 2 if value == 0 and len(sections) > 2 else 0
    if _CONDITION.search(code):
        section = next((at for at, part in enumerate(sections) if _applies(part, value)), 0)
    # A format may show that a number is negative by its colour alone.
    shows_sign = section > 0 and any(mark in sections[section].rpartition("]")[2] for mark in "-−(")
    sign = "-" if value < 0 and not shows_sign else ""
    number = abs(Decimal(f"{value:.15g}"))
    if fraction := _FRACTION.fullmatch(sections[section]):
        whole, part = divmod(Fraction(number).limit_denominator(10 ** len(fraction[1]) - 1), 1)
        return sign * bool(whole or part) + (" ".join(str(one) for one in (whole, part) if one) or "0")
    tokens: list[str] = _TOKEN.findall(sections[section])
    if "?/" in sections[section]:
        return None
    # A comma among the digits groups them, and each one after them divides by a thousand.
    pattern = "".join(token for token in tokens if token in (*_DIGITS, ",", "."))
    number = number.scaleb(2 * tokens.count("%") - 3 * (len(pattern) - len(pattern.rstrip(","))))
    point = tokens.index(".") if "." in tokens else len(tokens)
    before, after = (
        [at for at, token in enumerate(tokens) if token in _DIGITS and (at > point) == side] for side in (False, True)
    )
    shown = ["" if token == "," else _literal(token) for token in tokens]
    for at, token in enumerate(tokens):
        if token[:2].upper() in ("E+", "E-"):
            exponent = Context(len(after) + 1, ROUND_HALF_UP).plus(number).adjusted() if number else 0
            exponent -= exponent % max(len(before), 1)
            number = number.scaleb(-exponent)
            shown[at] = f"E{exponent:+0{len(token) - 1}}"
    number = number.quantize(Decimal(1).scaleb(-len(after)), context=_ROUNDING)
    units, _, decimals = f"{number:f}".partition(".")
    units = units.lstrip("0").zfill(sum(tokens[at] == "0" for at in before))
    digits = re.sub(r"(?<=\d)(?=(?:\d{3})+$)", ",", units) if "," in pattern.rstrip(",") else units
    for at in reversed(before):
        digits, shown[at] = ("", digits) if at == before[0] else (digits[:-1], digits[-1:])
    if after:
        shown[point] = digits + "."
    for place, at in enumerate(after):
        shown[at] = decimals[place] if tokens[at] == "0" or decimals[place:].strip("0") else ""
    return (sign * bool(number) + "".join(shown)).strip()


def format_time(value: dt.date | dt.time | dt.timedelta, code: str) -> str | None:
    """`None` for a code whose look depends on the language of the reader's computer."""
    if re.search(r"\[\$-(?!0*[48]09\]|en-)", code) and re.search(r"mmm|ddd|\[\$-(F[48]00|x-sys)", code, re.IGNORECASE):
        return None
    day_zero = dt.datetime(1899, 12, 30)
    if isinstance(value, dt.timedelta):
        moment = day_zero + value
    elif isinstance(value, dt.time):
        moment = dt.datetime.combine(day_zero, value)
    else:
        moment = value if isinstance(value, dt.datetime) else dt.datetime.combine(value, dt.time())
    tokens: list[str] = _TOKEN.findall(_SECTION.findall(code)[0])
    keys = [token.lower() for token in tokens]
    seconds = int((moment - day_zero).total_seconds())
    numbers = {"d": moment.day, "m": moment.month, "minute": moment.minute, "s": moment.second}
    numbers |= {"h": (moment.hour - 1) % 12 + 1 if "am/pm" in keys else moment.hour}
    numbers |= {"[h]": seconds // 3600, "[m]": seconds // 60, "[s]": seconds}
    names = {"yy": "%y", "yyyy": "%Y", "mmm": "%b", "mmmm": "%B", "ddd": "%a", "dddd": "%A", "am/pm": "%p"}
    shown = [
        f"{moment:{names[key]}}" if key in names else _literal(token) for key, token in zip(keys, tokens, strict=True)
    ]
    fields = [(at, found) for at, key in enumerate(keys) if (found := re.fullmatch(r"\[?(([dmhs])\2?)\]?(\.0+)?", key))]
    units = " " + "".join(found[2] for _, found in fields) + " "
    for place, (at, found) in enumerate(fields):
        is_minute = found[2] == "m" and (units[place] == "h" or units[place + 2] == "s")
        unit = f"[{found[2]}]" if found[0].startswith("[") else "minute" if is_minute else found[2]
        shown[at] = f"{numbers.get(unit, 0):0{len(found[1])}}" + f".{moment:%f}"[: len(found[3] or "")]
    return "".join(shown).strip()


def _applies(section: str, value: float) -> bool:
    if (condition := _CONDITION.search(section)) is None:
        return True
    limit = float(condition[2])
    return ("<" if value < limit else ">" if value > limit else "=") in condition[1]


def _literal(token: str) -> str:
    match token[0]:
        case '"':
            return token.strip('"')
        case "\\":
            return token[1:]
        case "[":  # A currency, as in [$€-407], or else a colour.
            return token[2:-1].partition("-")[0] if token.startswith("[$") else ""
        case "_" | "*":  # Padding.
            return ""
    return token
