"""Themes: named groups of failures, or of people's notes."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from evalbench.diagnosis.findings.failures import Failures
from evalbench.diagnosis.findings.finding import Finding, agree, quote
from evalbench.engine.arguments import main_input
from evalbench.errors import UsageError
from evalbench.models.model import Model
from evalbench.scorers.judges.judge import State, judge
from evalbench.scorers.judges.questions import yes_no


class Theme(NamedTuple):
    name: str
    description: str = ""
    fix: str = ""

    @property
    def text(self) -> str:
        return f"{self.name}: {self.description}" if self.description else self.name


@dataclass(frozen=True)
class Themes:
    """`members` and the `reasons` for them go by the trials' positions. `model` sorted them, if any did.

    `notes` say how that went, and `is_partial` that some of the failures were not sorted.
    """

    failures: Failures
    members: Mapping[Theme, Collection[int]]
    reasons: Mapping[int, str | None]
    model: Model | None = None
    notes: Sequence[str] = field(default_factory=list)
    is_partial: bool = False

    @cached_property
    def findings(self) -> dict[Finding, Theme]:
        """One for each theme and variant."""
        kind = "theme" if self.model is None else "model-labelled theme"
        findings = {}
        for side in self.failures.variants:
            own = set(side.positions(side.failed).tolist())
            for theme, members in self.members.items():
                trials = sorted(own.intersection(members))
                if not trials:
                    continue
                claim = f"{agree(trials, 'fits', 'fit')} the {kind} {quote(theme.name)}"
                claim += f": {theme.description}" if theme.description else "."
                step = f"The model suggests: {theme.fix}" if theme.fix else "Read a few to check the theme."
                finding = side.finding("theme", "theme", trials, claim, step, side.total)
                if self.is_partial:
                    finding.text = f"At least {finding.text}"
                findings[finding] = theme
        return findings

    def replacing(self, old: Collection[Theme], new: Theme) -> "Themes":
        """With one theme that has the members of all the `old` ones."""
        members = {theme: trials for theme, trials in self.members.items() if theme not in old}
        if any(theme.name.casefold() == new.name.casefold() for theme in members):
            raise UsageError(f"Another theme is called {new.name!r}. To join the two, use merge.")
        members[new] = [position for theme in old for position in self.members[theme]]
        return replace(self, members=members)

    def judge(self, finding: Finding, model: str | Model | None, state: State | None) -> judge:
        model = model or self.model
        if model is None:
            raise UsageError("No model found these themes, so name one for the judge, as in judge(0, model=...).")
        theme = self.findings[finding]
        question = yes_no(f"Does the output make this mistake? {theme.text}", higher_is_better=False)
        name = re.sub(r"\W+", "_", theme.name.lower()).strip("_") or "theme"
        return judge({name: question}, model=model, state=state or self._state(finding))

    def _state(self, finding: Finding) -> list[str]:
        """Beside recorded outputs, any column but the question could be people's verdict on them."""
        results = self.failures.analysis.results
        cases = results.cases
        read = results.variant(results.trials[finding.trials[0]].variant).columns
        state = [name for name in cases.inputs if read is None or name in read]
        if not state and (question := main_input(cases)) is not None:
            state.append(question)
        if self.failures.expected:
            state.append("expected")
        state.append("output")
        if any(results.trials[at].tool_calls for at in finding.trials):
            state.append("tool_calls")
        return state
