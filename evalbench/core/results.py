"""An experiment as plain data: what the engine fills, the store keeps and everything else reads."""

import hashlib
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from evalbench._util.arrays import Codes, Floats
from evalbench._util.digests import digest
from evalbench._util.values import as_text, shorten
from evalbench.core.cases import Cases
from evalbench.core.draws import Draw, PairDraw
from evalbench.core.messages import Usage
from evalbench.core.scores import Scale
from evalbench.core.table import Trials, TrialTable
from evalbench.core.trial import Trial

IMPORTED_FROM = "imported_from"
"""The entry of `metadata` that names the tool whose log an experiment was read from."""
State = Literal["running", "unfinished", "finished", "settled", "out of budget", "interrupted", "stopped"]
StopEarly = bool | Literal["best"]
Role = Literal["task", "scorer", "user"]
SIMULATED_USER = "simulated user"
WHOLE_TASK = "its code, or a value that it names,"
_NO_TRIALS = TrialTable.blank(0)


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
    scorers: list[str] = field(default_factory=list)
    """The other scorers whose scores it is given."""
    variants: list[str] = field(default_factory=list)
    """The variants whose trials it is given, beside the one that it scores."""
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
    is_code: bool = False
    """Whether `source` is a function's, and not a template or a line that describes the task."""
    axes: dict[str, str] = field(default_factory=dict)
    """Where it is in a grid: a label for each setting that varies."""
    sample_size: int | None = None
    """How many cases it was asked to run on, where the others were left out on purpose."""
    changed_in_a_job: list[str] = field(default_factory=list)
    """What it uses and changed while a job ran it, where nothing tells whether the task or a cell did that."""

    @property
    def folded_fingerprint(self) -> dict[str, str]:
        """One hash for all the parts, which is what leaves the machine."""
        return {WHOLE_TASK: self.fingerprint.get(WHOLE_TASK) or digest(ascii(sorted(self.fingerprint.items())))}

    @property
    def description(self) -> str:
        settings = "\n".join(f"{name} = {as_text(value)}" for name, value in self.parameters.items())
        return f"{self.source}\n\n{settings}".strip()


class Payer(NamedTuple):
    """The variant or scorer that called a model."""

    role: Role
    name: str
    model: str


class Payment(NamedTuple):
    """All that a payer paid in one run. `run` is a random id, by which two copies of an experiment can be merged."""

    payer: Payer
    usage: Usage
    run: str = ""


def default_name(variants: Iterable[str]) -> str:
    return shorten(" vs ".join(variants), 60)


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


