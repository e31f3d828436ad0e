"""Improving a prompt, and the `Improvement` that tells how it went."""

import re
from collections.abc import Callable, Iterable, Iterator
from html import escape
from typing import TYPE_CHECKING, Literal

import pandas as pd

from evalbench._util.addresses import without_addresses
from evalbench._util.formats import aligned, dollars, number, one_line
from evalbench._util.names import count
from evalbench._util.printing import Printable
from evalbench._util.reportable import ReportOptions
from evalbench._util.secrets import redact
from evalbench.analysis.analysis import Analysis
from evalbench.analysis.differences import usage_change
from evalbench.core.results import Results
from evalbench.display.listings import code_html, diff, diff_html, for_terminal
from evalbench.display.notes import scorer_errors, warnings
from evalbench.display.origins import AnalysisOutput
from evalbench.display.progress import progress_listener
from evalbench.display.tables import rows_html
from evalbench.display.verdicts import evidence
from evalbench.engine.plan import Plan
from evalbench.errors import UsageError
from evalbench.models.model import Model
from evalbench.store.opening import open_store
from evalbench.tasks.prompt import Prompt
from evalbench.tuning.checked_search import CheckedSearch
from evalbench.tuning.final_check import FinalCheck
from evalbench.tuning.prompts.candidates import PromptCandidate
from evalbench.tuning.prompts.code import prompt_code
from evalbench.tuning.prompts.proposer import PromptProposer
from evalbench.tuning.prompts.rewriter import Rewriter
from evalbench.tuning.runs import Runs
from evalbench.withholding.shareable import shareable, shared_analysis
from evalbench.withholding.withheld import Withheld

if TYPE_CHECKING:
    from evalbench.experiment.experiment import Experiment

_ROLE = re.compile(r"(?:\A|\n\n)(\[[a-z]+\])\n")
_USAGE: dict[str, Callable[[float], str]] = {
    "input_tokens": "{:,.0f} input tokens".format,
    "output_tokens": "{:,.0f} output tokens".format,
    "cost": dollars,
}


