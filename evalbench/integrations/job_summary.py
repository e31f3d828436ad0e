"""The Markdown that GitHub Actions shows on a job's page.

Users' text is always code, since GitHub finds links, mentions, emoji and formulas in anything else.
"""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from evalbench._util.addresses import without_addresses
from evalbench._util.formats import duration, one_line
from evalbench._util.secrets import redact
from evalbench._util.values import printable
from evalbench.integrations.outcome_formats import MOST_SCORES, grade, totals
from evalbench.integrations.outcomes import SuiteResult

_MOST_ROWS = 100
# GitHub drops a step's whole summary if it is over 1 MiB.
_MOST_BYTES = 1_000_000
_CUT_SHORT = b"\nThe rest does not fit here. See the log.\n"


def summarise_suites(suites: Sequence[SuiteResult]) -> None:
    _append(_sections(suites))


def summarise_text(title: str, text: str) -> None:
    _append([f"## {title}", _block(text)])


def _append(sections: Iterable[str]) -> None:
    if not (path := os.environ.get("GITHUB_STEP_SUMMARY")):
        return
    try:
        with Path(path).open("ab") as file:
            for section in sections:
                content = f"\n{printable(section)}\n".encode()
                if file.tell() + len(content) > _MOST_BYTES:
                    file.write(_CUT_SHORT)
                    break
                file.write(content)
    except OSError as error:  # A container may get the variable without the file. The verdict still stands.
        print(f"No summary was written to GITHUB_STEP_SUMMARY: {error}", file=sys.stderr)


def _sections(suites: Sequence[SuiteResult]) -> Iterator[str]:
    yield f"## evalbench: {totals(suites)}"
    for suite in suites:
        yield f"### {_code(suite.name)}"
        yield "\n".join(_table(suite))
        if len(suite.outcomes) > _MOST_ROWS:
            yield f"The table shows {_MOST_ROWS} of {len(suite.outcomes):,} tests, with failures first."
        for experiment in suite.experiments:
            yield _block(repr(experiment))


def _table(suite: SuiteResult) -> Iterator[str]:
    scores = list(dict.fromkeys(name for one in suite.outcomes for name in one.scores))[:MOST_SCORES]
    rows = [["test", "status", *map(_code, scores), "latency", "cause"], ["---"] * (len(scores) + 4)]
    for one in sorted(suite.outcomes, key=lambda one: (one.is_good, one.status == "passed"))[:_MOST_ROWS]:
        status = f"{'✅' if one.is_good else '❌'} {one.status}"
        grades = [_code(grade(one.scores.get(name))) for name in scores]
        cause = "" if one.status == "passed" else without_addresses(redact(one.cause or ""))
        rows.append([_code(one.name), status, *grades, duration(one.latency), _code(cause)])
    return ("| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in rows)


def _code(text: str) -> str:
    line = one_line(redact(text), 300)
    return line and f"{_fence(line)} {line} {_fence(line)}"


def _block(text: str) -> str:
    text = without_addresses(redact(text))
    return f"``{_fence(text)}text\n{text}\n``{_fence(text)}"


def _fence(text: str) -> str:
    """More backticks than `text` has in a row."""
    return "`" + max(re.findall("`+", text), key=len, default="")
