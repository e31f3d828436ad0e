"""How much of an agent's behaviour an experiment exercises and checks."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from evalbench._util.formats import aligned, one_line
from evalbench._util.names import find_column
from evalbench._util.printing import Printable
from evalbench._util.reportable import FixedOutput, text_html
from evalbench.analysis.analysis import Analysis
from evalbench.scorers.tools import read_calls

DIMENSIONS = ("correctness", "output", "cost", "latency", "safety")


@dataclass(frozen=True, repr=False)
class Coverage(Printable):
    """What the cases exercise and the scorers check. Get one from `Experiment.coverage`.

    Attributes:
        tasks: The cases that ran to an output, and how many there are.
        tools_exercised: The known tools that were called at least once.
        tools_missing: The known tools that never were.
        tools_unexpected: Tools that were called, and that nothing expects.
        paths: The cases that took their expected sequence of tools, and how many declare one.
        checked: For correctness, output, cost, latency and safety: whether any score looks at it.
    """

    tasks: tuple[int, int]
    tools_exercised: list[str]
    tools_missing: list[str]
    tools_unexpected: list[str]
    paths: tuple[int, int]
    checked: dict[str, bool]

    @property
    def overall(self) -> float:
        """The plain mean of the shares of tasks, tools and paths, where there are any."""
        shares = [part / whole for part, whole in (self.tasks, self._tools, self.paths) if whole]
        return sum(shares) / len(shares)

    @property
    def _tools(self) -> tuple[int, int]:
        return len(self.tools_exercised), len(self.tools_exercised) + len(self.tools_missing)

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> Any:
        return FixedOutput(text_html(repr(self)), ["tool_calls"])._repr_mimebundle_()

    def __repr__(self) -> str:
        def share(part: int, whole: int) -> str:
            return f"{part:,} of {whole:,}" if whole else "none declared"

        lines = {
            "tasks run": share(*self.tasks),
            "tools exercised": share(*self._tools),
            "tools missing": ", ".join(self.tools_missing),
            "tools not expected": ", ".join(self.tools_unexpected),
            "paths hit": share(*self.paths),
            "checked": ", ".join(name for name, checked in self.checked.items() if checked),
            "not checked": ", ".join(name for name, checked in self.checked.items() if not checked),
        }
        checked = f"with {sum(self.checked.values())} of {len(self.checked)} aspects checked by a scorer"
        return f"{self.overall:.0%} exercised, {checked}\n" + aligned(
            [[f"  {name}", one_line(text, 500)] for name, text in lines.items() if text]
        )


def coverage(analysis: Analysis, tools: Collection[str] | None) -> Coverage:
    results = analysis.results
    called = {call["name"] for trial in results.trials for call in trial.tool_calls}
    known = set(_expected_tools(analysis) if tools is None else tools)
    scored: dict[str, dict[int, bool]] = {}
    for scorer in results.scorers:
        for trial in results.trials:
            for key, score in trial.scored[scorer.name].scores.items() if scorer.name in trial.scored else ():
                dimension = scorer.checks.get(key) or scorer.checks.get("")
                if score.value is not None and dimension:
                    hits = scored.setdefault(dimension, {})
                    hits[trial.case] = hits.get(trial.case, False) or score.value is True
    paths = scored.get("paths", {})
    return Coverage(
        tasks=(len({trial.case for trial in results.trials if trial.status == "ok"}), len(results.cases)),
        tools_exercised=sorted(known & called),
        tools_missing=sorted(known - called),
        tools_unexpected=sorted(called - known),
        paths=(sum(paths.values()), len(paths)),
        checked={dimension: dimension in scored for dimension in DIMENSIONS},
    )


def _expected_tools(analysis: Analysis) -> Iterator[str]:
    cases = analysis.results.cases
    for scorer in analysis.results.scorers:
        if not isinstance(scorer.tools, str):
            yield from scorer.tools
        elif (column := find_column(scorer.tools, cases.columns) or cases.expected) is not None:
            yield from (call.name for cell in cases.column(column) if cell for call in read_calls(cell))
