"""Which cases a candidate can show as examples, and which ones its text already quotes."""

from collections.abc import Collection
from typing import Any

from evalbench._util.media import Media, map_media
from evalbench._util.values import as_text
from evalbench.core.cases import Cases
from evalbench.core.identity import folded, folded_inputs

LONGEST_EXAMPLE = 6000
SHORTEST_QUOTE = 10


def can_show(values: Any, answer: Any) -> bool:
    """Media is left out, since a prompt that holds it could not be given as code."""
    content = [values, answer]
    media: list[Media] = []
    map_media(content, media.append)
    is_whole = values is not None and bool(as_text(answer).strip())
    return is_whole and not media and len(as_text(content)) <= LONGEST_EXAMPLE


def quoted_in(text: str, cases: Cases, reads: Collection[str], shortest: int = SHORTEST_QUOTE) -> set[int]:
    """The positions of the cases whose inputs all stand in the text. Very short ones could be there by chance."""
    source = folded(text)
    quoted = set()
    for case, values in enumerate(folded_inputs(cases, reads)):
        inputs = [as_text(value) for value in values]
        if max(map(len, inputs), default=0) >= shortest and all(one in source for one in inputs):
            quoted.add(case)
    return quoted
