"""Suites' results as a GitHub Actions step summary."""

from collections.abc import Iterator, Sequence

from evalbench._util.addresses import without_addresses
from evalbench._util.formats import duration
from evalbench.ci.outcome_formats import MOST_SCORES, score_text, totals
from evalbench.ci.outcomes import SuiteResult
from evalbench.gates.step_summary import append, block, code

_MOST_ROWS = 100


def summarise_suites(suites: Sequence[SuiteResult]) -> None:
    append(_sections(suites))


def _sections(suites: Sequence[SuiteResult]) -> Iterator[str]:
    yield f"## evalbench: {totals(suites)}"
    for suite in suites:
        yield f"### {code(suite.name)}"
        yield "\n".join(_table(suite))
        if len(suite.outcomes) > _MOST_ROWS:
            yield f"The table shows {_MOST_ROWS} of {len(suite.outcomes):,} tests, with failures first."
        yield from map(block, suite.remarks)
        for experiment in suite.experiments:
            yield block(repr(experiment))


def _table(suite: SuiteResult) -> Iterator[str]:
    scores = list(dict.fromkeys(name for one in suite.outcomes for name in one.scores))[:MOST_SCORES]
    rows = [["test", "status", *map(code, scores), "latency", "cause"], ["---"] * (len(scores) + 4)]
    for one in sorted(suite.outcomes, key=lambda one: (one.is_good, one.status == "passed"))[:_MOST_ROWS]:
        status = f"{'✅' if one.is_good else '❌'} {one.status}"
        cells = [code(score_text(one.scores.get(name))) for name in scores]
        cause = "" if one.status == "passed" else without_addresses(one.cause or "")
        rows.append([code(one.name), status, *cells, duration(one.latency), code(cause)])
    return ("| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in rows)
