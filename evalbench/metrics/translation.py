"""Corpus BLEU and chrF. sacrebleu counts the n-grams, and the formulas here take thousands of totals at once."""

from abc import abstractmethod
from collections import Counter
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib import import_module
from typing import Any

import numpy as np
import regex

from evalbench._util.arrays import Floats
from evalbench._util.literals import as_structure
from evalbench._util.values import as_text
from evalbench.core.cases import Cases
from evalbench.core.scores import Scale
from evalbench.errors import SetupError, UsageError
from evalbench.metrics.base import Estimator, OutputMetric, Recorded
from evalbench.scorers.base import ScorerDescription
from evalbench.scorers.text import alternatives
from evalbench.stats.bootstrap import ANSWERED, HIGHEST, Bootstrapped, Sample, ratio, unseen

_WITHOUT_SPACES = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = regex.compile(rf"(\p{{Han}})|([{_WITHOUT_SPACES}])|[^{_WITHOUT_SPACES}\P{{L}}]+")


@dataclass(repr=False, kw_only=True)
class Translation(OutputMetric):
    """A trial's answer is recorded as its counts of n-grams, which add up over a corpus."""

    lowercase: bool = False
    scale = Scale(range=(0.0, 100.0))
    per_trial_name = "sentence"

    @abstractmethod
    def counter(self, reference: str) -> Any:
        """The sacrebleu metric to count with."""

    @abstractmethod
    def figure(self, counts: Floats, *, is_sentence: bool = False) -> Floats: ...

    @abstractmethod
    def all_wrong(self, counts: Floats) -> Floats:
        """The counts of an answer that is as long, and has nothing right."""

    @abstractmethod
    def all_right(self, counts: Floats) -> Floats: ...

    def describe(self, cases: Cases) -> ScorerDescription:
        described = super().describe(cases)
        required = [*(described.required or ()), "expected"]
        return replace(described, required=required, prepare=partial(self.counter, ""))

    def read(self, answer: Any, expected: Any) -> list[int] | None:
        if not (references := _references(expected)):
            return None
        counter = self.counter(references[0])
        return list(counter._extract_corpus_statistics([as_text(answer)], [[one] for one in references])[0])

    def estimator(self, recorded: Recorded) -> Estimator:
        return _Corpus(self, recorded)


@dataclass(repr=False, kw_only=True)
class bleu(Translation):
    """Corpus BLEU from 0 to 100, as sacrebleu computes it. A list as the expected answer gives several references.

    It needs the `sacrebleu` extra.

    Args:
        tokenize: One of sacrebleu's tokenizers. By default `"13a"`, except that a mostly Chinese reference gets
            `"zh"`, and a Japanese, Thai, Lao, Khmer or Burmese one `"char"`, because those scripts have no spaces.
        lowercase: Ignore letter case.
        field: A dotted path into a structured output, or `"output.name"` for a logged value.
        extract: A regex or a function that picks the translation out of the output.
    """

    tokenize: str | None = None

    def counter(self, reference: str) -> Any:
        return _sacrebleu(
            "BLEU", tokenize=self.tokenize or _tokenizer_for(reference), lowercase=self.lowercase, force=True
        )

    def figure(self, counts: Floats, *, is_sentence: bool = False) -> Floats:
        """The counts are the output's length, the reference's, four of matching n-grams, and four of all n-grams."""
        length = counts[..., 0]
        reference = counts[..., 1]
        matches = counts[..., 2:6]
        totals = counts[..., 6:]
        smoothed = np.where(matches > 0, matches, 0.5 ** (matches == 0).cumsum(axis=-1))
        orders = (totals > 0).sum(axis=-1)
        logs = np.log(np.where(totals > 0, ratio(smoothed, totals), 1)).sum(axis=-1)
        brevity = np.minimum(1 - ratio(reference, length), 0)
        is_scored = matches.any(axis=-1) & (is_sentence | (orders == 4))
        return np.where(is_scored, 100 * np.exp(brevity + ratio(logs, orders)), 0)

    def all_wrong(self, counts: Floats) -> Floats:
        """It adds nothing to the outputs' length either, or it would lift the penalty for being too short."""
        return np.where([0, 1, 0, 0, 0, 0, 1, 1, 1, 1], counts, 0)

    def all_right(self, counts: Floats) -> Floats:
        return counts[..., [1, 1, 6, 7, 8, 9, 6, 7, 8, 9]]


