"""`cascade`: a task that asks a cheap task first, and a costly one only when it must."""

import logging
import math
from collections.abc import Callable, Collection, Sequence
from contextvars import copy_context
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from numbers import Real
from typing import Any

from evalbench._util.background import in_thread
from evalbench._util.names import name_of
from evalbench._util.tracebacks import describe
from evalbench._util.values import tidy
from evalbench.core.cases import Case, Cases, by_column
from evalbench.core.scores import Score
from evalbench.core.spans import Span
from evalbench.core.trial import Details, Trial
from evalbench.engine.binding import Bound
from evalbench.engine.trial_steps import read_output, require_more_than, stops_run
from evalbench.engine.variants import Variant, name_tasks
from evalbench.errors import Stopped, UsageError
from evalbench.tasks.agents.streams import resolve
from evalbench.tasks.base import Task
from evalbench.tasks.prompt import Prompt
from evalbench.tracing.logs import log_output
from evalbench.tracing.steps import step
from evalbench.tracing.trace import Place, Trace, current, current_trace, here, paying_trace

AnyTask = Task | Callable[..., Any]

_NO_TRIAL = Trial(0, "", 0)  # A task's arguments come from its case alone.


class cascade(Task):
    """A task that keeps a cheap task's answer where it can be trusted, and otherwise asks a better one.

        eb.cascade(small, large, min_confidence=0.9)    # hands over when small is unsure
        eb.cascade([small, other], large)               # hands over when the two disagree

    `exp.cheapest` finds the one that is proved to be as good. Pass it to `run`, or call it in your own code with the
    columns as keywords: `task(question="...")`, or `await task.run(question="...")`. In a run, `output.answered_by`
    is `first` or `then`, and the trace has a step for each task that was asked.

    Args:
        first: A function, a `Prompt` or any other task. Or a list of them, which are asked in turn and must give the
            same output, apart from letter case and outer spaces. If one raises an error, `then` is asked.
        then: The task that answers all the rest.
        min_confidence: The lowest `output.confidence` to accept. A prompt has one with `logprobs=True`, and a function
            can record its own with `eb.log_output("confidence", value)`. An answer that has none is handed over.
    """

    def __init__(
        self, first: AnyTask | Sequence[AnyTask], then: AnyTask, *, min_confidence: float | None = None
    ) -> None:
        self.first = list(first) if isinstance(first, Sequence) and not isinstance(first, str) else [first]
        self.then = then
        self.min_confidence = min_confidence
        self._check()
        labels = ["first"] if len(self.first) == 1 else [f"first {at + 1}" for at in range(len(self.first))]
        self._parts = dict(zip([*labels, "handover"], [*self.first, then], strict=True))
        self._bound: dict[str, Bound] = {}
        self.replays = all(isinstance(part, Task) and part.replays for part in self._parts.values())

    def _check(self) -> None:
        name_tasks([*self.first, self.then])
        if not self.first or (len(self.first) == 1 and self.min_confidence is None):
            raise UsageError("A cascade needs min_confidence=, or a list of two or more first tasks that must agree.")
        if self.min_confidence is None:
            return
        if math.isnan(as_confidence(self.min_confidence)):
            raise UsageError(f"min_confidence is a number such as 0.9, not {self.min_confidence!r}.")
        if any(isinstance(part, Prompt) and not part.parameters.get("logprobs") for part in self.first):
            raise UsageError("The first prompt has no confidence, so it would always hand over. Give it logprobs=True.")

    @property
    def name(self) -> str:
        return "cascade"

    @property
    def variables(self) -> Collection[str]:
        """Those of a function are known only once it is fitted to the data."""
        if self._bound:
            return sorted({column for bound in self._bound.values() for column in bound.columns})
        return sorted({name for part in self._parts.values() if isinstance(part, Task) for name in part.variables})

    @property
    def source(self) -> str:
        """Without templates or code, since exports take this text for a mere description."""
        return "\n".join(f"{label}: {_summary(part)}" for label, part in self._parts.items())

    @property
    def parameters(self) -> dict[str, Any]:
        return {} if self.min_confidence is None else {"min_confidence": self.min_confidence}

    @property
    def code(self) -> Any:
        return self._parts

    def fitted_to(self, cases: Cases) -> "cascade":
        fitted = copy(self)
        fitted._bound = {label: Variant(_name(part), part, cases).bound for label, part in self._parts.items()}
        return fitted

    def prepare(self, cases: Cases) -> None:
        for part in self._parts.values():
            if isinstance(part, Task):
                part.prepare(cases)

    async def run(self, /, **values: Any) -> Any:
        if not self._bound:
            columns = list(values)
            one_case = Cases([""], by_column([values], columns), columns, columns)
            return await self.fitted_to(one_case).run(**values)
        # A confidence is read from spans, so they are recorded outside a run too.
        trace = paying_trace()
        outside = current.set(here() if trace is current_trace() else Place(trace))
        try:
            return await self._answer(values, trace)
        finally:
            current.reset(outside)

    async def _answer(self, row: Case, trace: Trace) -> Any:
        *cheap, last = (_Attempt(label, bound, trace) for label, bound in self._bound.items())
        is_kept = await self._is_trusted(cheap, row)
        chosen = cheap[0] if is_kept else last
        for attempt in reversed(cheap):
            if attempt is not chosen:
                attempt.discard()
        if not is_kept:
            await last.make(row)
        log_output("answered_by", "first" if is_kept else "then")
        return chosen.output

    async def _is_trusted(self, attempts: list["_Attempt"], row: Case) -> bool:
        for attempt in attempts:
            try:
                await attempt.make(row)
            except Exception as error:
                if isinstance(error, Stopped) or stops_run(error):  # Such as a missing key, which is no one case's.
                    raise
                if not attempt.trace.origin.case:  # Nobody will read this trace.
                    logging.getLogger("evalbench").warning("A cascade hands over after %s", describe(error))
                return False
            if self.min_confidence is not None and not attempt.confidence >= self.min_confidence:
                return False
            if answer_key(attempt.output) != answer_key(attempts[0].output):
                return False
        return True

    def __repr__(self) -> str:
        names = ", ".join(map(_name, self.first))
        first = names if len(self.first) == 1 else f"[{names}]"
        limit = "" if self.min_confidence is None else f", min_confidence={self.min_confidence}"
        return f"cascade({first}, {_name(self.then)}{limit})"


