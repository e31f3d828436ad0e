"""What makes a case the same case: its values, and never its position."""

import hashlib
import pickle
import unicodedata
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from evalbench._util.codec import encode, is_lossless
from evalbench._util.media import Media
from evalbench._util.names import find_column, require_column
from evalbench._util.values import Unsaved, as_text, tidy, unspaced
from evalbench.core.cases import Case, Cases


def match_cases(cases: Cases, earlier: Cases, key: Sequence[str]) -> list[int | None]:
    """For each of `cases`, its position among the `earlier` ones, going by the `key` columns."""
    positions = {identity: position for position, identity in enumerate(_key_identities(earlier, key))}
    matches = [positions.get(identity) for identity in _key_identities(cases, key)]
    if cases.id_column or earlier.id_column or not cases.inputs == earlier.inputs == list(key):
        return matches
    # A cell with no plain form was saved as its repr, so only the case's own id can tell it.
    by_id = {id: position for position, id in enumerate(earlier.ids)}
    return [by_id.get(id, match) for id, match in zip(cases.ids, matches, strict=True)]


def key_columns(all_cases: Sequence[Cases]) -> list[str]:
    """What identifies a case in all of these: an `id=` column that they all have, or else their shared inputs."""
    for id_column in filter(None, (cases.id_column for cases in all_cases)):
        if all(find_column(id_column, cases.columns) for cases in all_cases):
            return [id_column]
    return [name for name in all_cases[0].inputs if all(find_column(name, cases.inputs) for cases in all_cases)]


def comparable(value: object) -> object:
    """One file may hold an id as 7 and another as "7"."""
    return as_text(value) if value is None or isinstance(value, int | float) else value


def _key_identities(cases: Cases, key: Sequence[str]) -> list[str]:
    columns = {name: cases.column(require_column(name, cases.columns, "on=")) for name in key}
    rows = ({name: comparable(cells[case]) for name, cells in columns.items()} for case in range(len(cases)))
    return identities(rows, key)


def identities(rows: Iterable[Case], columns: Collection[str]) -> list[str]:
    """A hash of each row's `columns`, numbered from the second time that it occurs."""
    hashes = digests(rows, columns)
    return [
        f"{digest}-{earlier + 1}" if earlier else digest
        for digest, earlier in zip(hashes, occurrences(hashes), strict=True)
    ]


def digests(rows: Iterable[Case], columns: Collection[str]) -> list[str]:
    names = sorted(columns)
    texts = (ascii([(name, canonical(row[name], _pickled)) for name in names]) for row in rows)
    return [hashlib.sha256(text.encode()).hexdigest()[:16] for text in texts]


def input_keys(cases: Cases, reads: Collection[str]) -> list[str]:
    """Equal for the cases that give the same inputs, up to letter case and spacing, to a task that `reads` those."""
    return digests([{"inputs": inputs} for inputs in folded_inputs(cases, reads)], ["inputs"])


def folded_inputs(cases: Cases, reads: Collection[str]) -> Iterator[list[Any]]:
    """A task that names no column is taken to read all the inputs."""
    columns = sorted(filter(None, (find_column(name, cases.columns) for name in reads))) or cases.inputs
    return ([folded(row[name]) for name in columns] for row in cases.rows)


def folded(value: Any) -> Any:
    """As text without letter case or spaces."""
    if isinstance(value, dict):
        return {key: folded(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [folded(item) for item in value]
    return unspaced(tidy(unicodedata.normalize("NFKC", as_text(value)), ignore_case=True))


def occurrences(values: Iterable[Hashable]) -> list[int]:
    """How many times each value has come before."""
    seen: dict[Hashable, int] = {}
    earlier = []
    for value in values:
        seen[value] = seen.get(value, -1) + 1
        earlier.append(seen[value])
    return earlier


def canonical(value: Any, other: Callable[[Any], str] = encode) -> Any:
    """The same for values that differ only in how a file or pandas happened to hold them."""
    if value is None or type(value) in (str, int, bool):
        return value
    if isinstance(value, float):
        return int(value) if value.is_integer() else value
    if isinstance(value, dict):
        return dict(sorted((as_text(key), canonical(item, other)) for key, item in value.items()))
    if isinstance(value, list | tuple):
        return [canonical(item, other) for item in value]
    return value.digest if isinstance(value, Media) else other(value)


def _pickled(value: Any) -> str:
    text = encode(value)
    if not is_lossless(text) and not isinstance(value, Unsaved):
        with suppress(Exception):  # Two images can have one repr. The pickle is only hashed.
            return hashlib.sha256(pickle.dumps(value, protocol=5)).hexdigest()
    return text
