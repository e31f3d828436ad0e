"""The process that runs math-verify. It is started as a script, and answers each line of JSON with another.

A thread could not be stopped in the middle of 9^9^9^9, and would hold the interpreter's lock all the while.
"""

import faulthandler
import json
import math
import re
import sys
from contextlib import suppress
from typing import Any

import math_verify
import sympy
from latex2sympy2_extended import latex2sympy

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


def _parse(text: str) -> list[Any]:
    """The formula, if it parses, and then its text."""
    return list(math_verify.parse(text, parsing_timeout=None))


def _decimals(expected: Any) -> int:
    """math-verify rounds to six decimals, which would make all very small numbers equal."""
    with suppress(Exception):
        return max(6, 3 - math.floor(math.log10(abs(float(expected)))))
    return 6


def _compare(output: str, accepted: list[str]) -> dict[str, Any]:
    """With an item in `equal` and in `wanted` for each accepted answer. What holds no formula is `None`."""
    given, wanted = _parse(output), [*map(_parse, accepted)]
    equal = [
        bool(one)
        and math_verify.verify(one, given, _decimals(one[0]), allow_set_relation_comp=True, timeout_seconds=None)
        for one in wanted
    ]
    given_text, *wanted_texts = (str(one[-1]) if one else None for one in (given, *wanted))
    return {"equal": equal, "given": given_text, "wanted": wanted_texts}


def main() -> None:
    replies, sys.stdout = sys.stdout, sys.stderr
    if sys.platform == "linux":
        import resource

        with suppress(ValueError):  # A lower limit is already set.
            resource.setrlimit(resource.RLIMIT_DATA, (_MOST_BYTES, _MOST_BYTES))
    _never_run_text()
    # The first comparison loads much, which must not count against a trial's time.
    if not _compare("$(x+1)^2$", ["$x^2+2x+1$"])["equal"][0]:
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