def answer_key(output: Any) -> str:
    """Outputs agree if this is equal."""
    return tidy(output if type(output) is str else _in_order(output), ignore_case=True)


def as_confidence(value: Any) -> float:
    """NaN for what is no number, which no threshold accepts."""
    return float(value) if isinstance(value, (float, Real)) else math.nan


@dataclass
class _Attempt:
    """One task's turn, and what it recorded."""

    label: str
    bound: Bound
    trace: Trace
    output: Any = None
    spans: list[Span] = field(default_factory=list)
    replaced_scores: dict[str, Score | None] = field(default_factory=dict)
    """For each score that it logged, what the trial had under that name before."""

    async def make(self, row: Case) -> None:
        trace = self.trace
        job = self.bound.for_trial(row, _NO_TRIAL)
        scores = dict(trace.scores)
        logged_output = trace.output
        trace.output = None
        with step(self.label) as turn:
            place = here()
            try:
                returned = job() if self.bound.is_async else await in_thread(partial(copy_context().run, job))
                reasoning, self.output = read_output(await resolve(returned, trace), trace)
                require_more_than(reasoning, self.output)
                turn.output = self.output
            finally:
                trace.output = logged_output
                logged = [name for name, score in trace.scores.items() if score is not scores.get(name)]
                self.replaced_scores = {name: scores.get(name) for name in logged}
                self.spans = _inside(trace.spans, place and place.parent)

    @property
    def confidence(self) -> float:
        return as_confidence(Details(self.output, self.spans).logged.get("confidence"))

    def discard(self) -> None:
        """What it logged stays in the trace, but scorers and `exp.df` must get the values of the task that answered."""
        for span in self.spans:
            span.is_logged = False
            span.confidence = None
        for name, earlier in self.replaced_scores.items():
            if earlier is None:
                self.trace.scores.pop(name, None)
            else:
                self.trace.scores[name] = earlier


def _inside(spans: list[Span], parent: int | None) -> list[Span]:
    ids = {parent}
    found = []
    for span in spans:
        if span.parent in ids:
            ids.add(span.id)
            found.append(span)
    return found


def _in_order(value: Any) -> Any:
    """The order of a dict's keys is no disagreement."""
    if isinstance(value, dict):
        return {key: _in_order(value[key]) for key in sorted(value, key=str)}
    return [_in_order(item) for item in value] if isinstance(value, list) else value


def _name(part: AnyTask) -> str:
    return part.name if isinstance(part, Task) else name_of(part, "function")


def _summary(part: AnyTask) -> str:
    if not isinstance(part, Task):
        return _name(part)
    if "model" in part.parameters:
        return " at ".join(str(part.parameters[name]) for name in ("model", "base_url") if name in part.parameters)
    return part.source
