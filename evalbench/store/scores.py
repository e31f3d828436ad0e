"""Scorers' results as the store keeps them, and as trials share them in memory."""

from collections.abc import Mapping

from evalbench._util.codec import decode, encode, encode_redacted, is_lossless
from evalbench._util.secrets import HIDDEN
from evalbench.store import documents
from evalbench.types.scores import FAILED, PASSED, ScorerResult
from evalbench.types.trial import Trial

Scored = Mapping[str, ScorerResult]

_MOST_REMEMBERED = 20_000
_ENCODED = {id(result): encode(documents.dump_result(result)) for result in (PASSED, FAILED)}


def encode_result(result: ScorerResult) -> str:
    return _ENCODED.get(id(result)) or encode_redacted(documents.dump_result(result))


class SharedScores:
    """Gives trials with equal results one mapping between them. A mapping each would double their memory."""

    def __init__(self) -> None:
        # An entry holds on to the mapping whose id is in its key, so that no other can get that id.
        self._mappings: dict[tuple[int, str, str], tuple[Scored, Scored]] = {}
        self._results: dict[str, ScorerResult] = {}

    def add(self, trial: Trial, scorer: str, encoded: str, result: ScorerResult | None = None) -> None:
        """`result` saves decoding, where it is at hand."""
        before = trial.scored
        if (found := self._mappings.get(key := (id(before), scorer, encoded))) is None:
            if len(self._mappings) > _MOST_REMEMBERED:
                self._mappings, self._results = {}, {}
            if HIDDEN in encoded:
                result = None
            result = self._results.get(encoded) or result or documents.load_result(decode(encoded))
            found = before, {**before, scorer: result}
            if is_lossless(encoded):
                self._mappings[key], self._results[encoded] = found, result
        trial.scored = found[1]
