"""Documents of any kind as passages, in an order that spreads questions over them."""

# ruff: noqa: PTH110, PTH111, PTH112, PTH207

import glob
import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from evalbench._util.digests import digest
from evalbench._util.formats import one_line
from evalbench._util.names import find_column, listing
from evalbench._util.values import as_text, printable, unspaced
from evalbench.data.cases import cell_values
from evalbench.errors import DataError, UsageError

_SIZES = (500, 1200)  # In characters.
_SHORTEST = 60  # In bytes of UTF-8, since one Chinese character says more than one letter.
_BLOCKS = "address, aside, details, dialog, fieldset, figure, form, header, legend, summary"


class Passage(NamedTuple):
    """`title` is the first line of its document."""

    source: str
    title: str
    text: str


class Documents:
    """`passages` has one from each document in turn. `skipped` says why a document has none."""

    def __init__(self, given: Any) -> None:
        from semantic_text_splitter import MarkdownSplitter

        splitter = MarkdownSplitter(_SIZES)
        self.skipped: dict[str, str] = {}
        by_source: dict[str, list[Passage]] = defaultdict(list)
        originals: dict[str, str] = {}
        for source, content in _contents(given):
            try:
                text = printable(content) if isinstance(content, str) else _read(content)
            except Exception as error:  # Each library has errors of its own, and one bad file must not stop the rest.
                self.skipped[source] = one_line(str(error), 100)
                continue
            original = originals.setdefault(unspaced(text), source)
            if text.strip() and original != source:
                self.skipped[source] = f"it is a copy of {original}"
                continue
            title = one_line(text.strip().partition("\n")[0].strip("# "), 100)
            chunks = dict.fromkeys(splitter.chunks(text))
            by_source[source] += [Passage(source, title, one) for one in chunks if len(one.encode()) >= _SHORTEST]
        # A passage that several documents share has no one right source.
        copies = Counter(passage.text for own in by_source.values() for passage in own)
        for source, own in by_source.items():
            by_source[source] = [passage for passage in own if copies[passage.text] == 1]
            if not by_source[source]:
                self.skipped[source] = "other documents have all its text" if own else "it has too little text"
        # By hash, so that an edit elsewhere moves no passage far, and its replies stay in the cache.
        shuffled = [
            sorted(by_source[source], key=lambda one: digest(one.text)) for source in sorted(by_source, key=digest)
        ]
        self.passages: list[Passage] = list(filter(None, chain.from_iterable(zip_longest(*shuffled))))
        if not self.passages:
            raise DataError(f"There is no text to ask about. {self.remark or 'No document was given.'}")

    @property
    def remark(self) -> str:
        reasons = [f"{source} ({reason})" for source, reason in self.skipped.items()]
        return f"Skipped {listing(reasons, 5)}." if reasons else ""

    def nearest(self, question: str, limit: int) -> list[Passage]:
        """Those that share the most words with it, where rare words count for more."""
        asked = _words(question)
        shared = [asked & words for words in self._passage_words]
        frequency = Counter(chain.from_iterable(shared))
        scores = [math.fsum(math.log(len(shared) / frequency[word]) for word in words) for words in shared]
        return [self.passages[at] for at in sorted(range(len(scores)), key=lambda at: -scores[at])[:limit]]

    @cached_property
    def _passage_words(self) -> list[set[str]]:
        return [_words(passage.text) for passage in self.passages]


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))


def _contents(given: Any) -> Iterator[tuple[str, str | Path]]:
    """Each document's source, and its text or its file."""
    if isinstance(given, str | os.PathLike):
        yield from _files(given)
    elif isinstance(given, pd.DataFrame):
        yield from _rows(given)
    elif isinstance(given, Mapping | pd.Series):
        yield from ((as_text(source), text if isinstance(text, str) else "") for source, text in given.items())
    elif isinstance(given, Iterable):
        for position, item in enumerate(given):
            if not isinstance(item, str | os.PathLike):
                raise UsageError(f"A document is a text or a path, not {type(item).__name__}.")
            is_text = isinstance(item, str) and not _is_path(item)
            yield from [(str(position), str(item))] if is_text else _files(item)
    else:
        raise UsageError(f"documents is a folder, a glob, some texts or a DataFrame, not {type(given).__name__}.")


def _is_path(text: str) -> bool:
    """A mistyped one has to be an error, and not a document."""
    is_one_word = text.isascii() and unspaced(text) == text
    return os.path.exists(text) or (is_one_word and ("/" in text or Path(text).suffix.lower() in _READERS))


def _files(place: str | os.PathLike[str]) -> list[tuple[str, Path]]:
    name = os.path.expanduser(place)
    if os.path.isdir(name):
        found = glob.glob(f"{glob.escape(name)}/**", recursive=True)  # It passes over hidden files.
    else:
        found = [name] if os.path.exists(name) else glob.glob(name, recursive=True)
    files = sorted(file for file in map(Path, found) if file.is_file())
    if not files:
        raise DataError(f"There is no file at {one_line(name, 80)!r}. To give a text itself, put it in a list.")
    return [(file.as_posix(), file) for file in files]


def _rows(table: pd.DataFrame) -> Iterator[tuple[str, str]]:
    columns = [*map(str, table.columns)]
    text = find_column("text", columns) or (columns[0] if len(columns) == 1 else None)
    if text is None:
        raise UsageError(f"The documents need a column named 'text', and have {listing(columns)}. Rename one.")
    source = find_column("source", columns) or find_column("id", columns)
    sources = cell_values(table[source]) if source else table.index
    return zip(map(as_text, sources), map(as_text, cell_values(table.iloc[:, columns.index(text)])), strict=True)


def _read(file: Path) -> str:
    reader = _READERS.get(file.suffix.lower())
    if reader is None:
        raise DataError("it is not Markdown, text, HTML or PDF")
    return printable(reader(file))


def _plain_text(file: Path) -> str:
    with suppress(UnicodeDecodeError):
        text = file.read_text("utf-8-sig")
        if "\0" not in text:
            return text
    raise DataError("it is not UTF-8 text. Save it as UTF-8, or read it yourself and pass the text")


def _html_text(file: Path) -> str:
    from bs4 import BeautifulSoup
    from markdownify import MarkdownConverter

    page = BeautifulSoup(file.read_bytes(), "html.parser")
    for element in page.select("head, script, style, nav, footer, [hidden]"):
        element.extract()
    for element in page.select(_BLOCKS):
        element.name = "div"  # The converter would join their text to that beside them.
    converter = MarkdownConverter(
        heading_style="atx",
        strip=["a", "img"],
        escape_underscores=False,
        escape_asterisks=False,
        sup_symbol="<sup>",  # Otherwise 10³ would become 103.
        sub_symbol="<sub>",
    )
    return str(converter.convert_soup(page.main or page))


def _pdf_text(file: Path) -> str:
    from pypdf import PdfReader

    return "\n\n".join(page.extract_text() for page in PdfReader(file).pages)


_READERS: dict[str, Callable[[Path], str]] = {
    **dict.fromkeys([".md", ".markdown", ".mdx", ".rst", ".txt"], _plain_text),
    **dict.fromkeys([".html", ".htm"], _html_text),
    ".pdf": _pdf_text,
}