class Improvement(Printable, AnalysisOutput):
    """What `improve` found. Leave it as the last line of a cell to see the verdict, the change and the search.

    Attributes:
        verdict: `better` if the held-out cases show that the candidate beats the original, and otherwise `unclear`.
        prompt: The prompt to use: the candidate if the verdict is `better`, and otherwise the original.
        candidate: The search's winner, whatever the verdict. It is `None` if nothing beat the original there.
        experiment: The search, on the training cases, with a variant for each prompt that was tried.
        final_check: The original against the candidate on the held-out cases, or `None` if they were not run.
        looks: How many different final checks have run any of these held-out cases, counting this one.
        trials: How many trials the search and the final check took, counting those that were saved or cached.
        spent: The dollars that this call paid for prompts, judges and rewrites, or `None` if a price is unknown.
    """

    def __init__(self, checked: CheckedSearch[PromptCandidate], experiment_type: type["Experiment"]) -> None:
        search = checked.search
        check = checked.check
        runs = checked.runs
        self._search = search
        self._check = check
        self._notes = list(checked.notes())
        original = search.original.candidate.task
        best = search.best.candidate.task
        self.verdict: Literal["better", "unclear"] = "better" if check and check.is_better else "unclear"
        self.prompt = best if self.verdict == "better" else original
        self.candidate = None if best is original else best
        store = runs.database.path
        data = checked.plan.cases
        self.experiment = experiment_type(search.results, store, data)
        self.experiment._reload()  # A proposal may have been paid for since the last trial.
        self.final_check = None if check is None else experiment_type(check.analysis.results, store, data)
        self.looks = check.looks if check else 0
        self.trials = runs.trials_run
        self.spent = None if runs.progress.spent is None else round(runs.progress.spent, 12)

    @property
    def code(self) -> str:
        """Python that makes `prompt`. Keys are placeholders, and tools and a pydantic schema are used by name."""
        return f"import evalbench as eb\n\n{prompt_code(self.prompt)}"

    @property
    def df(self) -> pd.DataFrame:
        """A row for each prompt tried: its `score` on the training `cases`, and that of its predecessor, `rival`."""
        return pd.DataFrame(
            {
                "variant": one.variant,
                "change": one.candidate.reason,
                "cases": one.compared,
                "score": one.score,
                "rival": one.rival.variant if one.rival else None,
                "rival_score": one.rival_score,
                "outcome": one.outcome,
            }
            for one in self._search.entries
        )

    def _headlines(self) -> Iterator[str]:
        """The verdict, and any damage to another score."""
        if (check := self._check) is not None:
            primary, *others = check.differences
            change = f"{check.change} that the search never saw"
            if self.verdict == "better":
                yield f"The new prompt is better: {change}."
            elif primary.verdict == "worse":
                yield f"The candidate won the search, but is worse than the original: {change}."
            else:
                yield f"It is unclear whether the candidate is better: {change}."
            for other in others:
                if other.verdict == "worse":
                    yield f"The candidate is worse on {other.score.name}: {evidence(check.analysis, other)}"
        elif self.candidate is not None:
            yield "It is unclear whether the candidate is better, so .prompt is the original."
        elif self._search.lacks_money and not self._tested:
            yield "The budget was too small to test a candidate, so .prompt is the original."
        else:
            yield "No better prompt was found, so .prompt is the original."

    @property
    def _tested(self) -> int:
        return sum(entry.compared > 0 for entry in self._search.entries[1:])

    def _sentences(self, options: ReportOptions | None = None, *, with_notes: bool = True) -> Iterator[str]:
        """With `options`, they quote only what may leave the machine."""

        def shown(whole: Analysis) -> Analysis:
            return whole if options is None else shared_analysis(whole, options.columns, code=False)

        if self._check is not None:
            yield from self._final_sentences(self._check, shown(self._check.analysis))
        elif self.candidate is not None:
            yield "The budget had too little left for a final check. The search's winner is in .candidate."
        elif self._tested:
            within = " within the budget" if self._search.lacks_money else ""
            yield f"No candidate beat it on the training cases{within}, so the held-out cases were not run."
        tried = count(self._tested, "candidate")
        ending = self._search.ending
        cost = "" if not self.spent else f" This call spent {dollars(self.spent)}."
        yield f"The search tested {tried} and ended because {ending}. It all took {count(self.trials, 'trial')}.{cost}"
        analysis = shown(self.experiment._analysis)
        if with_notes and not analysis.hidden_columns:
            yield from self._notes
        yield from (f"In the search, {problem}" for problem in scorer_errors(analysis))
        if analysis.primary is not None and analysis.primary.broken.any():
            yield "The search counts a missing score as the worst score for a candidate, and as the best for its rival."

    def _final_sentences(self, check: FinalCheck, analysis: Analysis) -> Iterator[str]:
        yield from check.evidence()
        yield from (f"In the final check, {warning}" for warning in warnings(analysis))
        if self.verdict != "better":
            yield "So .prompt is still the original. The search's winner is in .candidate."
        changes = {name: usage_change(analysis, name, 1, 0) for name in _USAGE if analysis.has(name)}
        parts = [
            f"{_USAGE[name](after)} (was {_USAGE[name](before).split()[0]})"
            for name, (before, after) in changes.items()
            if before + after > 0
        ]
        if parts:
            yield f"Per trial, the candidate takes {'; '.join(parts)}."

    def _diff(self, results: Results) -> str:
        prompts = {info.name: info.description for info in results.variants}
        return diff(*(_ROLE.sub(r"\n\1 ", prompts[name]).strip() for name in ("original", self._search.best.variant)))

    def _rows(self) -> list[list[str]]:
        primary = self.experiment._analysis.primary
        is_rate = bool(primary and primary.is_rate)
        rows = [["prompt", "change", "cases", primary.name if primary else "score", "against", "outcome"]]
        for one in self._search.entries:
            rival = f"{number(one.rival_score, is_rate=is_rate)} for {one.rival.variant}" if one.rival else ""
            cells = one.variant, one.candidate.reason, f"{one.compared:,}", number(one.score, is_rate=is_rate)
            rows.append([one_line(cell, 120) for cell in (*cells, rival if one.compared else "", one.outcome)])
        return rows

    def _reported(self) -> Analysis:
        return self.experiment._analysis

    def _report_html(self, options: ReportOptions) -> str:
        results = self._search.results
        sentences = [*map(without_addresses, self._sentences(options))]
        rows = [[*map(without_addresses, row)] for row in self._rows()]
        if Withheld(results.cases, options.columns).hides("prompt"):
            if self.candidate is not None:
                sentences.append("The new prompt was left out, because it can quote a hidden column.")
            return self._html(sentences, "", [[name, *figures] for name, _, *figures, _ in rows], "")
        code = f"import evalbench as eb\n\n{prompt_code(self.prompt, shows_address=False)}"
        return self._html(sentences, self._diff(shareable(results)), rows, code)

    def _repr_html_(self) -> str:
        return self._html(self._sentences(), self._diff(self._search.results), self._rows(), self.code)

    def _html(self, sentences: Iterable[str], change: str, rows: list[list[str]], code: str) -> str:
        sections = {
            "The change": change and diff_html(change),
            "The search, on the training cases": rows_html(rows),
            "The new prompt as code": self.verdict == "better" and code and code_html(code),
        }
        parts = [f"<p><strong>{escape(headline)}</strong></p>" for headline in self._headlines()]
        parts += [f"<p>{escape(sentence)}</p>" for sentence in sentences]
        parts += [f'<p style="margin-top:1em"><b>{title}</b></p>{body}' for title, body in sections.items() if body]
        return redact(f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>')

    def __repr__(self) -> str:
        sections = {
            "The change": self._diff(self._search.results),
            "The search, on the training cases": aligned(self._rows()),
            "The new prompt as code": self.verdict == "better" and self.code,
        }
        text = "\n".join([*self._headlines(), *self._sentences()])
        parts = [text, *(f"{title}\n{body}" for title, body in sections.items() if body)]
        return for_terminal(redact("\n\n".join(parts)))


def improve_prompt(
    plan: Plan, prompt: Prompt, model: str | Model | None, max_trials: int, holdout: float
) -> CheckedSearch[PromptCandidate]:
    plan.check()
    if not prompt.variables:
        raise UsageError("The prompt reads no column, so every case is the same. Add one, as in {{ question }}.")
    runs = Runs(plan.settings, open_store(), progress_listener(plan.settings.progress), max_trials)
    rewriter = None if model is None else Rewriter(model, runs.database, plan.settings, runs)
    checked = CheckedSearch(plan, PromptCandidate(prompt), PromptProposer(rewriter), holdout, runs)
    checked.run()
    return checked
