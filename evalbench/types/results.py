"""An experiment as plain data: what the engine fills, the store keeps and everything else reads."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from evalbench._util.values import as_text
from evalbench.types.trial import Trial

State = Literal["unfinished", "finished", "settled", "out of budget", "interrupted", "stopped"]


@dataclass(frozen=True)
class Scale:
    """How to read a score's numbers."""

    higher_is_better: bool = True
    range: tuple[float, float] | None = None


@dataclass
class ScorerInfo:
    """A scorer as recorded. `identity` tells a new version of it from another scorer of the same name.

    `scales` is for those of its several scores that `scale` does not describe. For coverage, `checks` says what
    each score looks at, and `tools` has the tools that it expects or the column that lists them.
    """

    name: str
    source: str = ""
    identity: str = ""
    scale: Scale = Scale()
    scales: dict[str, Scale] = field(default_factory=dict)
    checks: dict[str, str] = field(default_factory=dict)
    tools: str | list[str] = field(default_factory=list)
    fingerprint: dict[str, str] = field(default_factory=dict)
    is_labels: bool = False
    """People's labels for a sample: most trials have none, and nothing could make them again."""
    columns: list[str] | None = field(default=None, compare=False)
    """The data columns that its grades depend on, where that is known."""


@dataclass
class VariantInfo:
    """A task as recorded. `fingerprint` has a hash for each piece of code and each value that it names."""

    name: str
    source: str = ""
    parameters: dict[str, Any] = field(default_factory=dict)
    fingerprint: dict[str, str] = field(default_factory=dict)
    repeats: int | None = None
    """Set where it has fewer than the others, as it may when experiments are compared."""
    columns: list[str] | None = None
    """The data columns that the task asks for, other than as the whole row, where that is known."""

    @property
    def description(self) -> str:
        settings = "\n".join(f"{name} = {as_text(value)}" for name, value in self.parameters.items())
        return f"{self.source}\n\n{settings}".strip()


@dataclass
class Cases:
    """The data as plain values, and the part that each column plays."""

    ids: list[str]
    rows: list[dict[str, Any]]
    columns: list[str]
    inputs: list[str]
    expected: str | None = None
    id_column: str | None = None
    cluster_by: str | None = None

    def __len__(self) -> int:
        return len(self.ids)

    def column(self, name: str) -> list[Any]:
        return [row[name] for row in self.rows]

    def take(self, positions: Sequence[int]) -> "Cases":
        return replace(self, ids=[self.ids[at] for at in positions], rows=[self.rows[at] for at in positions])


@dataclass
class Results:
    """Everything known about one experiment.

    `trials` has no holes and is ordered by case, then variant, then repeat. `earlier_spend` holds the
    dollars paid for work that has since been replaced, by role and then by variant or scorer.
    """

    id: str
    name: str
    created: str
    cases: Cases
    variants: list[VariantInfo]
    scorers: list[ScorerInfo] = field(default_factory=list)
    repeats: int = 1
    state: State = "unfinished"
    earlier_spend: dict[str, dict[str, float | None]] = field(default_factory=dict)
    stops_early: bool = False
    notes: list[str] = field(default_factory=list)
    trials: list[Trial] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._variant_positions = {variant.name: position for position, variant in enumerate(self.variants)}
        self.trials = self.trials or [
            Trial(case, variant.name, repeat)
            for case in range(len(self.cases))
            for variant in self.variants
            for repeat in range(self.repeats)
        ]

    @property
    def variant_names(self) -> list[str]:
        return list(self._variant_positions)

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.cases), len(self.variants), self.repeats

    def position(self, case: int, variant: str, repeat: int = 0) -> int:
        return (case * len(self.variants) + self._variant_positions[variant]) * self.repeats + repeat

    def trials_of(self, variant: str) -> list[Trial]:
        repeats = self.variants[self._variant_positions[variant]].repeats or self.repeats
        starts = range(self.position(0, variant), len(self.trials), len(self.variants) * self.repeats)
        return [trial for start in starts for trial in self.trials[start : start + repeats]]
