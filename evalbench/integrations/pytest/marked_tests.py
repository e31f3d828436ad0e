"""Giving a marked test its cases, and turning what it did into a trial."""

import functools
import inspect
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any
from unittest import SkipTest

import pytest

from evalbench._util.codec import encode
from evalbench._util.names import find_column, suggest
from evalbench._util.tracebacks import describe
from evalbench._util.values import as_text, plain, shorten
from evalbench.data.cases import make_cases
from evalbench.data.loading import load
from evalbench.engine.arguments import main_input
from evalbench.engine.calling import Outcome
from evalbench.engine.driving import run_loop
from evalbench.engine.one_off import plan_one_case, score_trial
from evalbench.engine.scorers import BoundScorer
from evalbench.engine.trials import finish_trial, mark_failed
from evalbench.errors import UsageError
from evalbench.integrations.pytest.plugin import MARKER, RECORD
from evalbench.store import documents
from evalbench.store.database import Database
from evalbench.store.replies import Replies
from evalbench.tracing.run import RunContext
from evalbench.tracing.trace import Origin, Place, Trace, current
from evalbench.types.messages import Usage
from evalbench.types.results import Payer, ScorerInfo
from evalbench.types.scores import OWN_NAME, Scale, Score, ScorerResult, ScoreValue
from evalbench.types.trial import Trial

_CASE = f"{MARKER}_case"


@dataclass
class Marking:
    """The marker's arguments. Those on a test win over those on its class or module."""

    inputs: Mapping[str, Any] = field(default_factory=dict)
    expected: Any = None
    cases: Any = None
    scorers: Any = ()
    suite: str | None = None
    min_scores: Mapping[str, float] = field(default_factory=dict)
    langsmith_project: str | None = None

    @classmethod
    def of(cls, node: pytest.Item) -> "Marking":
        markers = list(node.iter_markers(MARKER))
        given = {name: value for marker in reversed(markers) for name, value in marker.kwargs.items()}
        if any(marker.args for marker in markers):
            raise UsageError("The evalbench marker takes keywords only, as in inputs={...}.")
        for name in given.keys() - cls.__dataclass_fields__.keys():
            raise UsageError(f"The evalbench marker has no {name!r}. {suggest(name, cls.__dataclass_fields__)}")
        return cls(**given)


def parametrize(metafunc: pytest.Metafunc) -> None:
    """A test for each case, with its parameters filled by name from the case's columns."""
    marking = Marking.of(metafunc.definition)
    if marking.cases is None:
        rows = [dict(marking.inputs) | ({} if marking.expected is None else {"expected": marking.expected})]
        aliases: dict[str, str] = {}
        labels: list[Any] = [pytest.HIDDEN_PARAM]
    else:
        cases = make_cases(load(marking.cases), expected=marking.expected or "expected")
        rows = [
            {"expected" if name == cases.expected else name: value for name, value in row.items()} for row in cases.rows
        ]
        aliases = {cases.expected: "expected"} if cases.expected else {}
        titles = cases.column(main_input(cases) or cases.columns[0])
        labels = [
            f"{' '.join(as_text(title).split())[:30]}-{id[:4]}{id[16:]}"
            for title, id in zip(titles, cases.ids, strict=True)
        ]
    columns = {name: name for name in rows[0]} | aliases
    asked = {
        name: columns[found]
        for name in inspect.signature(metafunc.function).parameters
        if (found := find_column(name, columns))
    }
    wants_all = "inputs" in metafunc.fixturenames and "inputs" not in asked and bool(rows[0])
    if marking.cases is not None and not asked and not wants_all:
        raise UsageError(f"{metafunc.function.__name__} has cases, but no parameter named like a column, or `inputs`.")

    def arguments(row: dict[str, Any]) -> list[Any]:
        inputs = {name: value for name, value in row.items() if name != "expected"}
        return list(plain([*(row[column] for column in asked.values()), *([inputs] if wants_all else [])]))

    if asked or wants_all:
        tests = [
            pytest.param(*arguments(row), id=label, marks=getattr(pytest.mark, _CASE)(row=row))
            for row, label in zip(rows, labels, strict=True)
        ]
        metafunc.parametrize([*asked, *(["inputs"] if wants_all else [])], tests)


