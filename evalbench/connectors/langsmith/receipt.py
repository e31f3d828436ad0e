"""What an export returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from html import escape

from evalbench._util.names import count
from evalbench._util.reportable import Reportable, ReportOptions


@dataclass(repr=False)
class Receipt(Reportable):
    """What went to LangSmith this time, and where to see it.

    Attributes:
        url: The comparison view of all the variants, or the tracing project that was scored.
        links: Each variant's own experiment.
        runs: How many trials were sent, leaving out those that an earlier export sent.
        scores: The same, for feedback.
        left_out: Trials that did not run or met an outage. Export again after a resume.
    """

    url: str | None = None
    links: dict[str, str] = field(default_factory=dict)
    runs: int = 0
    scores: int = 0
    left_out: int = 0

    @property
    def counts(self) -> str:
        unfinished = f" Left out as unfinished: {count(self.left_out, 'trial')}." if self.left_out else ""
        return f"Sent {count(self.runs, 'run')} and {count(self.scores, 'score')}.{unfinished}"

    def _quotes(self) -> Sequence[str]:
        return ()

    def _report_html(self, options: ReportOptions) -> str:
        return f"<p>{self.counts}</p>"

    def _repr_html_(self) -> str:
        return f'<p>{self.counts} <a href="{escape(self.url or "")}" target="_blank">Open in LangSmith</a></p>'

    def __repr__(self) -> str:
        return f"{self.counts} {self.url}"
