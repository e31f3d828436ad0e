"""One screen for the person who decides, which needs no Python or statistics."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple

import numpy as np

from evalbench._util.arrays import Flags
from evalbench._util.booleans import as_boolean
from evalbench._util.formats import dollars, duration, number, one_line, percent
from evalbench._util.names import count
from evalbench.analysis.analysis import Analysis, NumericScore
from evalbench.analysis.differences import (
    Baselines,
    Difference,
    Verdict,
    by_labels,
    compare,
    first_that_people_accept,
    usage_change,
)
from evalbench.analysis.subsets import with_variants
from evalbench.analysis.summary import mean_of
from evalbench.display import people, verdicts
from evalbench.display.assets import render
from evalbench.display.conversations import preview
from evalbench.display.display import telling_inputs
from evalbench.display.losses import amount, losses, what_people_say
from evalbench.display.notes import gaps
from evalbench.errors import UsageError
from evalbench.stats.paired import TIE
from evalbench.withholding.shareable import shared_analysis

_EXAMPLES = 3
_LONGEST_CELL = 130


@dataclass(frozen=True)
class Reader:
    """What the author adds for the reader. `volume` is the number of requests in a month."""

    title: str | None = None
    note: str | None = None
    volume: float | None = None

    def __post_init__(self) -> None:
        if self.volume is not None and not (isinstance(self.volume, Real) and 1 <= self.volume < math.inf):
            raise UsageError(f"volume is the number of requests in a month, such as 100_000, not {self.volume!r}.")


@dataclass(frozen=True)
class Recommendation:
    """`pair` has the baseline and the alternative, as they may leave the machine, or else the baseline alone.

    `names`, `cost` and `latency` are for those two. `is_change` says whether the alternative is recommended.
    `labelled` has what people's labels say of it.
    """

    headline: str
    explanation: str
    is_change: bool
    pair: Analysis
    names: tuple[str, str]
    score_name: str
    baseline_mean: float
    difference: float
    possible_drop: float
    cost: tuple[float, float]
    latency: tuple[float, float]
    method: Sequence[str]
    accepted_drop: float = 0.0
    labelled: Sequence[Difference] = ()

    @property
    def score(self) -> NumericScore:
        return self.pair.score(self.score_name)

    @property
    def has_alternative(self) -> bool:
        return len(self.pair.results.variants) > 1


class Figure(NamedTuple):
    label: str
    value: str
    detail: str


class Example(NamedTuple):
    """Each answer has its text, and a mark for its score."""

    kind: str
    question: str
    expected: str
    answers: list[tuple[str, str]]


def recommend(analysis: Analysis, baselines: Baselines, columns: Sequence[str] | None) -> Recommendation:
    """From a comparison's verdict on the primary score. `analysis` may have more variants than `baselines` names.

    The verdict allows for those too, since the author has seen their results before leaving them out.
    """
    score = analysis.directed_score(None)
    baseline = next(iter(baselines.values()), 0)
    everyone = {at: baseline for at in range(len(analysis.results.variants)) if at not in baselines.values()}
    family = compare(analysis, everyone | dict(baselines))
    checked = [one for one in family if one.score is score and one.variant in baselines]
    change = _most_worth_showing(analysis, checked, by_labels(family, score))
    labelled = [one for one in by_labels(family, score) if one.variant == change.variant]
    pair = shared_analysis(with_variants(analysis, [change.baseline, change.variant]), columns, code=False)
    old, new = pair.results.variant_names
    headline, is_change = _conclusion(old, new, change.verdict, {one.verdict for one in labelled})
    remarks = [*what_people_say(labelled, old, new), *people.skipped(change)]
    if all(one.verdict == "unclear" for one in (change, *labelled)):
        remarks.insert(0, "That does not mean that they are equally good.")
    method = ["A difference counts only if chance would give one as large less than 1 time in 20."]
    if len(everyone) > 1:
        method.append(f"That allows for all the {len(everyone):,} alternatives that were tried.")
    if change.is_picked:
        method.append("The cases were picked by one side's results, so they cannot show which is better.")
    return Recommendation(
        headline=headline,
        explanation=" ".join(remarks),
        is_change=is_change,
        pair=pair,
        names=(old, new),
        score_name=score.name,
        baseline_mean=change.baseline_mean,
        difference=change.difference,
        possible_drop=math.nan if change.is_picked else change.possible_drop_among(len(everyone)),
        cost=usage_change(pair, "cost", 1, 0),
        latency=usage_change(pair, "latency", 1, 0),
        method=method,
        labelled=labelled,
    )


def _most_worth_showing(
    analysis: Analysis, checked: Sequence[Difference], labelled: Sequence[Difference]
) -> Difference:
    """One that people prefer, or else the lead on the primary score among those that they have not rejected."""
    rejected = {one.variant for one in labelled if one.verdict == "worse"}
    preferred = {one.variant for one in labelled if one.verdict == "better"} - rejected
    left = [one for one in checked if one.variant not in rejected] or checked
    liked = sorted((one for one in left if one.variant in preferred), key=lambda one: -one.difference * one.score.sign)
    in_order = {one.variant: one for one in (*liked, *sorted(left, key=verdicts.interest, reverse=True))}
    return in_order[first_that_people_accept(analysis, list(in_order), checked[0].score)]


def _conclusion(old: str, new: str, checked: Verdict, labelled: set[Verdict]) -> tuple[str, bool]:
    """The headline, and whether it is to change. People's labels count for more than the primary score."""
    if {"better", "worse"} <= labelled:
        return f"People's labels disagree on whether {new} is better than {old}.", False
    if "worse" in labelled:
        return f"Keep {old}: people score {new} lower.", False
    if "better" in labelled and checked == "worse":
        return f"People score {new} higher than {old}, but an automatic check scores it lower.", False
    if "better" in labelled and checked == "unclear":
        return f"Use {new}: people score it higher than {old}.", True
    if checked == "better":
        return f"Use {new}: it is better than {old}.", True
    if checked == "worse":
        return f"Keep {old}: {new} is worse.", False
    return f"These cases do not show whether {new} is better or worse than {old}.", False


