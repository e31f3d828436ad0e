"""Splitting cases into those that a prompt is tuned on and those that are held out to check it."""

import hashlib
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from evalbench._util.names import find_column
from evalbench._util.values import as_text, tidy
from evalbench.core.cases import Case, Cases
from evalbench.core.identity import digests
from evalbench.errors import UsageError
from evalbench.tasks.prompt import Prompt
from evalbench.tasks.templates import Template
from evalbench.tuning.prompts.edits import messages_of, user_text

_SHORTEST_QUOTE = 10


class Split(NamedTuple):
    training: Cases
    held_out: Cases


def split(cases: Cases, prompt: Prompt, share: float) -> Split:
    """Holds out about `share` of the cases. Each side comes in a random order that is the same every time.

    A case's side follows from its cluster or, without one, from what the prompt reads of it. So it stays the same when
    rows or columns are added, and duplicates share a side. Where clusters put duplicates on both sides, the held-out
    ones are left out.
    """
    if not (isinstance(share, int | float) and 0 <= share < 1):
        raise UsageError(f"holdout is a share of the data, from 0 to below 1, not {share!r}.")
    keys = input_keys(cases, prompt)
    is_held = [_draw(f"side {unit}") < share for unit in unit_keys(cases, keys)]
    seen = {key for key, held in zip(keys, is_held, strict=True) if not held}
    order = sorted(range(len(cases)), key=lambda at: (_draw(f"order {keys[at]}"), cases.ids[at]))
    return Split(
        cases.take([at for at in order if not is_held[at]]), cases.take([at for at in order if keys[at] not in seen])
    )


def input_keys(cases: Cases, prompt: Prompt) -> list[str]:
    """Equal for the cases that give the prompt the same inputs, up to letter case and spacing."""
    return digests([{"inputs": inputs} for inputs in _folded_inputs(cases, prompt)], ["inputs"])


def quoted_in(prompt: Prompt, cases: Cases) -> set[int]:
    """The positions of the cases that stand in the prompt's own text.

    A very short input could be there by chance, so it counts only as a whole earlier turn.
    """
    source, last = _folded(prompt.source), Template(user_text(prompt))
    turns = {_folded(as_text(one.get("content"))) for one in messages_of(prompt)[:-1] if isinstance(one, dict)}

    def is_quoted(row: Case, inputs: list[str]) -> bool:
        if not all(text in source for text in inputs):
            return False
        if max(map(len, inputs), default=0) >= _SHORTEST_QUOTE:
            return True
        with suppress(Exception):  # A template can raise anything on a case that does not suit it.
            return bool(turns) and _folded(last.render(values_for(prompt, row))) in turns
        return False

    pairs = zip(cases.rows, _folded_inputs(cases, prompt), strict=True)
    return {at for at, (row, inputs) in enumerate(pairs) if is_quoted(row, [*map(as_text, inputs)])}


def values_for(prompt: Prompt, row: Case) -> dict[str, Any]:
    """What the prompt reads of a case."""
    return {name: row[find_column(name, row) or name] for name in prompt.variables}


def unit_keys(cases: Cases, keys: list[str]) -> list[str]:
    """Equal for the cases that belong together. `keys` are their `input_keys`."""
    clusters = cases.column(cases.cluster_by) if cases.cluster_by else [None] * len(cases)
    return [as_text(cluster) or key for cluster, key in zip(clusters, keys, strict=True)]


def _folded_inputs(cases: Cases, prompt: Prompt) -> Iterator[list[Any]]:
    columns = sorted(filter(None, (find_column(name, cases.columns) for name in prompt.variables))) or cases.inputs
    return ([_folded(row[name]) for name in columns] for row in cases.rows)


def _folded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _folded(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_folded(item) for item in value]
    return "".join(tidy(unicodedata.normalize("NFKC", as_text(value)), ignore_case=True).split())


def _draw(text: str) -> float:
    """A number from 0 to below 1 that looks random."""
    return int.from_bytes(hashlib.sha256(ascii(text).encode()).digest()[:6]) / 2**48