@dataclass(repr=False, kw_only=True)
class chrf(Translation):
    """Corpus chrF from 0 to 100, as sacrebleu computes it. It compares characters, so it suits every script.

    A list as the expected answer gives several references. It needs the `sacrebleu` extra.

    Args:
        word_order: Also count n-grams of up to this many words. 2 gives chrF++.
        lowercase: Ignore letter case.
        field: A dotted path into a structured output, or `"output.name"` for a logged value.
        extract: A regex or a function that picks the translation out of the output.
    """

    word_order: int = 0

    def counter(self, reference: str) -> Any:
        return _sacrebleu("CHRF", word_order=self.word_order, lowercase=self.lowercase)

    def figure(self, counts: Floats, *, is_sentence: bool = False) -> Floats:
        """For each length of n-gram, the counts are the output's, the reference's and the matches."""
        given, wanted, matches = (counts[..., part::3] for part in range(3))
        orders = ((given > 0) & (wanted > 0)).sum(axis=-1)
        precision, recall = (ratio(ratio(matches, whole).sum(axis=-1), orders) for whole in (given, wanted))
        return 100 * ratio(5 * precision * recall, 4 * precision + recall)

    def all_wrong(self, counts: Floats) -> Floats:
        return np.where(np.arange(counts.shape[-1]) % 3 == 2, 0, counts)

    def all_right(self, counts: Floats) -> Floats:
        return counts[..., 1::3].repeat(3, axis=-1)


class _Corpus(Estimator):
    def __init__(self, metric: Translation, recorded: Recorded) -> None:
        self._metric = metric
        self._answers = recorded.answers
        self._references = [*map(_references, metric.expected_in(recorded.cases))]
        self._trials_per_case = len(recorded.answers) // len(recorded.cases)
        self.applies = recorded.per_trial([*map(bool, self._references)])
        self._longest = cache(self._longest_counts)

    def estimate(self, sample: Sample) -> Bootstrapped:
        metric = self._metric
        sums = sample.sums(self._counts(sample))
        case = unseen(1, 0.5) * sample.unit_size * sums.sum(axis=0) / sample.weights.sum()
        return sample.bootstrap(sums, metric.figure, metric.all_wrong(case), metric.all_right(case))

    def per_trial(self, sample: Sample) -> Floats:
        return self._metric.figure(self._counts(sample), is_sentence=True).clip(0, 100)

    def _counts(self, sample: Sample) -> Floats:
        def counts(trial: int, fill: int) -> Any:
            if fill == ANSWERED and self._answers[trial] is not None:
                return self._answers[trial]
            longest = self._longest(trial // self._trials_per_case)
            return self._metric.all_right(longest) if fill == HIGHEST else self._metric.all_wrong(longest)

        return np.array([*map(counts, sample.trials.tolist(), sample.fill.tolist())], float)

    def _longest_counts(self, case: int) -> Floats:
        """The most of each count among the case's references and all its answers."""
        answers = self._answers[case * self._trials_per_case : (case + 1) * self._trials_per_case]
        references = [self._metric.read(text, text) for text in self._references[case]]
        return np.asarray(np.array([*filter(None, answers), *references], float).max(axis=0))


def _tokenizer_for(reference: str) -> str:
    """By most of its words, since an English sentence may quote a Chinese name."""
    kinds = Counter(word.lastindex for word in _WORD.finditer(reference))
    if kinds[1] + kinds[2] < max(kinds[None], 1):
        return "13a"
    return "char" if kinds[2] else "zh"


def _references(expected: Any) -> list[str]:
    spelt = as_structure(expected)
    is_texts = isinstance(spelt, list) and all(isinstance(one, str) for one in spelt)
    return [text for one in alternatives(spelt if is_texts else expected) if (text := as_text(one)).strip()]


@cache
def _sacrebleu(name: str, **settings: Any) -> Any:
    try:
        metrics = import_module("sacrebleu.metrics")
    except ImportError:
        raise SetupError(
            'BLEU and chrF need the "sacrebleu" extra. In the evalbench checkout, run: pip install ".[sacrebleu]"'
        ) from None
    try:
        return getattr(metrics, name)(**settings)
    except KeyError as unknown:
        raise UsageError(
            f"sacrebleu has no tokenizer {unknown}. It has {', '.join(metrics.BLEU.TOKENIZERS)}."
        ) from None
