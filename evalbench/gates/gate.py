"""What `Experiment.gate` checks, and how it reports."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from evalbench._util.formats import one_line
from evalbench._util.names import count
from evalbench._util.printing import Printable
from evalbench._util.reportable import Reportable, ReportOptions, text_html
from evalbench.analysis.analysis import Analysis
from evalbench.analysis.differences import Baselines
from evalbench.analysis.pairing import Paired, pair
from evalbench.errors import GateFailed, UsageError
from evalbench.gates import step_summary
from evalbench.gates.checks import Check, Limits, check_blind_spots, check_gaps, check_limits, check_regressions
from evalbench.withholding.withheld import without_names


@dataclass(frozen=True, repr=False)
class Gate(Printable, Reportable):
    """The checks of a gate that passed."""

    name: str
    checks: Sequence[Check]
    notes: Sequence[str] = ()
    _columns: Sequence[str] = ()

    def _quotes(self) -> Sequence[str]:
        return self._columns

    def _report_html(self, options: ReportOptions) -> str:
        """Only a check that fails quotes data, and then there is no gate to show."""
        hidden = [name for name in self._columns if options.hides([name])]
        return text_html(repr(replace(self, notes=[without_names(note, hidden) for note in self.notes])))

    def __repr__(self) -> str:
        failed = sum(not check.passed for check in self.checks)
        outcome = f"failed {failed} of" if failed else "passed"
        lines = (
            f"  {'✓' if passed else '✗'} {one_line(text, 400)}"
            for passed, text in sorted(self.checks, key=lambda c: c.passed)
        )
        notes = (f"Note: {one_line(note, 400)}" for note in self.notes)
        return "\n".join([f"{one_line(self.name)} {outcome} {count(len(self.checks), 'check')}:", *lines, *notes])


@dataclass(frozen=True)
class Rules:
    limits: Limits
    baseline: int | Analysis | None
    max_drop: float | None
    allow_gaps: bool


def gate(analysis: Analysis, variant: str | None, rules: Rules, describe: Callable[[], str]) -> Gate:
    """`describe` gives the experiment as text, for GitHub Actions."""
    if rules.limits == Limits() and rules.baseline is None:
        raise UsageError("A gate needs something to check: a minimum score, a maximum, or a baseline.")
    if rules.max_drop is not None and rules.baseline is None:
        raise UsageError("max_drop needs a baseline.")
    everyone = [position for position in range(len(analysis.results.variants)) if position != rules.baseline]
    gated = everyone if variant is None else [analysis.variant(variant)]
    if not gated or rules.baseline in gated:
        raise UsageError("A variant cannot be its own baseline. Name another, or pass an earlier experiment.")
    if isinstance(rules.baseline, Analysis):
        paired = pair([rules.baseline, analysis], None)
        checks, notes = _checks_across(rules.baseline, analysis, paired, gated, rules), paired.notes
    else:
        checks, notes = _checks_within(analysis, rules.baseline, gated, rules), []
    result = Gate(analysis.results.name, list(dict.fromkeys(checks)), notes, analysis.results.cases.columns)
    if step_summary.is_wanted():
        step_summary.summarise_text("evalbench gate", f"{result!r}\n\n{describe()}")
    if not all(check.passed for check in result.checks):
        raise GateFailed(repr(result))
    return result


def _checks_within(analysis: Analysis, baseline: int | None, gated: Sequence[int], rules: Rules) -> Iterator[Check]:
    yield from _own_checks(analysis, gated, analysis.results.variant_names, rules)
    if baseline is not None:
        yield from _baseline_checks(analysis, dict.fromkeys(gated, baseline), rules)


def _checks_across(
    earlier: Analysis, analysis: Analysis, paired: Paired, gated: Sequence[int], rules: Rules
) -> Iterator[Check]:
    """Every line calls a variant what `compare` does."""
    offset = len(earlier.results.variants)
    yield from _own_checks(analysis, gated, paired.analysis.results.variant_names[offset:], rules)
    if (unmatched := len(earlier.results.cases) - len(paired.analysis.results.cases)) and not rules.allow_gaps:
        if earlier.results.cases.id_column and analysis.results.cases.id_column:
            advice = "Run them too, or pass allow_gaps=True"
        else:
            advice = "If their inputs were edited, give both runs an id= column. Or pass allow_gaps=True"
        yield Check(False, f"{count(unmatched, 'case')} of the baseline could not be compared. {advice}")
    baselines = {offset + variant: paired.baselines[offset + variant] for variant in gated}
    yield from _baseline_checks(paired.analysis, baselines, rules)


def _own_checks(analysis: Analysis, gated: Sequence[int], names: Sequence[str], rules: Rules) -> Iterator[Check]:
    limited = [analysis.score(name) for name in (*rules.limits.min_scores, *rules.limits.max_scores)]
    needed = limited if rules.baseline is None else limited + analysis.directed
    for variant in gated:
        yield from check_limits(analysis, variant, names[variant], rules.limits)
        if not rules.allow_gaps:
            yield from check_gaps(analysis, variant, names[variant], needed)


def _baseline_checks(analysis: Analysis, baselines: Baselines, rules: Rules) -> Iterator[Check]:
    yield from check_regressions(analysis, baselines, rules.max_drop)
    yield from check_blind_spots(analysis, baselines, allow_gaps=rules.allow_gaps)
    for baseline in () if rules.allow_gaps else set(baselines.values()):
        yield from check_gaps(analysis, baseline, analysis.results.variant_names[baseline], analysis.directed)
