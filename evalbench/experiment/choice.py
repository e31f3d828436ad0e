"""`Choice`: the result of `Experiment.cheapest`."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from evalbench._util.files import require_replaceable, write_text
from evalbench._util.formats import aligned, one_line
from evalbench._util.printing import Printable
from evalbench._util.reportable import ReportOptions
from evalbench._util.secrets import redact
from evalbench.analysis.analysis import Analysis
from evalbench.cascades import view
from evalbench.cascades.cascade import cascade
from evalbench.cascades.search import Search
from evalbench.cascades.wording import Wording
from evalbench.display.display import Display
from evalbench.display.origins import AnalysisOutput
from evalbench.errors import UsageError
from evalbench.withholding.shareable import shared_analysis


class Choice(Printable, AnalysisOutput):
    """The cheapest setup that is proved as good. Leave it as the last line of a cell to see it among all the options.

    Get one from `Experiment.cheapest`. Where nothing cheaper is proved, it is the baseline.

    Attributes:
        name: A variant's name, or a cascade's rule in words.
        baseline: The name of the variant that it was compared with.
        saving: The share of the baseline's cost, or latency, that it saves.
        difference: Its score minus the baseline's, on these cases.
        low: The worst that this difference could really be. It is the upper bound for a score where lower is better.
        cases_needed: Where nothing is proved, about how many cases would settle the most promising option.
    """

    def __init__(
        self,
        analysis: Analysis,
        search_in: Callable[[Analysis], Search],
        tasks: Mapping[str, Any],
        share: Callable[..., Display],
    ) -> None:
        self._search = search = search_in(analysis)
        self._search_in = search_in
        self._tasks = tasks
        self._share = share
        self._words = Wording(search, search.analysis.results.variant_names)
        self.name = self._words.name(search.chosen)
        self.baseline = self._words.name(search.unchanged)
        self.saving = search.chosen.saving
        self.difference = search.chosen.quality.difference
        self.low = search.chosen.worst
        self.cases_needed = search.promising[1] if search.promising else None

    @property
    def task(self) -> Any:
        """What to use, in `run` or in your own code: a `cascade`, or the task of one variant.

        Tasks are not saved, so an experiment that was reopened has none. `code` then says which to pass.
        """
        rule = self._search.chosen.rule
        names = [self._words.names[at] for at in rule.variants]
        if any(name not in self._tasks for name in names):
            raise UsageError(f"This experiment was reopened, and tasks are not saved. Pass them in:\n\n{self.code}")
        *first, last = (self._tasks[name] for name in names)
        return cascade(first, last, min_confidence=rule.min_confidence) if first else last

    @property
    def code(self) -> str:
        """Python that makes `task`. Prompts are written out with placeholders for keys, and functions go by name."""
        return view.rule_code(self._search.chosen.rule, self._words.names, self._tasks)

    @property
    def df(self) -> pd.DataFrame:
        """A row for each `option`, with its `saving`, `mean`, `difference` and `low`, and whether it is `proved`.

        `cost` and `latency` are means per trial, and `handed_over` is the share of trials that go on to the baseline.
        A threshold is proved only if all the more cautious ones are, so `low` alone does not tell.
        """
        return view.options_frame(self._search)

    def chart(self) -> Any:
        """Quality against cost for all the options, with those that are proved and the choice. An Altair chart."""
        from evalbench.cascades.chart import options_chart
        from evalbench.display.charts.output import offline

        return offline(options_chart(self._words))

    def to_html(
        self,
        path: str | os.PathLike[str],
        *,
        title: str | None = None,
        note: str | None = None,
        volume: int | None = None,
        columns: Sequence[str] | None = None,
        code: bool = False,
    ) -> Path:
        """Write one page for the person who decides, with the engineer's tables folded below. It needs no network.

            choice.to_html("decision.html", title="Can support use the small model?", volume=400_000)

        The arguments are those of `Experiment.to_html`.
        """
        from evalbench.sharing.decision import Reader, Recommendation, decision_html
        from evalbench.sharing.report import report_html

        target = Path(path).expanduser()
        require_replaceable(target)
        shown = self._share(columns, code=code)
        current = self._made_again(shown.analysis.whole)
        search = current._search
        reader = Reader(title or f"Can we lower the {search.measure}?", note, volume)
        words = Wording(search, shown.analysis.results.variant_names, is_shared=True)
        option = search.considered
        recommendation = Recommendation(
            headline=words.headline,
            explanation=words.explanation,
            is_change=bool(search.proved),
            pair=shared_analysis(search.replay.beside(option.rule, search.baseline), columns, code=False),
            names=(words.name(search.unchanged), words.short_name(option)),
            score_name=search.score.name,
            baseline_mean=option.quality.baseline_mean,
            difference=option.quality.difference,
            possible_drop=-option.low,
            cost=option.usage("cost"),
            latency=option.usage("latency"),
            method=[*words.method(option), *words.cautions()],
            accepted_drop=search.max_drop,
            labelled=search.labelled,
        )
        details = current._report_html(
            ReportOptions(None if columns is None else [*shown.analysis.results.cases.columns], code)
        )
        return write_text(target, report_html(shown, title, decision_html(recommendation, reader), details))

    def _made_again(self, analysis: Analysis) -> "Choice":
        """The experiment may have gained labels or scores, which the page's tables would show."""
        if analysis is self._search.analysis:
            return self
        again = Choice(analysis, self._search_in, self._tasks, self._share)
        if (again.name, again.baseline) != (self.name, self.baseline):
            raise UsageError("The experiment has changed, and this is no longer its choice. Call cheapest again.")
        return again

    @cached_property
    def _pair(self) -> Analysis:
        return self._search.replay.beside(self._search.chosen.rule, self._search.baseline)

    def _reported(self) -> Analysis:
        return self._search.analysis

    def _report_html(self, options: ReportOptions) -> str:
        """Its code has only the rule, since a prompt can quote a hidden column."""
        search = self._search
        names = shared_analysis(search.analysis, options.columns, code=False).results.variant_names
        words = Wording(search, names, is_shared=True)
        warnings = view.warnings(words, shared_analysis(self._pair, options.columns, code=False))
        return view.choice_html(words, warnings, view.rule_code(search.chosen.rule, names, {}) if options.code else "")

    def _repr_html_(self) -> str:
        return view.choice_html(self._words, view.warnings(self._words, self._pair), self.code)

    def __repr__(self) -> str:
        words = self._words
        sentences = [words.headline, words.explanation, words.usage, *view.warnings(words, self._pair)]
        table = aligned([[one_line(cell, 70) for cell in row] for row in view.main_options(words)])
        return redact("\n".join([*(one_line(sentence, 1000) for sentence in sentences if sentence), "", table]))