def describe_alone(analysis: Analysis, variant: int, columns: Sequence[str] | None) -> Recommendation:
    """With one variant there is nothing to decide, and the page says how good it is."""
    alone = shared_analysis(with_variants(analysis, [variant]), columns, code=False)
    score = alone.directed_score(None)
    mean = mean_of(alone, score, 0)
    figure, low, high = (number(value, is_rate=score.is_rate) for value in (mean.mean, mean.low, mean.high))
    return Recommendation(
        headline=f"{mean.variant} has a quality of {figure}.",
        explanation=f"On other cases like these, expect {low} to {high}.",
        is_change=False,
        pair=alone,
        names=(mean.variant, mean.variant),
        score_name=score.name,
        baseline_mean=mean.mean,
        difference=0.0,
        possible_drop=0.0,
        cost=usage_change(alone, "cost", 0, 0),
        latency=usage_change(alone, "latency", 0, 0),
        method=["A range like this one holds the true figure 19 times in 20."],
    )


def decision_html(advice: Recommendation, reader: Reader) -> str:
    pair = advice.pair
    return render(
        "sharing/decision.html",
        title=reader.title or pair.results.name,
        note=reader.note,
        advice=advice,
        figures=[_money(advice, reader.volume), *_quality(advice), *_time(advice)],
        losses=list(losses(pair, advice.score, advice.accepted_drop)) if advice.has_alternative else [],
        has_groups=bool(pair.whole.groups) and not advice.score.is_custom_metric,
        examples=_examples(advice),
        method=[*_size(advice), *advice.method, *_failures(advice), *gaps(pair.results, is_shared=True)],
    )


def _money(advice: Recommendation, volume: float | None) -> Figure:
    period = "a month" if volume else "per 1,000 requests"
    before, after = (cost * (volume or 1000) for cost in advice.cost)
    at = f", at {volume:,.0f} requests" if volume else ""
    if math.isnan(before + after):
        return Figure("Cost", "Unknown", "No price, or no model call, was recorded.")
    if not advice.has_alternative or before == after:
        return Figure("Cost", _dollars(after), f"{period}{at}")
    verb = "Saves" if after < before else "Adds"
    label = verb if advice.is_change else f"Would {verb.lower().removesuffix('s')}"
    return Figure(
        label, _dollars(abs(before - after)), f"{period}{at}: {_dollars(after)} in place of {_dollars(before)}"
    )


def _dollars(amount: float) -> str:
    return f"${amount:,.0f}" if amount >= 100 else dollars(amount)


def _quality(advice: Recommendation) -> Iterator[Figure]:
    score = advice.score
    before = number(advice.baseline_mean, is_rate=score.is_rate)
    after = number(advice.baseline_mean + advice.difference, is_rate=score.is_rate)
    unit = "of the answers pass" if _is_pass_rate(score) else "as a score" if score.sign > 0 else "(lower is better)"
    detail = f"{unit}, in place of {before}" if advice.has_alternative else unit
    yield Figure("Automatic check" if advice.labelled else "Quality", after, detail)
    if advice.has_alternative:
        yield _at_worst("At worst, by the check" if advice.labelled else "At worst", advice.possible_drop, score)
    for one in (one for one in advice.labelled if one.cases):
        by = "people" if len(advice.labelled) == 1 else f"“{one.score.name}”"
        yield _at_worst(f"At worst, by {by}", one.possible_drop, one.score)


