"""Outcomes as text, JSON and JUnit XML."""

import json
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

from evalbench._util.addresses import without_addresses
from evalbench._util.codec import redacted
from evalbench._util.formats import aligned, dollars, duration, one_line
from evalbench._util.names import listing
from evalbench._util.values import as_text, fit_for_xml, jsonable
from evalbench.ci.outcomes import Outcome, SuiteResult
from evalbench.core.scores import ScoreValue
from evalbench.errors import UsageError
from evalbench.experiment.experiment import Experiment
from evalbench.experiment.saved import finished_runs

MOST_SCORES = 4


def table(suite: SuiteResult, *, verbose: bool = False) -> str:
    scores = list(dict.fromkeys(name for outcome in suite.outcomes for name in outcome.scores))
    scores = scores if verbose else scores[:MOST_SCORES]
    rows = [
        [
            one_line(one.name, 70),
            one.status,
            *(score_text(one.scores.get(name)) for name in scores),
            duration(one.latency),
        ]
        for one in suite.outcomes
    ]
    return f"{one_line(suite.name)}\n" + aligned([["test", "status", *map(one_line, scores), "latency"], *rows])


def details(suite: SuiteResult, *, verbose: bool) -> Iterator[str]:
    for one in suite.outcomes:
        if one.status != "passed" or verbose:
            lines = (one.cause or "").splitlines()[:20]
            if verbose:
                lines += [f"tools: {' → '.join(one.tools) or 'none'}", f"output: {as_text(one.output)}"]
            yield "\n".join(
                [f"{one.status.upper()} {one_line(one.name)}", *(f"  {one_line(line, 600)}" for line in lines)]
            )


def totals(suites: Sequence[SuiteResult]) -> str:
    counts: Counter[str] = Counter(outcome.status for suite in suites for outcome in suite.outcomes)
    extras = "".join(
        f", {counts[status]} {name}"
        for status, name in (("flaky", "flaky"), ("error", "with errors"))
        if counts[status]
    )
    return f"{counts['passed']} passed, {counts['failed']} failed{extras}"


def against_earlier(experiment: Experiment, baseline: Experiment | None) -> str:
    """Tokens, latency, cost and regressions against the baseline or, if there is none, the last run."""
    label = "baseline" if baseline else "last run"
    earlier = baseline or next(
        (run for run in finished_runs(experiment.name) if run.created < experiment.created), None
    )
    now = _usage(experiment)
    before = dict.fromkeys(now, "") if earlier is None else _usage(earlier)
    usage = aligned([["", "this run", label if earlier else ""], *([name, now[name], before[name]] for name in now)])
    if earlier is None:
        return f"{usage}\nThis is the first run of {one_line(experiment.name)}."
    try:
        comparison = experiment.compare(earlier)
        regressed = comparison.regressions()["case"].unique()
    except UsageError as error:
        return f"{usage}\nNo comparison with the {label}: {error}"
    return "\n".join([usage, f"Regressions since the {label}: {listing(list(regressed)) or 'none'}", *comparison.notes])


def as_json(suites: Sequence[SuiteResult]) -> str:
    report = [
        {
            "name": suite.name,
            "experiments": [one.id for one in suite.experiments],
            "tests": [asdict(one) | {"cause": _cause(one)} for one in suite.outcomes],
        }
        for suite in suites
    ]
    passed = all(outcome.is_good for suite in suites for outcome in suite.outcomes)
    return json.dumps(redacted(jsonable({"passed": passed, "suites": report})), indent=2)


def as_junit(suites: Sequence[SuiteResult]) -> str:
    root = Element("testsuites")
    for suite in suites:
        counts = Counter(outcome.status for outcome in suite.outcomes)
        sizes = {"tests": counts.total(), "failures": counts["failed"], "errors": counts["error"]}
        node = SubElement(root, "testsuite", {key: str(size) for key, size in sizes.items()}, name=suite.name)
        for one in suite.outcomes:
            case = SubElement(node, "testcase", name=one.name, classname=suite.name, time=f"{one.latency or 0:.3f}")
            if tag := {"failed": "failure", "error": "error", "flaky": "flakyFailure"}.get(one.status):
                SubElement(case, tag, message=one_line(_cause(one) or one.status)).text = _cause(one)
    return fit_for_xml(redacted(tostring(root, "unicode", xml_declaration=True)))


def is_json_report(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(20).split()[:2] == [b"{", b'"passed":']


def _cause(outcome: Outcome) -> str | None:
    return outcome.cause and without_addresses(outcome.cause)


def score_text(value: ScoreValue) -> str:
    if isinstance(value, bool):
        return "pass" if value else "FAIL"
    return f"{value:.4g}" if isinstance(value, float) else one_line(value or "", 20)


def _usage(experiment: Experiment) -> dict[str, str]:
    tasks = experiment.usage().query("role == 'task'")
    tokens = (tasks["input_tokens"] + tasks["output_tokens"]).astype(float).sum(skipna=False)
    return {
        "tokens": "unknown" if math.isnan(tokens) else f"{tokens:,.0f}",
        "median latency": duration(tasks["latency"].mean()),
        "cost": dollars(tasks["cost"].sum(skipna=False)),
    }
