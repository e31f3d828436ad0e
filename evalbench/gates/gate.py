"""What `Experiment.gate` checks, and how it reports."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from evalbench._util.formats import one_line
from evalbench._util.names import count
from evalbench._util.printing import Printable
from evalbench._util.reportable import Reportable, ReportOptions, text_html
from evalbench.analysis.analysis import Analysis
from evalbench.analysis.differences import Baselines
from evalbench.analysis.pairing import pair
from evalbench.analysis.stored import StoredResults
from evalbench.core.cases import Cases
from evalbench.display.case_names import case_names, some_of
from evalbench.errors import GateFailed, UsageError
from evalbench.gates import step_summary
from evalbench.gates.checks import (
    Check,
    Limits,
    check_blind_spots,
    check_finished,
    check_gaps,
    check_limits,
    check_regressions,
    missing_verdicts,
)
from evalbench.gates.required_cases import Requirement, check_required
from evalbench.withholding.withheld import without_names

_SHARE_TO_RETIRE = 0.1
_MOST_TO_RETIRE = 25


@dataclass(frozen=True, repr=False)
class Gate(Printable, Reportable):
    """The checks of a gate that passed."""

    name: str
    checks: Sequence[Check]
    notes: Sequence[str] = ()
    added: Sequence[str] = ()
    """The cases that the baseline lacks."""
    retired: Sequence[str] = ()
    """The cases that only the baseline has."""
    _columns: Sequence[str] = ()

    def _quotes(self) -> Sequence[str]:
        return self._columns

    def _report_html(self, options: ReportOptions) -> str:
        """A check that fails quotes data too, but then there is no gate to show."""
        hidden = [name for name in self._columns if options.hides([name])]
        shown = replace(self, notes=[without_names(note, hidden) for note in self.notes])
        return text_html(repr(replace(shown, added=(), retired=()) if hidden else shown))

    def _case_lists(self) -> list[str]:
        lists = {"Added": self.added, "Retired": self.retired}
        return [f"{title} since the baseline: {some_of(names)}" for title, names in lists.items() if names]

    def __repr__(self) -> str:
        failed = sum(not check.passed for check in self.checks)
        outcome = f"failed {failed} of" if failed else "passed"
        lines = (
            f"  {'✓' if passed else '✗'} {one_line(text, 400)}"
            for passed, text in sorted(self.checks, key=lambda c: c.passed)
        )
        notes = (f"Note: {one_line(note, 400)}" for note in self.notes)
        title = f"{one_line(self.name)} {outcome} {count(len(self.checks), 'check')}:"
        return "\n".join([title, *lines, *notes, *self._case_lists()])


def gate(
    analysis: Analysis,
    variant: str | None,
    limits: Limits,
    required: Sequence[Requirement],
    baseline: str | StoredResults | None,
    max_drop: float | None,
    allow_gaps: bool,
    *,
    describe: Callable[[], str],
) -> Gate:
    """`describe` gives the experiment as text, for GitHub Actions."""
    if not isinstance(baseline, str | StoredResults | None):
        raise UsageError(f"baseline is a variant's name or an experiment. For a file: eb.read_parquet({baseline!r}).")
    if limits == Limits() and baseline is None and not required:
        raise UsageError("A gate needs something to check: a minimum score, a maximum, a baseline, or must_pass.")
    if max_drop is not None and baseline is None:
        raise UsageError("max_drop needs a baseline.")
    names = analysis.results.variant_names
    own_baseline = analysis.variant(baseline) if isinstance(baseline, str) else None
    others = [position for position in range(len(names)) if position != own_baseline]
    gated = others if variant is None else [analysis.variant(variant)]
    if not gated or own_baseline in gated:
        raise UsageError("A variant cannot be its own baseline. Name another, or pass an earlier experiment.")

    against_baseline: list[Check] = []
    notes: Sequence[str] = ()
    added: list[str] = []
    retired: list[str] = []
    if own_baseline is not None:
        baselines = dict.fromkeys(gated, own_baseline)
        against_baseline += _baseline_checks(analysis, baselines, max_drop, allow_gaps)
        notes = [*missing_verdicts(analysis, baselines)]
    elif isinstance(baseline, StoredResults):
        paired = pair([baseline._analysis, analysis], None)
        offset = len(baseline._results.variants)
        names = paired.analysis.results.variant_names[offset:]  # Every line calls a variant what `compare` does.
        earlier = baseline._results.cases
        cases = analysis.results.cases
        if not allow_gaps:
            against_baseline += check_finished(baseline._results, "The baseline")
        retired = _without_partner(earlier, paired.rows[0])
        added = _without_partner(cases, paired.rows[1])
        too_many_lost = list(check_lost_cases(len(retired), earlier, cases))
        if not too_many_lost:
            # The cases that people retire are often those that failed. Without them the baseline only looks better.
            paired.analysis.picked -= set(range(offset))
        elif not allow_gaps:
            against_baseline += too_many_lost
        baselines = {offset + position: paired.baselines[offset + position] for position in gated}
        against_baseline += _baseline_checks(paired.analysis, baselines, max_drop, allow_gaps)
        if analysis.results.is_partial_log:
            retired = []  # They may only not have run.
        if baseline._results.is_partial_log:
            added = []
        notes = [*paired.notes, *missing_verdicts(paired.analysis, baselines)]

    needed = [analysis.score(name) for name in (*limits.min_scores, *limits.max_scores)]
    if baseline is not None:
        needed += analysis.directed
    checks: list[Check] = [] if allow_gaps else list(check_finished(analysis.results, "The run"))
    for requirement in required:
        checks += check_required(analysis, requirement, {position: names[position] for position in gated})
    for position in gated:
        checks += check_limits(analysis, position, names[position], limits)
        if not allow_gaps:
            checks += check_gaps(analysis, position, names[position], needed)
    checks = list(dict.fromkeys(checks + against_baseline))

    result = Gate(analysis.results.name, checks, notes, added, retired, analysis.results.cases.columns)
    if step_summary.is_wanted():
        step_summary.summarise_text("evalbench gate", f"{result!r}\n\n{describe()}")
    if not all(check.passed for check in checks):
        raise GateFailed(repr(result))
    return result


def _without_partner(cases: Cases, shared: Sequence[int]) -> list[str]:
    return case_names(cases, sorted(set(range(len(cases))).difference(shared)))


def check_lost_cases(lost: int, earlier: Cases, cases: Cases) -> Iterator[Check]:
    if lost <= min(math.ceil(len(earlier) * _SHARE_TO_RETIRE), _MOST_TO_RETIRE):
        return
    if earlier.id_column and cases.id_column:
        advice = "Run them too"
    else:
        advice = "If their inputs were edited, give both runs an id= column"
    way_out = "If they were retired on purpose, make a new baseline"
    yield Check(False, f"{count(lost, 'case')} of the baseline could not be compared. {advice}. {way_out}")


def _baseline_checks(
    analysis: Analysis, baselines: Baselines, max_drop: float | None, allow_gaps: bool
) -> Iterator[Check]:
    yield from check_regressions(analysis, baselines, max_drop)
    yield from check_blind_spots(analysis, baselines, allow_gaps=allow_gaps)
    if not allow_gaps:
        for baseline in set(baselines.values()):
            yield from check_gaps(analysis, baseline, analysis.results.variant_names[baseline], analysis.directed)
