"""What to call a case in a sentence."""

from collections.abc import Iterable, Sequence

from evalbench._util.formats import one_line
from evalbench._util.values import as_text
from evalbench.core.cases import Cases
from evalbench.engine.arguments import main_input

_LONGEST = 60
_ID_LENGTH = 6


def case_names(cases: Cases, positions: Iterable[int]) -> list[str]:
    """The id that the user gave. Any other id is a hash, so its start comes with the case's main input."""
    if cases.id_column or not cases.inputs:
        return [one_line(cases.ids[at]) for at in positions]
    texts = cases.column(main_input(cases) or cases.inputs[0])
    return [f"{cases.ids[at][:_ID_LENGTH]} “{one_line(as_text(texts[at]), _LONGEST)}”" for at in positions]


def some_of(names: Sequence[str], limit: int = 20) -> str:
    shown = ", ".join(names[:limit])
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit:,} more"
