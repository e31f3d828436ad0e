"""One thing that a diagnosis found, and the wording that findings share."""

import math
import unicodedata
from collections.abc import Sized
from dataclasses import dataclass
from typing import Any, Literal

from evalbench._util.arrays import Codes
from evalbench._util.formats import one_line
from evalbench._util.values import as_text

Kind = Literal["cut_off", "no_answer", "format", "error", "slice", "length", "tool", "suspect_label", "flaky", "theme"]


@dataclass(eq=False)
class Finding:
    """`text` does not name the variant. `trials` are the failures that it covers, as positions in `Results.trials`."""

    kind: Kind
    variant: int | None
    text: str
    next_step: str
    trials: Codes
    of: int
    """The failures that were looked at, which may be a sample."""
    p_adjusted: float = math.nan
    cause: str = ""
    """What was seen in each of the trials, such as `refusal` or `token_limit`. A pattern across trials has none."""
    subject: str = ""
    """Which trials an association is about, as in `that call search`."""
    members: Codes | None = None
    """Those trials, whether they failed or not."""
    is_last_resort: bool = False
    """Whether to leave it out if other findings cover most of its failures."""
    restates: "Finding | None" = None
    """The cause that accounts for most of this pattern's failures."""

    def __post_init__(self) -> None:
        if self.text.endswith((".”.", "!”.", "?”.", "。”.")):
            self.text = self.text[:-1]

    @property
    def failures(self) -> int:
        return len(self.trials)


def quote(value: Any, limit: int = 60) -> str:
    text = one_line(as_text(value), limit)
    if any(unicodedata.bidirectional(letter) in ("R", "AL") for letter in text):
        text = f"\N{FIRST STRONG ISOLATE}{text}\N{POP DIRECTIONAL ISOLATE}"  # Or its full stop would change sides.
    return f"“{text}”"


def agree(subjects: Sized, singular: str, plural: str) -> str:
    return singular if len(subjects) == 1 else plural
