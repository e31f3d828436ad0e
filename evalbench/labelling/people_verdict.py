"""`PeopleVerdict`: a comparison as people would score it."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from evalbench._util.formats import signed
from evalbench._util.names import count
from evalbench.analysis.compared import Compared
from evalbench.analysis.people import PeopleDifference, PeopleLabels, has_drawn_pairs
from evalbench.display import people
from evalbench.display.tables import Sheet
from evalbench.errors import UsageError
from evalbench.labelling.given_labels import align_labels, name_of_saved


class PeopleVerdict(Sheet):
    """The difference between variants as people would score it. Get one from `Comparison.calibrate`.

    Attributes:
        variant: The one that the other attributes are about. Of several, it is the best of those that are better, else
            the worst of those that are worse, else the most promising.
        difference: The variant's mean minus the baseline's over all cases, with a 95% interval from `low` to `high`.
        verdict: `better`, `worse` or `unclear`. It allows for each batch so far, and for the number of variants.
        labels_needed: About how many more labels would give a verdict, if the difference stays as it is. It is 0 if
            there is one, and `None` if labels on every output would not.
        df: Those for each `variant`, with the `judge`'s own difference, the `labels` used and the outputs `skipped`.
    """

    def __init__(self, compared: Compared, judge: str | None, source: Any) -> None:
        self._analysis = analysis = compared.analysis
        name = name_of_saved([one._analysis for one in compared.experiments], source)
        if name is None and isinstance(source, str) and has_drawn_pairs(analysis, source):
            raise UsageError(f"The pairs that were drawn have no labels in {source!r} yet. add_labels saves them.")
        labels = align_labels(analysis, source) if name is None else compared.labels(name)
        baselines = compared.paired.baselines
        self._found = PeopleLabels(analysis, labels, name, judge).differences(baselines)
        if not self._found:
            raise UsageError(people.how_to_draw(name))
        names = analysis.results.variant_names
        self._lacking = [names[at] for at in baselines if at not in {one.variant for one in self._found}]
        lead = max(self._found, key=lambda one: people.interest(one.verdict, one.test.difference))
        self._lead = lead
        self.variant = names[lead.variant]
        self._tone = self.verdict = lead.verdict
        self.difference = lead.test.difference
        self.low, self.high = lead.test.interval
        self.labels_needed = lead.labels_needed
        self.df = pd.DataFrame(map(self._row, self._found))

    def _row(self, one: PeopleDifference) -> dict[str, Any]:
        names = self._analysis.results.variant_names
        return {
            "variant": names[one.variant],
            "baseline": names[one.baseline],
            "difference": one.test.difference,
            "low": one.test.interval[0],
            "high": one.test.interval[1],
            "verdict": one.verdict,
            "labels_needed": one.labels_needed,
            "judge": one.judged,
            "labels": one.labels,
            "skipped": one.skipped,
        }

    def _quotes(self) -> Sequence[str]:
        return ()

    def _sentences(self) -> Iterator[str]:
        lead = self._lead
        names = self._analysis.results.variant_names
        yield people.claim(lead, names[lead.baseline], names[lead.variant])
        lacking = f" There are too few labels for {'; '.join(self._lacking)}." if self._lacking else ""
        if evidence := (people.evidence(self._analysis, lead) + lacking).strip():
            yield evidence
        cases = count(int(lead.test.sizes.sum()), "case")
        yield f"The estimate is for all {cases}, in which {count(lead.differing, 'output differs', 'outputs differ')}."
        if lead.look > 1:
            yield f"The interval allows for a look after each of {lead.look} batches."

    def _tables(self) -> dict[str, pd.DataFrame]:
        rows = []
        for one in self._found:
            figures = (one.test.difference, *one.test.interval, one.judged)
            change, low, high, judged = (signed(value, is_rate=one.is_rate) for value in figures)
            row = {
                "Verdict": one.verdict,
                "People": change,
                "95% interval": f"{low.removesuffix(' pts')} to {high.removesuffix(' pts')}",
            }
            if one.judge is not None:
                row["Judge alone"] = judged
            rows.append(row | {"Labels": f"{one.labels:,}"})
        return {"Change from the baseline": pd.DataFrame(rows, self.df["variant"].tolist())}
