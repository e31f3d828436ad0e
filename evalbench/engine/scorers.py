"""From what a user passes as scorers to ones that are ready to run."""

import hashlib
import inspect
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass
from typing import Any

from evalbench._util.digests import without_presets
from evalbench._util.names import listing, unique
from evalbench._util.secrets import redact_code
from evalbench._util.values import printable, shorten
from evalbench.core.cases import Cases
from evalbench.core.results import ScorerInfo, scorer_version
from evalbench.core.scores import OWN_NAME
from evalbench.core.trial import TRIAL_COLUMNS, Trial
from evalbench.engine.binding import Parameters, bind_scorer
from evalbench.engine.fingerprints import fingerprint
from evalbench.engine.sources import source_of
from evalbench.errors import UsageError
from evalbench.metrics.base import Metric
from evalbench.scorers.base import Declared, Scorer
from evalbench.scorers.fields import OutputScorer
from evalbench.scorers.pydantic_evals import PydanticEvaluator, is_evaluator

_LOOKS_AT = {"cost": "cost", "latency": "latency", "expected": "correctness", "reference_outputs": "correctness"}

NamedScorers = Sequence[tuple[str | None, Any]]
"""Each scorer as it was given, with the name that the user chose for it, if any."""


class BoundScorer:
    def __init__(
        self, scorer: Scorer, info: ScorerInfo, cases: Cases, earlier: Sequence[ScorerInfo], is_named: bool
    ) -> None:
        self.scorer, self.info, self.name, self.is_named = scorer, info, info.name, is_named
        wanted = (
            Parameters.of(scorer.function)
            if scorer.fields is None
            else Parameters(list(scorer.fields), list(scorer.optional_fields))
        )
        self.bound = bind_scorer(scorer.function, wanted, cases, f"The scorer {info.name!r}", earlier)
        self.only_computes = not (scorer.blocks or self.bound.is_async)
        asks = [*wanted.required, *(["expected"] if wanted.takes_rest and "expected" in wanted.optional else [])]
        guess = next((dimension for name, dimension in _LOOKS_AT.items() if name in asks), "output")
        info.checks = dict(scorer.dimensions) or {OWN_NAME: guess}
        info.tools = scorer.expected_tools if isinstance(scorer.expected_tools, str) else list(scorer.expected_tools)
        row: dict[str, Any] = defaultdict(str)  # Filling the parameters from an empty row shows what they read.
        self.bound.for_trial(row, Trial(0, "", 0))
        info.columns = sorted(row)
        if "scores" in self.bound.sources:
            info.scorers = scorer.scorers_read([one for one in earlier if one.name != info.name])
        info.variants = list(scorer.variants_read)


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
    bound: list[BoundScorer] = []
    described = [(name, scorer, *_describe(scorer)) for name, given in scorers for scorer in [_as_scorer(given)]]
    unnamed = {identity: scorer.name for name, scorer, _, identity in described if not name}
    kept = {
        info.identity: info.name
        for info in resumed
        if info.name not in used and unnamed.get(info.identity) in (info.name, info.name.rpartition("_")[0])
    }
    used |= set(kept.values())
    for name, scorer, source, identity in described:
        is_named = bool(name) or scorer.is_named
        if not (name := name or kept.pop(identity, None)):
            others = {info.name for info in existing if info.identity != identity}
            free = [info for info in existing if info.name not in used and info.identity not in unnamed]
            versions = [info.name for info in free if _is_version_of(scorer, info)]
            if len(versions) == 1 and all(info.identity != identity for info in existing):
                name = versions[0]
            used.add(name := name or unique(scorer.name, {*TRIAL_COLUMNS, *used, *others}))
        info = ScorerInfo(printable(name), source, identity, scorer.scale, dict(scorer.scales))
        info.subject, inner = _subject(scorer), scorer.unwrapped
        settings = [getattr(inner, field.name) for field in fields(inner)] if is_dataclass(inner) else None
        info.version = scorer_version(info, fingerprint([inner, settings]))
        if isinstance(inner, Metric):
            info.metric = inner.definition(info.version)
        earlier = {one.name: one for one in (*existing, *(one.info for one in bound)) if not one.metric}
        bound.append(BoundScorer(scorer.for_cases(cases), info, cases, list(earlier.values()), is_named))
    return bound


def _is_version_of(scorer: Scorer, earlier: ScorerInfo) -> bool:
    if not re.fullmatch(rf"{re.escape(scorer.name)}(_\d+)?", earlier.name):
        return False  # The user named it.
    subjects = {_subject(scorer)}
    # The expected value is the whole output or a field of it, so choosing the field corrects the scorer.
    inner = scorer.unwrapped
    if isinstance(inner, OutputScorer) and inner.needs_expected and not (inner.field or "").startswith("output."):
        subjects.add(_subject(scorer, without="field"))
    return (earlier.subject or earlier.identity) in subjects - {""}


def _subject(scorer: Scorer, without: str = "") -> str:
    """The identity that the scorer would have with its options at their defaults."""
    inner = scorer.unwrapped
    if not isinstance(inner, Scorer) or inner.subject is None:
        return ""
    return _digest(redact_code(inner.spelt(only=set(inner.subject) - {without})))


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


def _describe(scorer: Scorer) -> tuple[str, str]:
    """The scorer's source, and its identity: a `def` is known by its name, anything else by what it does."""
    inner = scorer.unwrapped
    if isinstance(inner, Scorer):
        essence = redact_code(repr(inner))
        source = without_presets(essence) + ("" if inner.version == 1 else f"  # version {inner.version}")
    else:
        source, qualified = source_of(inner), getattr(inner, "__qualname__", "<object>")
        made_to_order = qualified.endswith(">") or getattr(inner, "__closure__", None)
        essence = source + str(fingerprint(inner)) if made_to_order else qualified
    return source, _digest(essence)
