"""Results as they may leave the machine: without addresses or code. Every export starts from these."""

from collections.abc import Mapping
from copy import copy
from dataclasses import fields, replace
from functools import lru_cache
from typing import Any

from evalbench._util.addresses import HIDDEN, URL, hosts_in, without_addresses
from evalbench._util.digests import digest
from evalbench._util.names import unique
from evalbench._util.secrets import redact
from evalbench.types.messages import Usage
from evalbench.types.results import Payer, Results, ScorerInfo, VariantInfo
from evalbench.types.scores import Score, ScorerResult
from evalbench.types.trial import Details, Trial, changing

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
        names[name] = unique(redact(URL.sub(HIDDEN, name)), names.values())

    @lru_cache(maxsize=1024)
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

    @changing
    def source(details: Details) -> Details:
        if details.spans or details.traceback:
            spans = tuple(
                replace(span, name=hide(span.name) if span.kind == "model" else span.name, error=error(span.error))
                for span in details.spans
            )
            details = replace(details, spans=spans, traceback=error(details.traceback) if code else None)
        return details

    def result(one: ScorerResult) -> ScorerResult:
        return one if one.is_complete else replace(one, scores=scores(one.scores), error=error(one.error))

    def trial(one: Trial) -> Trial:
        one = copy(one)
        one.variant, one.source = names[one.variant], source(one.source)
        if not all(given.is_complete for given in one.scored.values()):
            one.scored = {name: result(given) for name, given in one.scored.items()}
        one.error, one.earlier_errors = error(one.error), tuple(map(hide, one.earlier_errors))
        one.logged_scores = one.logged_scores and scores(one.logged_scores)
        return one

    spent: dict[Payer, Usage] = {}
    for (role, name, model), usage in results.spent.items():
        payer = Payer(role, names.get(name, name), hide(model))
        spent[payer] = spent[payer] + usage if payer in spent else usage
    changed: dict[str, Any] = {
        "variants": [*map(variant, results.variants)],
        "scorers": [*map(scorer, results.scorers)],
        "notes": [*map(hide, results.notes)],
        "spent": spent,
    }
    rest = {field.name: getattr(results, field.name) for field in fields(results) if field.name != "trials"}
    return Results(**rest | changed, trials=[*map(trial, results.trials)])
