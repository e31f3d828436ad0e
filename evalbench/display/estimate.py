"""`Estimate`: what a run would call and pay."""

from collections.abc import Sequence

import pandas as pd

from evalbench._util.formats import dollars
from evalbench._util.names import count, listing
from evalbench.display.tables import Sheet
from evalbench.engine.forecast import Forecast


class Estimate(Sheet):
    """What a run would call and pay. Get one from `dry_run`.

    Attributes:
        cached, new: How many model calls the cache would answer, and how many would be made.
        cost: Roughly what the new ones would cost in dollars. NaN if a price is unknown.
        df: The same for each variant and judge.
        unknown: The variants that are left out, because their calls cannot be counted without running them.
    """

    def __init__(self, forecasts: Sequence[Forecast]) -> None:
        rows = [(one.role, one.name, one.cached, len(one.new), one.cost) for one in forecasts if one.is_known]
        self.df = pd.DataFrame(rows, columns=["role", "name", "cached", "new", "cost"])
        self.cached, self.new = int(self.df["cached"].sum()), int(self.df["new"].sum())
        self.cost = float(self.df["cost"].sum(skipna=False))
        self.unknown = [one.name for one in forecasts if not one.is_known]

    def _quotes(self) -> Sequence[str]:
        return ()

    def _sentences(self) -> list[str]:
        price = "at an unknown price" if pd.isna(self.cost) else f"for roughly {dollars(self.cost)}"
        sentences = [f"{count(self.new, 'new model call')} {price}, and {self.cached:,} from the cache."]
        if self.unknown and self.df.empty:
            sentences = ["The cost is unknown."]
        if self.unknown:
            sentences.append(f"Not counted, since a dry run calls no function, tool or agent: {listing(self.unknown)}.")
        return sentences

    def _tables(self) -> dict[str, pd.DataFrame]:
        table = self.df.drop(columns="role").assign(cost=self.df["cost"].map(dollars)).set_index("name")
        return {"By variant and judge": table.rename_axis(None)} if len(table) else {}
