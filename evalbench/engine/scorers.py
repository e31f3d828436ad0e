"""From what a user passes as scorers to ones that are ready to run."""

import hashlib
import inspect
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

from evalbench._util.digests import without_presets
from evalbench._util.names import listing, unique
from evalbench._util.secrets import redact_code
from evalbench._util.values import printable, shorten
from evalbench.core.cases import Cases
from evalbench.core.results import ScorerInfo, scorer_version
from evalbench.core.scores import OWN_NAME
from evalbench.core.trial import TRIAL_COLUMNS, Trial
from evalbench.engine.binding import Bound, Parameters, bind_scorer
from evalbench.engine.fingerprints import fingerprint
from evalbench.engine.sources import source_of
from evalbench.errors import UsageError
from evalbench.metrics.base import Metric
from evalbench.scorers.base import Declared, Scorer, ScorerDescription
from evalbench.scorers.pydantic_evals import PydanticEvaluator, is_evaluator

_LOOKS_AT = {"cost": "cost", "latency": "latency", "expected": "correctness", "reference_outputs": "correctness"}

NamedScorers = Sequence[tuple[str | None, Any]]
"""Each scorer as it was given, with the name that the user chose for it, if any."""


@dataclass(eq=False)
class BoundScorer:
    """A scorer with its column in an experiment, and with its parameters matched to the data."""

    scorer: ScorerDescription
    info: ScorerInfo
    bound: Bound
    is_named: bool

    @property
    def name(self) -> str:
        return self.info.name

    @property
    def only_computes(self) -> bool:
        return not (self.scorer.blocks or self.bound.is_async)


def name_scorers(given: Any) -> NamedScorers:
    """From one scorer, a list, or a dict by name."""
    if isinstance(given, Mapping):
        return [(str(name), scorer) for name, scorer in given.items()]
    is_one = callable(given) or isinstance(given, str) or is_evaluator(given)
    return [(None, scorer) for scorer in ([given] if is_one else given or ())]


def bind_scorers(
    scorers: NamedScorers, cases: Cases, existing: Sequence[ScorerInfo] = (), resumed: Sequence[ScorerInfo] = ()
) -> list[BoundScorer]:
    """A scorer replaces an existing one if it is given that name, or is a new version of the same scorer.

    A built-in scorer with other options is a new version, if it checks the same thing as exactly one existing scorer.

    Those of a `resumed` run are replaced by any scorer of their name, but an unchanged one keeps its column.
    """
    used = {name for name, _ in scorers if name}
    if clash := used & set(TRIAL_COLUMNS):
        raise UsageError(f"A score cannot be called {listing(clash)}: every experiment has a column of that name.")
    if labels := [info.name for info in existing if info.is_labels and info.name in used]:
        raise UsageError(f"{labels[0]!r} holds people's labels, which a scorer cannot replace. Choose another name.")
    described = [_as_scorer(given).describe(cases) for _, given in scorers]
    infos = [_record(scorer) for scorer in described]
    chosen = [name for name, _ in scorers]
    unnamed = {info.identity: info.name for name, info in zip(chosen, infos, strict=True) if not name}
    kept = {
        info.identity: info.name
        for info in resumed
        if info.name not in used and unnamed.get(info.identity) in (info.name, info.name.rpartition("_")[0])
    }
    used |= set(kept.values())
    bound: list[BoundScorer] = []
    for chosen_name, scorer, info in zip(chosen, described, infos, strict=True):
        name = chosen_name or kept.pop(info.identity, None)
        if not name:
            name = _column_for(scorer, info.identity, existing, used, unnamed)
            used.add(name)
        info.name = printable(name)
        earlier = {one.name: one for one in (*existing, *(one.info for one in bound)) if not one.metric}
        function = _bind(scorer, info, cases, list(earlier.values()))
        bound.append(BoundScorer(scorer, info, function, bool(chosen_name) or scorer.is_named))
    return bound


def _column_for(
    scorer: ScorerDescription, identity: str, existing: Sequence[ScorerInfo], used: set[str], unnamed: Collection[str]
) -> str:
    """For a scorer that was given no name. `unnamed` has the identities of all such scorers."""
    free = [info for info in existing if info.name not in used and info.identity not in unnamed]
    versions = [info.name for info in free if _is_version_of(scorer, info)]
    if len(versions) == 1 and all(info.identity != identity for info in existing):
        return versions[0]
    others = {info.name for info in existing if info.identity != identity}
    return unique(scorer.name, {*TRIAL_COLUMNS, *used, *others})


