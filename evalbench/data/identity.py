"""What makes a case the same case: its values, and never its position."""

import hashlib
import pickle
from collections.abc import Collection, Hashable, Iterable, Sequence
from contextlib import suppress
from typing import Any

from evalbench._util.codec import encode
from evalbench._util.media import Media
from evalbench._util.values import Unsaved, as_text


def identities(rows: Sequence[dict[str, Any]], columns: Collection[str]) -> list[str]:
    """A hash of each row's `columns`, numbered from the second time that it occurs."""
    hashes = digests(rows, columns)
    return [
        f"{digest}-{earlier + 1}" if earlier else digest
        for digest, earlier in zip(hashes, occurrences(hashes), strict=True)
    ]


def digests(rows: Sequence[dict[str, Any]], columns: Collection[str]) -> list[str]:
    names = sorted(columns)
    texts = (ascii([(name, _canonical(row[name])) for name in names]) for row in rows)
    return [hashlib.sha256(text.encode()).hexdigest()[:16] for text in texts]


def occurrences(values: Iterable[Hashable]) -> list[int]:
    """How many times each value has come before."""
    seen: dict[Hashable, int] = {}
    earlier = []
    for value in values:
        seen[value] = seen.get(value, -1) + 1
        earlier.append(seen[value])
    return earlier


def _canonical(value: Any) -> Any:
    """The same for values that differ only in how a file or pandas happened to hold them."""
    if value is None or type(value) in (str, int, bool):
        return value
    if isinstance(value, float):
        return int(value) if value.is_integer() else value
    if isinstance(value, dict):
        return dict(sorted((as_text(key), _canonical(item)) for key, item in value.items()))
    if isinstance(value, list | tuple):
        return [_canonical(item) for item in value]
    if isinstance(value, Media):
        return value.digest
    text = encode(value)
    if '"unsaved"' in text and not isinstance(value, Unsaved):
        with suppress(Exception):  # Two images can have one repr. The pickle is only hashed.
            return hashlib.sha256(pickle.dumps(value, protocol=5)).hexdigest()
    return text
