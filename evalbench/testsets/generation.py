"""`generate`: a test set from documents."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle, islice
from numbers import Real
from typing import Any

import pandas as pd

from evalbench._util.formats import one_line
from evalbench._util.frames import frame
from evalbench._util.names import count, require_count
from evalbench._util.secrets import redact
from evalbench._util.tracebacks import describe
from evalbench.data.cases import PASSAGE
from evalbench.display.progress import progress_listener
from evalbench.engine.model_calls import ModelCalls
from evalbench.engine.plan import Settings
from evalbench.errors import ModelError, UsageError
from evalbench.models.model import Model
from evalbench.store.opening import open_store
from evalbench.testsets.passages import Documents, Passage
from evalbench.testsets.questions import Draft, QuestionWriter, is_near_copy

_TRIES_FOR_A_CASE = 4
_MOST_DROPPED_IN_A_ROW = 16


def generate(
    documents: Any,
    *,
    model: str | Model,
    n: int,
    unanswerable: float = 0.0,
    focus: str | None = None,
    budget: float | None = None,
    concurrency: int = Settings.concurrency,
    progress: bool = True,
    **params: Any,
) -> pd.DataFrame:
    """Have a model write questions, with their answers, from your documents. `review` lets you go through them.

        cases = eb.generate("help/*.md", model="openai/gpt-6-luna", n=100)

    Each row has a `question`, its `expected` answer, a `quote` that was found in the document, and that document's
    `source`. `generated` marks it as model-written, and `run` counts the cases of one `generated_passage` as a cluster.
    It prints what it dropped and skipped, which `.attrs` has in full. Replies are cached.

    Args:
        documents: A folder, file or glob of Markdown, text, HTML or PDF; a list of texts or paths; a dict of texts by
            source; or a DataFrame with a `text` column, and a `source` or `id`.
        n: How many cases. It gives fewer, and says so, if the model cannot write that many sound ones.
        unanswerable: The share of questions that the documents do not answer. They have no `quote` or `source`.
        focus: What to ask about, or how, in your own words.
        budget: The most dollars to spend. `concurrency` and `progress` are as for `run`.
        **params: Sent to the model.
    """
    require_count("n", n)
    if not (isinstance(unanswerable, Real) and 0 <= unanswerable <= 1):
        raise UsageError(f"unanswerable is a share from 0 to 1, not {unanswerable!r}.")
    settings = Settings(budget=budget, concurrency=concurrency, progress=progress)
    read = Documents(documents)
    writer = QuestionWriter(read, Model.of(model), focus, params)
    drafts = _Drafts(read.passages, ModelCalls("generate", open_store(), settings))
    without_answer = round(n * unanswerable)
    drafts.add(writer.answerable, n - without_answer)
    drafts.add(writer.unanswerable, without_answer)
    report = redact(" ".join(filter(None, [drafts.report(n), read.remark])))
    if not drafts.kept:
        raise ModelError(report)
    print(report)
    table = drafts.table()
    table.attrs["skipped"] = read.skipped
    return table


class _Drafts:
    """Goes round the passages until enough of the model's drafts have been kept."""

    def __init__(self, passages: Sequence[Passage], calls: ModelCalls) -> None:
        self.kept: list[Draft] = []
        self._dropped: list[Draft] = []
        self._passages = passages
        self._calls = calls
        self._last_error = ""

    def add(self, write: Callable[[Passage, Sequence[str]], Draft], wanted: int) -> None:
        """Each kind of question starts at the first passage, so that more of one leaves the other as it was."""
        calls = self._calls
        upcoming = cycle(self._passages)
        asked: dict[Passage, list[str]] = defaultdict(list)
        goal = len(self.kept) + wanted
        tries_left = max(wanted * _TRIES_FOR_A_CASE, _MOST_DROPPED_IN_A_ROW)
        dropped_in_a_row = 0
        while len(self.kept) < goal and tries_left and dropped_in_a_row < _MOST_DROPPED_IN_A_ROW:
            if calls.is_out_of_budget:
                return
            # No passage comes twice in a round, and the first is short, so that a model that cannot do it costs little.
            size = min(goal - len(self.kept), tries_left, len(self._passages))
            passages = list(islice(upcoming, size if self.kept else min(size, _MOST_DROPPED_IN_A_ROW)))
            jobs = [partial(write, passage, tuple(asked[passage])) for passage in passages]
            written = len(self.kept) + len(self._dropped)
            title = f"generate, from draft {written + 1:,}" if written else "generate"
            outcomes = calls.run(title, jobs, progress_listener(calls.settings.progress))
            tries_left -= len(jobs)
            for position, (draft, error) in sorted(outcomes.items()):
                if error:
                    self._last_error = one_line(describe(error))
                    draft = Draft(passages[position], flaw="the model gave no usable reply")
                asked[draft.passage].append(draft.question)
                dropped_in_a_row = 0 if self._take(draft) else dropped_in_a_row + 1

    def _take(self, draft: Draft) -> bool:
        if draft.flaw is None and any(is_near_copy(draft, other) for other in self.kept):
            draft.flaw = "the question is nearly the same as another"
        (self._dropped if draft.flaw else self.kept).append(draft)
        return draft.flaw is None

    def report(self, wanted: int) -> str:
        used = len({draft.passage.source for draft in self.kept})
        documents = count(len({passage.source for passage in self._passages}), "document")
        parts = [f"Wrote {len(self.kept):,} of {count(wanted, 'case')}, from {used:,} of {documents}."]
        if self._dropped:
            flaws = Counter(draft.flaw for draft in self._dropped).most_common()
            parts.append(f"Dropped {'; '.join(f'{times:,} where {flaw}' for flaw, times in flaws)}.")
        if self._last_error:
            parts.append(f"The last error was {self._last_error.rstrip('.')}.")
        if self._calls.is_out_of_budget:
            parts.append("The budget ran out. With a larger one, the replies so far come from the cache.")
        elif len(self.kept) < wanted:
            parts.append("For more, try a stronger model or more documents.")
        return " ".join(parts)

    def table(self) -> pd.DataFrame:
        kept = self.kept
        table = frame(
            {
                "question": [draft.question for draft in kept],
                "expected": [draft.expected for draft in kept],
                "quote": [draft.quote for draft in kept],
                "source": [draft.passage.source if draft.quote else "" for draft in kept],
                "generated": [True] * len(kept),
                PASSAGE: [draft.passage.text for draft in kept],
            }
        )
        table.attrs["dropped"] = [
            {"question": draft.question, "source": draft.passage.source, "reason": draft.flaw}
            for draft in self._dropped
        ]
        return table
