"""Results as they may leave the machine: without keys, addresses or code. Every export starts from these."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache

from evalbench._util.addresses import HIDDEN, URL, hosts_in, without_addresses
from evalbench._util.names import unique
from evalbench._util.secrets import digest, without_keys
from evalbench.types.messages import Usage
from evalbench.types.results import Payer, Results, ScorerInfo, VariantInfo
from evalbench.types.scores import Score
from evalbench.types.trial import Trial

NO_CODE = "# The code was left out."
_ROUTE = ("model", "base_url")


def shareable(results: Results, *, code: bool = False) -> Results:
    """A second pass changes nothing. A scorer keeps its source's digest, by which comparisons notice an edit."""
    described = [
        one.parameters.get("base_url", "") if "model" in one.parameters else one.source for one in results.variants
    ]
    hosts = hosts_in(" ".join([*described, *(one.source for one in results.scorers)]))
    names: dict[str, str] = {}
    for name in results.variant_names:  # A grid names them after their models.
        names[name] = unique(URL.sub(HIDDEN, name), names.values())

    @cache
    def hide(text: str) -> str:
        return without_addresses(text, hosts)

    def error(text: str | None) -> str | None:
        return text and hide(text)

    def scores(given: Mapping[str, Score]) -> dict[str, Score]:
        return {name: replace(one, error=hide(one.error)) if one.error else one for name, one in given.items()}

    def variant(one: VariantInfo) -> VariantInfo:
        parameters = one.parameters | {name: hide(one.parameters[name]) for name in _ROUTE if name in one.parameters}
        one = replace(one, name=names[one.name], parameters=parameters)
        one.axes = {axis: URL.sub(HIDDEN, value) for axis, value in one.axes.items()}
        if not one.is_code:
            one.source = one.source if "model" in parameters else hide(one.source)  # A prompt's template stays whole.
        if not code:
            one.source, one.fingerprint = NO_CODE if one.is_code else one.source, one.folded_fingerprint
        return one

    def scorer(one: ScorerInfo) -> ScorerInfo:
        return one if code or one.is_labels or not one.source else replace(one, source=digest(one.source))

    def trial(one: Trial) -> Trial:
        details = one.details
        if details.spans or details.traceback:
            spans = tuple(
                replace(span, name=hide(span.name) if span.kind == "model" else span.name, error=error(span.error))
                for span in details.spans
            )
            details = replace(details, spans=spans, traceback=error(details.traceback) if code else None)
        scored = {
            name: result
            if result.is_complete
            else replace(result, scores=scores(result.scores), error=error(result.error))
            for name, result in one.scored.items()
        }
        logged = one.logged_scores and scores(one.logged_scores)
        one = replace(one, earlier_errors=tuple(map(hide, one.earlier_errors))) if one.earlier_errors else one
        return replace(
            one, variant=names[one.variant], error=error(one.error), source=details, scored=scored, logged_scores=logged
        )

    spent: dict[Payer, Usage] = {}
    for (role, name, model), usage in results.spent.items():
        payer = Payer(role, names.get(name, name), hide(model))
        spent[payer] = spent[payer] + usage if payer in spent else usage
    return without_keys(
        replace(
            results,
            variants=[*map(variant, results.variants)],
            scorers=[*map(scorer, results.scorers)],
            trials=[*map(trial, results.trials)],
            notes=[*map(hide, results.notes)],
            spent=spent,
        )
    )