def _is_version_of(scorer: ScorerDescription, earlier: ScorerInfo) -> bool:
    if not re.fullmatch(rf"{re.escape(scorer.name)}(_\d+)?", earlier.name):
        return False  # The user named it.
    return (earlier.subject or earlier.identity) in _subjects(scorer)


def _subjects(scorer: ScorerDescription) -> list[str]:
    """The identities that the scorer would have with its options at their defaults."""
    return [_digest(redact_code(subject)) for subject in scorer.subjects]


def _record(scorer: ScorerDescription) -> ScorerInfo:
    """What is saved of a scorer, apart from what `_bind` adds."""
    inner = scorer.unwrapped
    source, identity = _source_and_identity(inner)
    info = ScorerInfo(scorer.name, source, identity, scorer.scale, dict(scorer.scales))
    info.subject = next(iter(_subjects(scorer)), "")
    info.tools = scorer.tools if isinstance(scorer.tools, str) else list(scorer.tools)
    info.variants = list(scorer.variants)
    settings = [getattr(inner, field.name) for field in fields(inner)] if is_dataclass(inner) else None
    info.version = scorer_version(info, fingerprint([inner, settings]))
    if isinstance(inner, Metric):
        info.metric = inner.definition(info.version)
    return info


def _bind(scorer: ScorerDescription, info: ScorerInfo, cases: Cases, earlier: Sequence[ScorerInfo]) -> Bound:
    """Also records in `info` what the scorer turns out to read."""
    if scorer.required is None:
        wanted = Parameters.of(scorer.function)
    else:
        wanted = Parameters(list(scorer.required), list(scorer.optional))
    bound = bind_scorer(scorer.function, wanted, cases, f"The scorer {info.name!r}", earlier)
    checks = scorer.checks or _looks_at(wanted)
    info.checks = {OWN_NAME: checks} if isinstance(checks, str) else dict(checks)
    row: dict[str, Any] = defaultdict(str)  # Filling the parameters from an empty row shows what they read.
    bound.for_trial(row, Trial(0, "", 0))
    info.columns = sorted(row)
    if "scores" in bound.sources:
        info.scorers = _scorers_read(scorer.scores, [one for one in earlier if one.name != info.name])
    return bound


def _looks_at(wanted: Parameters) -> str:
    names = set(wanted.required)
    if wanted.takes_rest and "expected" in wanted.optional:
        names.add("expected")
    return next((dimension for name, dimension in _LOOKS_AT.items() if name in names), "output")


def _scorers_read(scores: Collection[str] | None, earlier: Sequence[ScorerInfo]) -> list[str]:
    if scores is None:
        return [one.name for one in earlier]
    named = [one.name for one in earlier if one.name in scores]
    if len(named) == len(scores):
        return named
    # A name may be that of one of a scorer's several scores, and any scorer may turn out to have that one.
    return [one.name for one in earlier if one.name in named or not one.is_labels]


def _digest(essence: str) -> str:
    return hashlib.sha256(ascii(essence).encode()).hexdigest()[:16]


def _as_scorer(given: Any) -> Scorer:
    if isinstance(given, type) and issubclass(given, Scorer):
        return given()  # `exact` for `exact()`
    if hasattr(given, "evaluate_run"):  # A LangSmith RunEvaluator, which would trace its own call.
        function = inspect.unwrap(getattr(given, "func", given.evaluate_run))
        return Declared(function, None if hasattr(given, "func") else type(given).__name__)
    if is_evaluator(given):
        return PydanticEvaluator(given)
    if not callable(given):
        raise UsageError(f"{shorten(repr(given), 80)} is not a scorer. Pass a function or one of eb.scorers.")
    return given if isinstance(given, Scorer) else Declared(given)


def _source_and_identity(inner: Any) -> tuple[str, str]:
    """A `def` is known by its name, and anything else by what it does."""
    if isinstance(inner, Scorer):
        essence = redact_code(repr(inner))
        source = without_presets(essence) + ("" if inner.version == 1 else f"  # version {inner.version}")
    else:
        source = source_of(inner)
        qualified = getattr(inner, "__qualname__", "<object>")
        made_to_order = qualified.endswith(">") or getattr(inner, "__closure__", None)
        essence = source + str(fingerprint(inner)) if made_to_order else qualified
    return source, _digest(essence)
