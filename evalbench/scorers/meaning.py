"""Nearness in meaning, by embeddings."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar

from evalbench._util.literals import as_structure
from evalbench._util.values import tidy
from evalbench.core.cases import Cases
from evalbench.core.scores import Score
from evalbench.errors import UsageError
from evalbench.models.embedders import Embeddings, embedder_for
from evalbench.models.embedding import similarities
from evalbench.scorers.base import ScorerDescription
from evalbench.scorers.fields import OutputScorer
from evalbench.scorers.similarity import at_least, check_fraction
from evalbench.scorers.text import TextScorer, alternatives, quoted


@dataclass(repr=False, kw_only=True)
class semantic(TextScorer):
    """The cosine similarity of the output's embedding to the expected text's, from 0 to 1.

    Similar is not correct: against "The capital is Paris.", "The capital is not Paris." scores 0.87. Use it
    to notice drift, and a judge for right and wrong. An empty output scores 0. A long text is embedded in
    pieces, which are averaged. With a list of expected texts, the nearest counts.

    Args:
        min_similarity: Makes it pass or fail, at this similarity.
        model: `"local"` for all-MiniLM-L6-v2 on this machine (87 MB, English), an OpenAI-compatible model
            such as `"openai/text-embedding-3-small"`, or a function from a list of texts to their vectors.
        field: A dotted path into a structured output, or `"output.name"` for a logged value.
        extract: A regex or a function that picks the answer out of the output.
    """

    min_similarity: float | None = None
    model: Embeddings = "local"
    version = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        check_fraction("min_similarity", self.min_similarity)
        self._embedder = embedder_for(self.model)

    def describe(self, cases: Cases) -> ScorerDescription:
        return replace(super().describe(cases), blocks=True, prepare=self._embedder.identify)

    def compare(self, answer: Any, accepted: list[Any]) -> Score | None:
        options = [text for text in map(tidy, accepted) if text]
        if not options:
            return None
        similarity, nearest = max(zip(similarities(self._embedder, tidy(answer), options), options, strict=True))
        return at_least(max(similarity, 0.0), self.min_similarity, nearest)


@dataclass(repr=False)
class more_similar(OutputScorer):
    """Whether the output is nearer in meaning to the expected text than to each of some alternatives.

    This needs no threshold, so it carries over between embedding models where `semantic` does not.

        eb.scorers.more_similar(["I cannot help with that."])
        eb.scorers.more_similar(column="wrong_answers")

    Args:
        than: The alternatives, the same for every case.
        column: The data column that holds each case's alternatives.
        model: As for `semantic`.
        field: A dotted path into a structured output, or `"output.name"` for a logged value.
    """

    than: str | Sequence[str] = ()
    _: KW_ONLY
    column: str | None = None
    model: Embeddings = "local"
    needs_expected = True
    subject: ClassVar[set[str]] = {"field", "than", "column"}

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.than and self.column is None:
            raise UsageError("more_similar needs alternatives: a list of texts, or column=.")
        self._embedder = embedder_for(self.model)

    def describe(self, cases: Cases) -> ScorerDescription:
        described = super().describe(cases)
        required = [*(described.required or ()), *filter(None, [self.column])]
        return replace(described, required=required, blocks=True, prepare=self._embedder.identify)

    def __call__(self, output: Any, expected: Any = None, logged: Any = None, **columns: Any) -> Any:
        others = [*alternatives(self.than), *alternatives(as_structure(columns.get(self.column or "")))]
        return super().__call__(output, expected, logged, others=others)

    def check(self, answer: Any, expected: Any, others: Sequence[Any] = ()) -> Score | None:
        right = [text for text in map(tidy, alternatives(as_structure(expected))) if text]
        wrong = [text for text in map(tidy, others) if text and text not in right]
        if not right or not wrong:
            return None
        nearness = similarities(self._embedder, tidy(answer), right + wrong)
        ours = max(nearness[: len(right)])
        theirs, rival = max(zip(nearness[len(right) :], wrong, strict=True))
        if ours > theirs:
            return Score(True)
        return Score(False, f"similarity {theirs:.2f} to {quoted(rival)}, and only {ours:.2f} to the expected text")
