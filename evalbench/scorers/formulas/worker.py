"""The process that runs math-verify. It is started as a script, and answers each line of JSON with another.

A thread could not be stopped in the middle of 9^9^9^9, and would hold the interpreter's lock all the while.
"""

import faulthandler
import json
import re
import sys
from contextlib import suppress
from dataclasses import replace
from typing import Any

import math_verify
import sympy
from latex2sympy2_extended import latex2sympy

_UNIT = re.compile(r"\\(?:text|mathrm|mbox)(?!\{[ie]\})|\d\\? +[a-zA-Z]")
_MOST_BYTES = 2 << 30


def _name_or_number(text: str, *args: Any, **kwargs: Any) -> Any:
    if (text := text.strip()).isidentifier():
        return sympy.Symbol(text)
    if not re.fullmatch(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?", text):
        raise ValueError(f"{text!r} is not a name or a number")
    return sympy.Integer(int(text)) if text.lstrip("+-").isdecimal() else sympy.Float(text)


def _never_run_text() -> None:
    """sympy reads text by passing it to `eval`. Here it reads names and numbers, and the LaTeX parser the rest."""
    del sympy.parsing.sympy_parser.eval_expr
    sympy.parsing.sympy_parser.parse_expr = _name_or_number
    math_verify.parser.parse_expr = lambda text, evaluate: latex2sympy(text.replace("**", "^"))


def _parse(formula: str) -> list[Any]:
    """The formula, if all of it parses, and then its text."""
    usual = math_verify.LatexExtractionConfig()
    has_unit = _UNIT.search(formula) is not None  # Or it would drop the letters of 2ab too.
    latex = [replace(usual, normalization_config=replace(usual.normalization_config, units=has_unit))]
    return list(
        math_verify.parse(f"$\\boxed{{{formula}}}$", latex, extraction_mode="first_match", parsing_timeout=None)
    )


def _make_tolerance_relative() -> None:
    """math-verify rounds to six decimals and drops tiny differences, which makes all very small numbers equal."""
    absolute = math_verify.grader.sympy_numeric_eq

    def relative(one: Any, other: Any, decimals: int, precision: int) -> bool:
        is_close = bool(absolute(one, other, decimals, precision))
        if not (isinstance(one, sympy.Expr) and isinstance(other, sympy.Expr)) or one.is_Matrix or other.is_Matrix:
            return is_close
        if one.has(sympy.UnevaluatedExpr) or other.has(sympy.UnevaluatedExpr):  # 9% equals 9.
            return is_close
        has_decimals = one.has(sympy.Float) or other.has(sympy.Float)
        # The parser takes the i of "6 - i" to be complex, and that of "6 - 1i" to be real.
        alike = {symbol: sympy.Symbol("i") for symbol in one.free_symbols | other.free_symbols if str(symbol) == "i"}
        if not is_close and (has_decimals or alike):
            return bool(sympy.expand(sympy.nsimplify((one - other).doit().subs(alike), rational=True)) == 0)
        if not is_close:
            return False
        symbols = sorted(one.free_symbols | other.free_symbols, key=str)
        point = {symbol: sympy.Rational(17 + 6 * place, 13) for place, symbol in enumerate(symbols)}
        tolerance = 5e-4 if has_decimals else 1e-40
        with suppress(TypeError, ValueError):
            first, second = (side.doit().subs(point).evalf(50) for side in (one, other))
            return bool(abs(first - second) <= tolerance * abs(first))
        return False

    math_verify.grader.sympy_numeric_eq = relative


def _compare(output: str, accepted: list[str]) -> dict[str, Any]:
    """With an item in `equal` and in `wanted` for each accepted answer. What holds no formula is `None`."""
    given = _parse(output)
    wanted = [*map(_parse, accepted)]
    equal = [
        bool(one) and math_verify.verify(one, given, allow_set_relation_comp=True, timeout_seconds=None)
        for one in wanted
    ]
    given_text, *wanted_texts = (str(one[-1]) if one else None for one in (given, *wanted))
    return {"equal": equal, "given": given_text, "wanted": wanted_texts}


def main() -> None:
    replies = sys.stdout
    sys.stdout = sys.stderr
    if sys.platform == "linux":
        import resource

        with suppress(ValueError):  # A lower limit is already set.
            resource.setrlimit(resource.RLIMIT_DATA, (_MOST_BYTES, _MOST_BYTES))
    _never_run_text()
    _make_tolerance_relative()
    # The first comparison loads much, which must not count against a trial's time.
    if not _compare("(x+1)^2", ["x^2+2x+1"])["equal"][0]:
        sys.exit("math-verify cannot simplify.")
    print("ready", file=replies, flush=True)
    for line in sys.stdin:
        output, accepted, seconds = json.loads(line)
        # This timer needs no signal and no lock, and ends the process even if its parent is gone.
        faulthandler.dump_traceback_later(seconds, exit=True)
        reply = _compare(output, accepted)
        faulthandler.cancel_dump_traceback_later()
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main()
