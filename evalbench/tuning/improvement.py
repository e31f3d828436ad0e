"""The `Improvement` that tells how a search went."""

from html import escape
from typing import Any, Generic, Literal, TypeVar

import pandas as pd

from evalbench._util.addresses import without_addresses
from evalbench._util.formats import aligned
from evalbench._util.printing import Printable
from evalbench._util.reportable import ReportOptions
from evalbench._util.secrets import redact
from evalbench.analysis.analysis import Analysis
from evalbench.analysis.stored import StoredResults
from evalbench.display.banner import banner_html, folded_html, result_html
from evalbench.display.listings import code_html, diff, diff_html, for_terminal
from evalbench.display.origins import AnalysisOutput
from evalbench.display.tables import rows_html
from evalbench.tasks.prompt import Prompt
from evalbench.tuning.candidates import Candidate
from evalbench.tuning.checked_search import CheckedSearch
from evalbench.tuning.wording import Rows, Wording
from evalbench.withholding.withheld import Withheld

E = TypeVar("E", bound=StoredResults)
"""`Experiment`, which lies above this package."""


class Improvement(Printable, AnalysisOutput, Generic[E]):
    """What `improve` found. Leave it as the last line of a cell to see the verdict, the change and the search.

    Attributes:
        verdict: `better` if the held-out cases show that the candidate beats the original, and otherwise `unclear`.
        candidate: The search's winner, whatever the verdict. It is `None` if nothing beat the original there.
        experiment: The search, on the training cases, with a variant for each version that was tried.
        final_check: The original against the candidate on the held-out cases, or `None` if they were not run.
        looks: How many different final checks have run any of these held-out cases, counting this one.
        trials: How many trials the search and the final check took, counting those that were saved or cached.
        spent: The dollars that this call paid for tasks, judges and rewrites, or `None` if a price is unknown.
    """

    def __init__(self, checked: CheckedSearch[Any], experiment_type: type[E]) -> None:
        search = checked.search
        check = checked.check
        runs = checked.runs
        self._search = search
        self._original: Candidate = search.original.candidate
        self._winner: Candidate = search.best.candidate
        self.verdict: Literal["better", "unclear"] = "better" if check and check.is_better else "unclear"
        self._chosen = self._winner if self.verdict == "better" else self._original
        self.candidate = None if search.best is search.original else self._winner.result
        store = runs.database.path
        data = checked.plan.cases
        self.experiment = experiment_type(search.results, store, data)
        self.experiment._reload()  # A proposal may have been paid for since the last trial.
        self.final_check = None if check is None else experiment_type(check.analysis.results, store, data)
        self.looks = check.looks if check else 0
        self.trials = runs.trials_run
        self.spent = None if runs.progress.spent is None else round(runs.progress.spent, 12)
        self._wording = Wording(checked, self.experiment._analysis)

    @property
    def task(self) -> Any:
        """What to run from now on: the candidate if the verdict is `better`, and otherwise the original."""
        return self._chosen.result

    @property
    def prompt(self) -> Prompt:
        """The same as `task`, where a `Prompt` was improved."""
        if not isinstance(self.task, Prompt):
            raise AttributeError(f"No Prompt was improved by itself. The result is in {self._chosen.terms.attribute}.")
        return self.task

    @property
    def values(self) -> dict[str, Any]:
        """The value that `task` has for each name in `tune`."""
        names = self._chosen.texts.keys() - {""}
        return {name: value for name, value in self.task.keywords.items() if name in names} if names else {}

    @property
    def code(self) -> str:
        """Python that makes the result. Keys are placeholders, and tools and a pydantic schema are used by name."""
        return self._code(shows_address=True)

    @property
    def df(self) -> pd.DataFrame:
        """A row for each version tried: its `score` on the training `cases`, and that of its predecessor, `rival`.

        `difference` is what the change added. It chose the winner, so it flatters the changes that were kept.
        """
        return pd.DataFrame(
            {
                "variant": one.variant,
                "change": one.candidate.reason,
                "cases": one.compared,
                "score": one.score,
                "rival": one.rival.variant if one.rival else None,
                "rival_score": one.rival_score,
                "difference": one.score - one.rival_score,
                "outcome": one.outcome,
            }
            for one in self._search.entries
        )

    def _code(self, *, shows_address: bool) -> str:
        return f"import evalbench as eb\n\n{self._chosen.code(shows_address=shows_address)}"

    def _diffs(self) -> dict[str, str]:
        """By title, for each part that changed."""
        before = self._original.texts
        diffs = {name: diff(before[name], text) for name, text in self._winner.texts.items()}
        return {self._wording.title_of_change(name): text for name, text in diffs.items() if text}

    def _tables(self, *, quotes_data: bool = True) -> dict[str, Rows]:
        return self._wording.tables(quotes_data=quotes_data)

    def _reported(self) -> Analysis:
        return self.experiment._analysis

    def _report_html(self, options: ReportOptions) -> str:
        return self._html(options, not Withheld(self._search.results.cases, options.columns).hides("prompt"))

    def _repr_html_(self) -> str:
        return self._html(None, quotes_data=True)

    def _html(self, options: ReportOptions | None, quotes_data: bool) -> str:
        """Under the banner is the change or, if none was found, the search. There are `options` in a report."""
        wording = self._wording

        def shown(text: str) -> str:
            return text if options is None else without_addresses(text)

        def titled(title: str, body: str) -> str:
            heading = f'<p style="margin:10px 0 4px;overflow-wrap:anywhere">{escape(shown(title))}</p>'
            return f'{heading}<div style="overflow-x:auto">{body}</div>'

        evidence = " ".join(wording.evidence(names_attributes=options is None))
        parts = [banner_html(wording.tone, wording.headline, evidence)]
        parts += [banner_html("worse", sentence) for sentence in wording.damage()]
        tables = {
            title: rows_html([[*map(shown, row)] for row in rows])
            for title, rows in self._tables(quotes_data=quotes_data).items()
        }
        if self.candidate is None:
            parts.append(titled(*tables.popitem()))
        elif quotes_data:
            parts += [titled(title, diff_html(shown(text))) for title, text in self._diffs().items()]
        else:
            parts.append("<p>The change was left out, because it can quote a hidden column.</p>")
        parts += [f"<p>⚠ {escape(shown(warning))}</p>" for warning in wording.warnings(options)]
        notes = "".join(f"<p>{escape(shown(note))}</p>" for note in wording.notes(options))
        parts += [folded_html(title, body) for title, body in {"Cost and notes": notes, **tables}.items()]
        if self.verdict == "better" and quotes_data:
            parts.append(folded_html("The result as code", code_html(self._code(shows_address=options is None))))
        return result_html(parts)

    def __repr__(self) -> str:
        wording = self._wording
        sections = self._diffs() | {title: aligned(rows) for title, rows in self._tables().items()}
        if self.verdict == "better":
            sections["The result as code"] = self.code
        said = [wording.headline, *wording.damage(), *wording.evidence(), *wording.warnings(), *wording.notes()]
        blocks = ["\n".join(said), *(f"{title}\n{body}" for title, body in sections.items())]
        return for_terminal(redact("\n\n".join(blocks)))
