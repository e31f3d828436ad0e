"""Why trials fail, as it appears under a verdict."""

from dataclasses import dataclass

from evalbench._util.arrays import Codes


@dataclass(eq=False)
class Cause:
    """`label` names the variant, where there are several."""

    label: str
    text: str
    next_step: str
    cases: Codes

    @property
    def sentence(self) -> str:
        return f"{self.label}: {self.text}" if self.label else self.text


@dataclass
class Causes:
    """`top` has, for each choice of variant, the findings about the variants that it puts on show."""

    title: str
    score: str
    top: dict[int | None, list[Cause]]

    @property
    def all(self) -> list[Cause]:
        return list(dict.fromkeys(cause for top in self.top.values() for cause in top))