@contextmanager
def recording(item: pytest.Function) -> Iterator[None]:
    """Runs the test inside a trial's trace, scores it, and leaves the record on the item."""
    __tracebackhide__ = True
    marking, body = Marking.of(item), item.obj
    row = _row(item, marking)
    plan = plan_one_case(row, marking.scorers)
    paid: list[Any] = []

    def pay(payer: Payer, usage: Usage) -> None:
        is_own = payer.role == "task" or any(scorer.name == payer.name for scorer in plan.scorers)
        paid.append([*(payer if is_own else payer._replace(name="passed")), documents.dump(usage)])

    run = RunContext(Replies(Database()), fresh_tasks=True, on_payment=pay)
    trace, trial = Trace(run, Origin("task", "test", item.nodeid)), Trial(0, "test", 0, "ok", started=time.time())
    raised: list[Exception] = []
    item.obj = _within(trace, body, item, raised)
    failure: BaseException | None = None
    try:
        yield
    except (Exception, pytest.fail.Exception) as error:
        if isinstance(error, pytest.xfail.Exception):
            raise
        failure = error
    finally:
        item.obj = body
    # unittest keeps a test's exception to itself, and reports it later.
    is_reported = failure is None and bool(raised)
    if is_reported and isinstance(failure := raised[0], SkipTest):
        return

    finish_trial(trial, trace, Outcome())
    causes = [] if failure is None else [describe(failure)]
    if failure is not None and not isinstance(failure, AssertionError | pytest.fail.Exception):
        mark_failed(trial, failure)
    elif plan.scorers and trial.output is None:
        causes.append("The marker's scorers have nothing to grade. Return the output, or call eb.log_output(output).")
    else:
        score_trial(trial, plan, run)
        causes += _failed_scores(trial, plan.scorers, marking.min_scores)
    trial.scored["passed"] = ScorerResult(
        {OWN_NAME: Score(not causes, "\n".join(causes) or None)}, usage=trace.scorer_usage
    )
    setattr(item, RECORD, _record(item, marking, plan.cases.rows[0], trial, [one.info for one in plan.scorers], paid))
    if failure is not None and not is_reported:
        raise failure
    if causes and not is_reported:
        pytest.fail("\n".join(causes), pytrace=False)


def _row(item: pytest.Function, marking: Marking) -> dict[str, Any]:
    case = item.get_closest_marker(_CASE)
    row = dict(marking.inputs) | (
        case.kwargs["row"] if case else {} if marking.expected is None else {"expected": marking.expected}
    )
    known = [*row, "inputs", str(marking.expected)] if case else []
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    own = {name: value for name, value in parameters.items() if not find_column(name, known)}
    return {"test": item.nodeid, **plain(row | own)}


def _within(
    trace: Trace, body: Callable[..., Any], item: pytest.Function, raised: list[Exception]
) -> Callable[..., Any]:
    """The trace is set inside the call, since async plugins run tests in contexts of their own."""

    @contextmanager
    def timed() -> Iterator[None]:
        token = current.set(Place(trace))
        trace.clock.start()
        try:
            yield
        except Exception as error:
            raised.append(error)
            raise
        finally:
            trace.clock.stop()
            current.reset(token)

    def keep(returned: Any) -> None:
        trace.output = trace.output if returned is None else returned

    @functools.wraps(body)
    async def asynchronous(*args: Any, **kwargs: Any) -> None:
        with timed():
            keep(await body(*args, **kwargs))

    @functools.wraps(body)
    def synchronous(*args: Any, **kwargs: Any) -> None:
        if inspect.iscoroutinefunction(body):
            return run_loop.submit(asynchronous(*args, **kwargs)).result()
        with timed():
            return keep(body(*args, **kwargs))

    has_runner = item.get_closest_marker("asyncio") or "anyio_backend" in item.fixturenames
    return asynchronous if has_runner and inspect.iscoroutinefunction(body) else synchronous


def _failed_scores(trial: Trial, graders: list[BoundScorer], min_scores: Mapping[str, float]) -> Iterator[str]:
    """A scorer's worst grade fails its test, unless `min_scores` holds the suite to a mean of it."""
    for grader in graders:
        grading = trial.scored[grader.name]
        if grading.error:
            yield f"{grader.name} could not grade: {grading.error}"
        for key, score in grading.scores.items():
            name, scale = key or grader.name, grader.info.scales.get(key, grader.info.scale)
            if score.error:
                yield f"{name} could not grade: {score.error}"
            elif _is_worst(score.value, scale) and name not in min_scores:
                yield f"{name} failed: {score.reason or shorten(repr(trial.output), 200)}"


def _is_worst(grade: ScoreValue, scale: Scale) -> bool:
    ends = (False, True) if isinstance(grade, bool) else scale.range
    return ends is not None and grade == ends[not scale.higher_is_better]


def _record(
    item: pytest.Function,
    marking: Marking,
    row: dict[str, Any],
    trial: Trial,
    scorers: list[ScorerInfo],
    paid: list[Any],
) -> str:
    return encode(
        {
            "suite": marking.suite or item.path.stem,
            "row": row,
            "output": trial.output,
            "trial": documents.dump_record(trial),
            "paid": paid,
            "scorers": [asdict(scorer) for scorer in scorers],
            "min_scores": dict(marking.min_scores),
            "langsmith_project": marking.langsmith_project,
        }
    )
