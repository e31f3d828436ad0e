"""An experiment as plain data: what the engine fills, the store keeps and everything else reads."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from evalbench._util.digests import digest
from evalbench._util.values import as_text
from evalbench.types.draws import Draw
from evalbench.types.messages import Usage
from evalbench.types.scores import Scale
from evalbench.types.trial import Trial

State = Literal["unfinished", "finished", "settled", "out of budget", "interrupted", "stopped"]
StopEarly = bool | Literal["best"]
Role = Literal["task", "scorer", "user"]
SIMULATED_USER = "simulated user"
Case = dict[str, Any]
"""A row of the data, as plain values."""
WHOLE_TASK = "its code, or a value that it names,"


@dataclass
class ScorerInfo:
    """A scorer as recorded. `identity` tells it from another scorer of the same name, and `version` from an edit.

    `scales` is for those of its several scores that `scale` does not describe. For coverage, `checks` says what
    each score looks at, and `tools` has the tools that it expects or the column that lists them.
    """

    name: str
    source: str = ""
    identity: str = ""
    scale: Scale = field(default_factory=Scale)
    scales: dict[str, Scale] = field(default_factory=dict)
    checks: dict[str, str] = field(default_factory=dict)
    tools: str | list[str] = field(default_factory=list)
    version: str = ""
    is_labels: bool = False
    """People's labels for a sample: most trials have none, and nothing could make them again."""
    columns: list[str] | None = None
    """The data columns that its scores depend on, where that is known."""
    subject: str = ""
    """For a built-in scorer, a hash of what it checks, which stays the same when only its options change."""
    metric: dict[str, Any] = field(default_factory=dict)
    """For a metric: its kind and settings. It then records each trial's answer, and no score."""

    @property
    def is_custom_metric(self) -> bool:
        """Whether `@metric` made it. It then says nothing of one case, and is too slow to estimate unasked."""
        return self.metric.get("kind") == "Custom"


def scorer_version(scorer: ScorerInfo, fingerprint: dict[str, str]) -> str:
    """`fingerprint` has a hash for each piece of code and each value that the scorer names."""
    essence = scorer.source, scorer.scale, scorer.scales, fingerprint
    return hashlib.sha256(ascii(essence).encode()).hexdigest()[:12]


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
    subject: str = ""
    """For a built-in scorer, a hash of what it checks, which stays the same when only its options change."""
    is_code: bool = False
    """Whether `source` is a function's, and not a template or a line that describes the task."""
    axes: dict[str, str] = field(default_factory=dict)
    """Where it is in a grid: a label for each setting that varies."""
    sample_size: int | None = None
    """How many cases it was asked to run on, where the others were left out on purpose."""

    @property
    def folded_fingerprint(self) -> dict[str, str]:
        """One hash for all the parts, which is what leaves the machine."""
        return {WHOLE_TASK: self.fingerprint.get(WHOLE_TASK) or digest(ascii(sorted(self.fingerprint.items())))}

    @property
    def description(self) -> str:
        settings = "\n".join(f"{name} = {as_text(value)}" for name, value in self.parameters.items())
        return f"{self.source}\n\n{settings}".strip()


@dataclass
class Cases:
    """The data as plain values, and the part that each column plays."""

    ids: list[str]
    rows: list[Case]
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


class Payer(NamedTuple):
    """The variant or scorer that called a model."""

    role: Role
    name: str
    model: str


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


@dataclass
class Results:
    """Everything known about one experiment.

    `trials` has no holes and is ordered by case, then variant, then repeat. `spent` has every call that was
    paid for, also those that no trial holds: late replies, calls cut off, and work that has since been replaced.
    """

    id: str
    name: str
    created: str
    cases: Cases
    variants: list[VariantInfo]
    scorers: list[ScorerInfo] = field(default_factory=list)
    repeats: int = 1
    state: State = "unfinished"
    spent: dict[Payer, Usage] = field(default_factory=dict)
    stops_early: StopEarly = False
    notes: list[str] = field(default_factory=list)
    metadata: dict[str, Any] = field(default_factory=dict)
    trials: list[Trial] = field(default_factory=list)
    commit: str | None = None
    draws: list[Draw] = field(default_factory=list)
    stopped_early: StopEarly = False
    """The `stops_early` of a run before the latest."""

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

    def inputs_of(self, variant: str) -> list[str]:
        """The input columns that its task reads. One that names none, as with recorded outputs, is about them all."""
        read = self.variants[self._variant_positions[variant]].columns or ()
        return [name for name in self.cases.inputs if name in read] or self.cases.inputs

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.cases), len(self.variants), self.repeats

    def position(self, case: int, variant: str, repeat: int = 0) -> int:
        return (case * len(self.variants) + self._variant_positions[variant]) * self.repeats + repeat

    def waiting(self, variant: VariantInfo) -> int:
        """How many of the trials that were asked of it have not run."""
        trials = self.trials_of(variant.name)
        size = len(self.cases) if variant.sample_size is None else min(variant.sample_size, len(self.cases))
        asked = size * (variant.repeats or self.repeats)
        return max(asked - sum(trial.status != "not_run" for trial in trials), 0)

    def population(self, variant: str) -> str:
        """A hash of which of its trials have an output, whatever the order of the cases."""
        answered = [(self.cases.ids[one.case], one.repeat) for one in self.trials_of(variant) if one.status == "ok"]
        return hashlib.sha256(ascii(sorted(answered)).encode()).hexdigest()[:16]

    def trials_of(self, variant: str) -> list[Trial]:
        repeats = self.variants[self._variant_positions[variant]].repeats or self.repeats
        starts = range(self.position(0, variant), len(self.trials), len(self.variants) * self.repeats)
        return [trial for start in starts for trial in self.trials[start : start + repeats]]
