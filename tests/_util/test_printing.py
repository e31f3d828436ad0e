import io
from contextlib import redirect_stdout

import pytest

import evalbench as eb


@pytest.mark.parametrize(("encoding", "change"), [("cp1252", "-100.0"), ("ascii", "-100.0"), ("utf-8", "−100.0")])
def test_results_print_in_any_encoding(encoding, change):
    data = [{"n": n, "expected": "東京"} for n in range(20)]
    exp = eb.run(data, {"old": lambda: "東京", "新": lambda: "京都"}, eb.scorers.exact())
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), encoding, write_through=True)) as output:
        print(exp, exp.compare(), exp.diagnose(), exp.confusion(), exp.gate(exact=0))
    assert change in output.buffer.getvalue().decode(encoding)
