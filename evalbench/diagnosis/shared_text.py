"""Shortening one case's text for a model, at the least cost to what sets the case apart."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import groupby

_PIECE_END = re.compile(r'(?<=[\n.。"])|(?<=\\n)')
_LEAST_SHARE = 0.25
_SHORTEST_CUT = 200
_LEAST_KEPT = 150


class SharedText:
    """What many of these texts, each from another case, have in common: a system prompt, a policy, a header."""

    def __init__(self, texts: Sequence[str]) -> None:
        counts = Counter(piece for text in texts for piece in set(_PIECE_END.split(text)))
        least = max(2, _LEAST_SHARE * len(texts))
        self._shared = {piece for piece, times in counts.items() if times >= least}

    def shortened(self, text: str, most: int) -> str:
        """Shared passages go first, the longest first. Then the middle goes, since answers tend to come last."""
        runs = [
            (is_shared, "".join(run)) for is_shared, run in groupby(_PIECE_END.split(text), self._shared.__contains__)
        ]
        passages = [passage for _, passage in runs]
        shared = [at for at, (is_shared, passage) in enumerate(runs) if is_shared and len(passage) >= _SHORTEST_CUT]
        excess = len(text) - most
        for at in sorted(shared, key=lambda at: -len(passages[at])):
            if excess <= 0:
                break
            whole = passages[at]
            passages[at] = _without_middle(whole, max(len(whole) - excess, _LEAST_KEPT))
            excess -= len(whole) - len(passages[at])
        return _without_middle("".join(passages), most)


def _without_middle(text: str, most: int) -> str:
    if len(text) <= most:
        return text
    mark = " […] "
    start = most // 3
    return text[:start] + mark + text[-(most - start - len(mark)) :]
