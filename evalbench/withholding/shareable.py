"""Results as they may leave the machine: without addresses, code or hidden columns. Every export starts from these."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from evalbench._util.addresses import HIDDEN, URL, hosts_in, without_addresses
from evalbench._util.digests import digest
from evalbench._util.names import unique
from evalbench.analysis.analysis import Analysis
from evalbench.core.results import Payer, Payment, Results, ScorerInfo, VariantInfo
from evalbench.core.table import TrialTable
from evalbench.core.trial import Details
from evalbench.withholding.withheld import Withheld

NO_CODE = "# The code was left out."
NO_PROMPT = "The prompt was left out, because it could quote a hidden column."
_ROUTE = ("model", "base_url")


def shareable(results: Results, columns: Sequence[str] | None = None, *, code: bool = False) -> Results:
    """`columns` are the data columns to keep, by default all. A second pass changes nothing."""
    rules = _Rules(results, Withheld(results.cases, columns), code=code)
    return replace(
        results,
        name=URL.sub(HIDDEN, results.name),  # By default it is made from the variants' names.
        cases=rules.withheld.cases(),
        variants=[*map(rules.variant, results.variants)],
        scorers=[*map(rules.scorer, results.scorers)],
        table=rules.table(results.table),
        notes=[*map(rules.note, results.notes)],
        payments=[*map(rules.payment, results.payments)],
        draws=[replace(one, variant=rules.names[one.variant]) for one in results.draws if one.variant in rules.names],
    )


def shared_analysis(analysis: Analysis, columns: Sequence[str] | None, *, code: bool) -> Analysis:
    return analysis.with_results(shareable(analysis.results, columns, code=code))


def hosts_of(results: Results) -> set[str]:
    """Those of its models, agents and judges."""
    described = [
        one.parameters.get("base_url", "") if "model" in one.parameters else one.source for one in results.variants
    ]
    return hosts_in(" ".join([*described, *(one.source for one in results.scorers)]))


class _Rules:
    def __init__(self, results: Results, withheld: Withheld, *, code: bool) -> None:
        self.withheld = withheld
        self._code = code
        self.names: dict[str, str] = {}
        for name in results.variant_names:  # A grid names them after their models.
            self.names[name] = unique(URL.sub(HIDDEN, name), self.names.values())
        hosts = hosts_of(results)
        self.hide = lru_cache(maxsize=1024)(lambda text: without_addresses(text, hosts))

    def note(self, text: str) -> str:
        return self.withheld.note(self.hide(text))

    def variant(self, one: VariantInfo) -> VariantInfo:
        route = {name: self.hide(one.parameters[name]) for name in _ROUTE if name in one.parameters}
        may_quote = self.withheld.hides_template(one.columns)
        if one.is_code:
            source = one.source if self._code and not may_quote else NO_CODE
        elif "model" in route:
            source = NO_PROMPT if may_quote else one.source
        else:
            source = self.hide(one.source)
        return replace(
            one,
            name=self.names[one.name],
            source=source,
            parameters=one.parameters | route,
            axes={axis: URL.sub(HIDDEN, value) for axis, value in one.axes.items()},
            fingerprint=one.fingerprint if self._code else one.folded_fingerprint,
        )

    def scorer(self, one: ScorerInfo) -> ScorerInfo:
        """It keeps its source's digest, by which comparisons notice an edit."""
        one = replace(one, variants=[self.names.get(name, name) for name in one.variants])
        return one if self._code or one.is_labels or not one.source else replace(one, source=digest(one.source))

    def payment(self, one: Payment) -> Payment:
        role, name, model = one.payer
        return one._replace(payer=Payer(role, self.names.get(name, name), self.hide(model)))

    def table(self, table: TrialTable) -> TrialTable:
        return table.with_errors(self._error).with_scores(self.withheld.score).with_details(self._details)

    def _error(self, text: str) -> str:
        return self.withheld.error(self.hide(text))

    def _details(self, details: Details) -> Details:
        if not (details.spans or details.traceback or details.reasoning):
            return details
        spans = tuple(
            replace(
                span,
                name=self.hide(span.name) if span.kind == "model" else span.name,
                error=span.error and self._error(span.error),
            )
            for span in self.withheld.spans(details.spans)
        )
        shows_traceback = self._code and not self.withheld.hides("error")
        return details._replace(
            spans=spans,
            traceback=self._error(details.traceback) if details.traceback and shows_traceback else None,
            reasoning=None if self.withheld.hides("prompt") else details.reasoning,
        )