@dataclass(frozen=True, eq=False)
class Results:
    """Everything known about one experiment at one moment. Every trial and score in it holds for its cases.

    `table` has no holes and is ordered by case, then variant, then repeat. `payments` has every call that was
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
    payments: Sequence[Payment] = ()
    stops_early: StopEarly = False
    notes: list[str] = field(default_factory=list)
    metadata: dict[str, Any] = field(default_factory=dict)
    commit: str | None = None
    draws: list[Draw] = field(default_factory=list)
    pair_draws: list[PairDraw] = field(default_factory=list)
    stopped_early: StopEarly = False
    """The `stops_early` of a run before the latest."""
    is_watched: bool = False
    """Whether a run of it was a job, whose verdict could be seen, and acted on, at any moment."""
    table: TrialTable = _NO_TRIALS

    def __post_init__(self) -> None:
        if self.table is _NO_TRIALS:
            object.__setattr__(self, "table", TrialTable.blank(math.prod(self.shape)))

    @cached_property
    def trials(self) -> Sequence[Trial]:
        """The table by row. To go through all the trials, its columns are far faster."""
        return Trials(self.table, self.variant_names, self.repeats)

    def with_trials(self, trials: Iterable[Trial]) -> "Results":
        """A copy in which each of these takes the place of the trial with its case, variant and repeat."""
        trials, size = list(trials), len(self.table)
        chosen = np.arange(size)
        chosen[[self.position(one.case, one.variant, one.repeat) for one in trials]] = size + np.arange(len(trials))
        return replace(self, table=TrialTable.joined([self.table, TrialTable.of(trials)]).take(chosen))

    @cached_property
    def spent(self) -> dict[Payer, Usage]:
        """In all its runs."""
        totals: dict[Payer, Usage] = {}
        for payer, usage, _ in self.payments:
            totals[payer] = totals[payer] + usage if payer in totals else usage
        return totals

    @property
    def variant_names(self) -> list[str]:
        return list(self._variant_positions)

    def variant(self, name: str) -> VariantInfo:
        return self.variants[self._variant_positions[name]]

    @cached_property
    def _variant_positions(self) -> dict[str, int]:
        return {variant.name: position for position, variant in enumerate(self.variants)}

    def inputs_of(self, variant: str) -> list[str]:
        """The input columns that its task reads. One that names none, as with recorded outputs, is about them all."""
        read = self.variant(variant).columns or ()
        return [name for name in self.cases.inputs if name in read] or self.cases.inputs

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.cases), len(self.variants), self.repeats

    def position(self, case: int, variant: str, repeat: int = 0) -> int:
        return (case * len(self.variants) + self._variant_positions[variant]) * self.repeats + repeat

    def place(self, position: int) -> tuple[int, str, int]:
        """The case, variant and repeat of the trial there."""
        pair, repeat = divmod(position, self.repeats)
        case, variant = divmod(pair, len(self.variants))
        return case, self.variants[variant].name, repeat

    @property
    def is_partial_log(self) -> bool:
        """Whether another tool's run was cut short. Its log has no trial for the samples that it did not reach."""
        return IMPORTED_FROM in self.metadata and self.state != "finished"

    @property
    def positions(self) -> Codes:
        """Cases × variants × repeats."""
        return np.arange(len(self.table)).reshape(self.shape)

    def numbers(self, name: str) -> Floats:
        """Cases × variants × repeats: the latency, or a number of the usage such as `cost`, or NaN if it is unknown.

        In a variant whose calls are recorded, a trial that made none has used nothing. If only some of a variant's
        calls have a price, all its costs are unknown, since their mean would mislead.
        """
        numbers = self.table.numbers(name).reshape(self.shape)
        if name == "latency":
            return numbers
        has_usage = self.table.usage.flags(bool).reshape(self.shape)
        is_ok = self.table.has_status("ok").reshape(self.shape)
        if name == "cost":
            lacks_price = (is_ok & has_usage & np.isnan(numbers)).any(axis=(0, 2), keepdims=True)
            numbers = np.where(lacks_price, np.nan, numbers)
        is_recorded = ~np.isnan(numbers).all(axis=(0, 2), keepdims=True)
        return np.where(is_ok & ~has_usage & is_recorded, 0.0, numbers)

    def positions_of(self, variant: str) -> Codes:
        position = self._variant_positions[variant]
        return self.positions[:, position, : self.variants[position].repeats].ravel()

    def population(self, variant: str) -> str:
        """A hash of which of its trials have an output, whatever the order of the cases."""
        is_ok = self.table.has_status("ok")[self.positions_of(variant)].reshape(-1, self.repeats)
        answered = [(self.cases.ids[case], repeat) for case, repeat in np.argwhere(is_ok).tolist()]
        return hashlib.sha256(ascii(sorted(answered)).encode()).hexdigest()[:16]

    def trials_of(self, variant: str) -> list[Trial]:
        return [self.trials[position] for position in self.positions_of(variant).tolist()]

    def waiting(self, variant: VariantInfo) -> int:
        """How many of the trials that were asked of it have not run."""
        size = len(self.cases) if variant.sample_size is None else min(variant.sample_size, len(self.cases))
        asked = size * (variant.repeats or self.repeats)
        begun = ~self.table.has_status("not_run")[self.positions_of(variant.name)]
        return max(asked - int(begun.sum()), 0)