def _at_worst(label: str, drop: float, score: NumericScore) -> Figure:
    if math.isnan(drop):
        return Figure(label, "Unknown", "These cases cannot tell.")
    if drop <= 0:
        return Figure(label, "No worse", "allowing for chance")
    meaning = f"{max(round(drop * 1000), 1):,} more failures in 1,000, " if _is_pass_rate(score) else ""
    return Figure(label, f"{amount(drop, score)} worse", f"{meaning}allowing for chance")


def _is_pass_rate(score: NumericScore) -> bool:
    return score.is_rate and score.sign > 0 and score.metric is None


def _time(advice: Recommendation) -> Iterator[Figure]:
    before, after = advice.latency
    if not math.isnan(before + after) and max(before, after) >= 0.001:
        instead = f", in place of {duration(before)}" if advice.has_alternative else ""
        yield Figure("Time to answer", duration(after), f"on average{instead}")


def _examples(advice: Recommendation) -> list[Example]:
    """The first cases of each kind in a random order, so that none is picked for how it looks."""
    pair = advice.pair
    score = advice.score
    merit = score.per_case * score.sign
    if score.is_custom_metric:  # It says nothing of one case.
        kinds = {"Answered": _in_every_variant(pair.has_status("ok"))}
    elif advice.has_alternative:
        gain = merit[:, 1] - merit[:, 0]
        kinds = {"Worse": gain < -TIE, "Better": gain > TIE, "No different": np.abs(gain) <= TIE}
    else:
        is_best = merit[:, 0] >= max(end * score.sign for end in score.extremes)
        kinds = {"Less than full marks": ~is_best & ~np.isnan(merit[:, 0]), "Full marks": is_best}
    order = np.argsort(pair.launch_positions)
    found = []
    for place, (kind, flags) in enumerate(kinds.items()):
        label = f"{kind} in {percent(flags.mean())} of the cases" if score.sample is None else kind
        found += [(turn, place, label, case) for turn, case in enumerate(order[flags[order]][:_EXAMPLES].tolist())]
    return [_example(pair, score, label, case) for _, _, label, case in sorted(found)[:_EXAMPLES]]


def _example(pair: Analysis, score: NumericScore, kind: str, case: int) -> Example:
    results = pair.results
    cases = results.cases

    def cell(column: str | None) -> str:
        return "" if column is None else one_line(preview(cases.column(column)[case], "user"), _LONGEST_CELL)

    # Of the repeats, the one that differs most.
    repeat = int(np.nan_to_num(np.ptp(score.numbers[case], axis=0)).argmax())
    answers = []
    for variant, name in enumerate(results.variant_names):
        trial = results.trials[results.position(case, name, repeat)]
        text = one_line(preview(trial.output, "assistant"), _LONGEST_CELL) if trial.status == "ok" else "(no answer)"
        answers.append((text, _mark(score, score.numbers[case, variant, repeat])))
    return Example(kind, cell(next(iter(telling_inputs(pair)), None)), cell(cases.expected), answers)


def _mark(score: NumericScore, value: float) -> str:
    if math.isnan(value):
        return ""
    if score.is_pass_fail:
        return "✓" if value == score.extremes[score.sign > 0] else "✗"
    return f"({number(value)})"


def _size(advice: Recommendation) -> Iterator[str]:
    pair = advice.pair
    score = advice.score
    used = score.known if score.sample is None else pair.has_status("ok", "failed")
    cases = count(int(_in_every_variant(used).sum()), "test case")
    repeats = pair.results.repeats
    column = pair.whole.scores.get(score.name)
    compares = column is not None and pair.whole.results.cases.expected in (column.scorer.columns or ())
    what = "the share of the answers that pass" if _is_pass_rate(score) else "the score given by"
    how = ", which compares them with the expected answers" if compares else ""
    if score.sample is None:
        yield f"Quality is {what} a check named “{score.name}”{how}."
    else:
        labelled = score.counted.known & pair.has_status("ok")
        yield f"Quality is how people scored {count(int(labelled.sum()), 'answer')}."
    whole = pair.whole.results
    if column is not None and any(result.usage for result in whole.table.results_of(column.scorer.name).present()):
        yield "That check asks a model, which can be wrong."
    marks = whole.cases.column("generated") if "generated" in whole.cases.columns else ()
    if written := sum(as_boolean(mark) is True for mark in marks):
        yield f"A model wrote {written:,} of the cases."
    who = "Both were tried on the same" if advice.has_alternative else "It was tried on"
    yield f"{who} {cases}{f', {repeats} times each' if repeats > 1 else ''}."
    yield "The figures hold for requests like these, and for the models and prices at the time."


def _in_every_variant(flags: Flags) -> Flags:
    return np.asarray(flags.sum(axis=2).all(axis=1))


def _failures(advice: Recommendation) -> Iterator[str]:
    for name, failed in zip(advice.names, advice.pair.has_status("failed").sum(axis=(0, 2)).tolist(), strict=False):
        if failed:
            yield f"{name} gave no answer {count(failed, 'time')}, which counts as the worst score."
