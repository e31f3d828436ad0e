"""The Markdown that GitHub Actions shows on a job's page.

Users' text is always code, since GitHub finds links, mentions, emoji and formulas in anything else.
"""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from evalbench._util.addresses import without_addresses
from evalbench._util.formats import one_line
from evalbench._util.secrets import redact
from evalbench._util.values import printable

_VARIABLE = "GITHUB_STEP_SUMMARY"
# GitHub drops a step's whole summary if it is over 1 MiB.
_MOST_BYTES = 1_000_000
_CUT_SHORT = b"\nThe rest does not fit here. See the log.\n"


_is_paused = ContextVar("evalbench_step_summary_paused", default=False)


@contextmanager
def paused() -> Iterator[None]:
    """For a command that sums up everything at its end."""
    token = _is_paused.set(True)
    try:
        yield
    finally:
        _is_paused.reset(token)


def is_wanted() -> bool:
    return bool(os.environ.get(_VARIABLE)) and not _is_paused.get()


def summarise_text(title: str, text: str) -> None:
    append([f"## {title}", block(text)])


def append(sections: Iterable[str]) -> None:
    if not (path := os.environ.get(_VARIABLE)):
        return
    try:
        with Path(path).open("ab") as file:
            for section in sections:
                content = f"\n{printable(redact(section))}\n".encode()
                if file.tell() + len(content) > _MOST_BYTES:
                    file.write(_CUT_SHORT)
                    break
                file.write(content)
    except OSError as error:  # A container may get the variable without the file. The verdict still stands.
        print(f"No summary was written to GITHUB_STEP_SUMMARY: {error}", file=sys.stderr)


def code(text: str) -> str:
    line = one_line(text, 300)
    return line and f"{_fence(line)} {line} {_fence(line)}"


def block(text: str) -> str:
    text = without_addresses(text)
    return f"``{_fence(text)}text\n{text}\n``{_fence(text)}"


def _fence(text: str) -> str:
    """More backticks than `text` has in a row."""
    return "`" + max(re.findall("`+", text), key=len, default="")
