"""Live progress, in a notebook or a terminal."""

import sys
import textwrap
from dataclasses import replace
from html import escape
from time import monotonic
from typing import Any

from evalbench._util.formats import aligned, dollars, duration, number, one_line
from evalbench._util.names import count
from evalbench._util.notebook import in_notebook
from evalbench._util.reportable import FixedOutput, text_html
from evalbench._util.secrets import redact
from evalbench.core.progress import Progress, ProgressListener
from evalbench.display.failed_trials import failure_text

_MOST_SCORES_SHOWN = 4
_MOST_VARIANTS_SHOWN = 12
_MOST_FAILURES_SHOWN = 3


def progress_listener(shown: bool, *, in_background: bool = False) -> ProgressListener:
    """Beside other work, a terminal cannot be redrawn in place, and a notebook has a `JobView`."""
    if not shown or (in_background and in_notebook()):
        return _Quiet()
    if in_notebook():
        return _Notebook()
    return _Terminal() if sys.stderr.isatty() and not in_background else _Log()


def status_line(progress: Progress) -> str:
    return f"{one_line(progress.name)}: {status(progress)}"


def status(progress: Progress) -> str:
    parts = [f"{progress.done:,}/{progress.total:,} {progress.unit}"]
    if progress.errors:
        parts.append(count(progress.errors, "error"))
    if progress.new_calls or progress.cached_calls:
        cached = f", {progress.cached_calls:,} from the cache" if progress.cached_calls else ""
        parts.append(count(progress.new_calls, "new model call") + cached)
        parts.append("spend unknown" if progress.spent is None else f"{dollars(progress.spent)} spent")
        if progress.estimated_calls and progress.spent is not None:
            parts[-1] += f", with an estimate for {count(progress.estimated_calls, 'call')} cut off"
    if progress.state != "running":
        parts.append(f"{progress.state} after {duration(progress.seconds)}")
    elif progress.retrying:
        parts.append(f"trying again after: {one_line(progress.retrying)}")
    elif progress.waiting_for:
        parts.append(progress.waiting_for)
    elif progress.seconds_left is not None:
        parts.append(f"{duration(max(progress.seconds_left, 1))} left")
    return " · ".join(parts)


def mean_rows(progress: Progress) -> list[list[str]]:
    """A header, then each variant's running means. There are no rows before the first score."""
    scores = list(dict.fromkeys(score for means in progress.means.values() for score in means))[:_MOST_SCORES_SHOWN]
    if not scores:
        return []
    rows = [["mean" if progress.state == "finished" else "mean so far", *(one_line(score, 30) for score in scores)]]
    for variant, means in list(progress.means.items())[:_MOST_VARIANTS_SHOWN]:
        rows.append([one_line(variant, 40), *(number(means[score]) if score in means else "" for score in scores)])
    return rows


def _details(progress: Progress) -> str:
    """The running means, the latest failures and, unless it is among them, the latest error."""
    failures = [failure_text(failure) for failure in progress.failures[:_MOST_FAILURES_SHOWN]]
    lines = [aligned(mean_rows(progress))]
    if failures:
        lines += ["Latest failures:", *(f"  {one.variant}: {one.question} → {one.outcome}" for one in failures)]
    if progress.last_error and not any(one.is_error for one in failures):
        lines.append(f"Latest error: {one_line(progress.last_error)}")
    return redact("\n".join(filter(None, lines)))


class _Quiet:
    def update(self, progress: Progress) -> None:
        pass

    def notice(self, message: str) -> None:
        if not in_notebook():
            print(message, file=sys.stderr, flush=True)
            return
        from IPython.display import display

        metadata = FixedOutput(text_html(message), ["error"])._report_metadata()
        display({"text/plain": message}, metadata=metadata, raw=True)


class _Log(_Quiet):
    """A line now and then, for output that is not a terminal."""

    interval = 10.0

    def __init__(self) -> None:
        self._due = monotonic() + self.interval

    def update(self, progress: Progress) -> None:
        if progress.state != "running":
            self.finish(progress)
        elif monotonic() >= self._due:
            self._due = monotonic() + self.interval
            self.draw(progress)

    def draw(self, progress: Progress) -> None:
        self.notice(status_line(progress))

    def finish(self, progress: Progress) -> None:
        self.notice(status_line(progress))


class _Terminal(_Log):
    interval = 0.2

    def __init__(self) -> None:
        from rich.console import Console
        from rich.live import Live

        super().__init__()
        self._live = Live(console=Console(stderr=True), auto_refresh=False, transient=True)

    def draw(self, progress: Progress) -> None:
        from rich.console import Group
        from rich.progress_bar import ProgressBar
        from rich.text import Text

        bar = ProgressBar(progress.total, progress.done, width=40)
        self._live.start()
        self._live.update(Group(bar, Text(f"\n{status_line(progress)}\n{_details(progress)}")), refresh=True)

    def finish(self, progress: Progress) -> None:
        self._live.stop()
        self._live.console.out(textwrap.fill(status_line(progress), self._live.console.width), highlight=False)


class _Notebook(_Log):
    """One output that is redrawn in place. Unlike a widget, it leaves nothing dead in a saved notebook."""

    interval = 0.25
    _handle: Any = None

    def draw(self, progress: Progress) -> None:
        bar = f'<progress value="{progress.done}" max="{progress.total}" style="margin-right:.6em"></progress>'
        details = f'<pre style="margin:.3em 0 0;white-space:pre-wrap">{escape(_details(progress))}</pre>'
        self._show(progress, bar + escape(status_line(progress)) + details)

    def finish(self, progress: Progress) -> None:
        self._show(progress, f'<span style="opacity:.7">{escape(status_line(progress))}</span>')

    def _show(self, progress: Progress, html: str) -> None:
        from IPython.display import DisplayHandle

        without_errors = escape(status_line(replace(progress, retrying=None)))
        metadata = FixedOutput(f'<span style="opacity:.7">{without_errors}</span>')._report_metadata()
        bundle = {
            "text/plain": status_line(progress),
            "text/html": f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>',
        }
        if self._handle is None:
            self._handle = DisplayHandle()
            self._handle.display(bundle, metadata=metadata, raw=True)
        else:
            self._handle.update(bundle, metadata=metadata, raw=True)
