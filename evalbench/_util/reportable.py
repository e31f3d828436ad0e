"""What a notebook keeps beside each of evalbench's outputs, so that `evalbench report` never has to edit one."""

import base64
import json
import os
import zlib
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from html import escape
from typing import Any

from evalbench._util.addresses import without_addresses
from evalbench._util.names import find_column
from evalbench._util.notebook import in_notebook
from evalbench._util.secrets import redact

METADATA_KEY = "evalbench"
OPTIONS_VARIABLE = "EVALBENCH_REPORT_OPTIONS"
"""By this, `evalbench report --execute` tells the kernel which options to draw the copies for."""

Recipe = dict[str, Any]


@dataclass(frozen=True)
class ReportOptions:
    """As for `to_html`."""

    columns: list[str] | None = None
    code: bool = False

    def hides(self, names: Collection[str]) -> bool:
        """Whether it hides any of these."""
        if self.columns is None:
            return False
        return not {find_column(name, names) for name in self.columns}.issuperset(names)


@dataclass(frozen=True)
class ReportCopy:
    """An output as it may leave the machine.

    Attributes:
        options: What `html` was drawn for.
        html: `None` if it cannot be drawn under those options.
        quotes: The data columns that it can quote, or a part such as `"error"` that can quote any of them.
        recipe: How to draw it from the store under other options.
        without_data: If there is no recipe, the output with no data column at all.
        scores: The names of its scores, which `--column` also accepts.
        hosts: Those of its models and agents, which a cell may have printed too.
    """

    options: ReportOptions
    html: str | None
    quotes: Sequence[str]
    recipe: Recipe | None
    without_data: str | None
    scores: Sequence[str]
    hosts: Sequence[str]

    def dump(self) -> str:
        return base64.b64encode(zlib.compress(json.dumps(asdict(self)).encode())).decode()

    @classmethod
    def load(cls, text: str) -> "ReportCopy":
        saved = json.loads(zlib.decompress(base64.b64decode(text)))
        return cls(**saved | {"options": ReportOptions(**saved["options"])})


class Reportable(ABC):
    """Whatever evalbench shows in a notebook."""

    @abstractmethod
    def _report_html(self, options: ReportOptions) -> str | None:
        """It as these options allow, or `None` if it cannot be shown under them."""

    @abstractmethod
    def _quotes(self) -> Sequence[str]:
        """See `ReportCopy`."""

    def _recipe(self) -> Recipe | None:
        return None

    def _scores_and_hosts(self) -> tuple[Sequence[str], Sequence[str]]:
        return (), ()

    def _report_metadata(self) -> dict[str, str]:
        options = ReportOptions(**json.loads(os.environ.get(OPTIONS_VARIABLE, "{}")))
        quotes = self._quotes()
        recipe = self._recipe()
        html = self._report_html(options)
        without_data = self._report_html(ReportOptions([])) if quotes and recipe is None else None
        copy = ReportCopy(
            options,
            html and redact(html),
            quotes,
            recipe,
            without_data and redact(without_data),
            *self._scores_and_hosts(),
        )
        return {METADATA_KEY: copy.dump()}

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> Any:
        """IPython adds the usual formats to this."""
        return {}, self._report_metadata() if in_notebook() else {}


@dataclass(frozen=True)
class FixedOutput(Reportable):
    """HTML that holds no address. It is left out if it `quotes` something hidden."""

    html: str
    quotes: Sequence[str] = ()

    def _report_html(self, options: ReportOptions) -> str | None:
        return None if options.hides(self.quotes) else self.html

    def _quotes(self) -> Sequence[str]:
        return self.quotes

    def _repr_html_(self) -> str:
        return redact(self.html)


def text_html(text: str) -> str:
    """A message, for a report."""
    return f'<pre style="white-space:pre-wrap">{escape(without_addresses(redact(text)))}</pre>'
