"""Comparisons in plain sentences."""

from collections.abc import Sequence

from evalbench._util.formats import number, p_value, signed
from evalbench._util.names import count
from evalbench.analysis.analysis import Analysis
from evalbench.analysis.classification import F1Loss
from evalbench.analysis.differences import Difference, Slice
from evalbench.display import people

_MOST_NAMED = 4


def headline(analysis: Analysis, differences: Sequence[Difference]) -> tuple[Difference, str, str]:
    """For one score: the variant most worth a sentence, that sentence, and the evidence."""
    names = analysis.results.variant_names
    lead = max(differences, key=interest)
    details = [evidence(analysis, lead) if lead.people is None else people.evidence(analysis, lead.people)]
    names_others = len(differences) <= _MOST_NAMED and analysis.stopping != "best"
    for verdict in ("better", "worse", "unclear") if names_others else ():
        if others := [names[one.variant] for one in differences if one.verdict == verdict and one is not lead]:
            label = f"Also {verdict}" if verdict == lead.verdict else verdict.capitalize()
            details.append(f"{label}: {'; '.join(others)}.")
    return lead, claim(analysis, lead), " ".join(filter(None, details))


def claim(analysis: Analysis, one: Difference) -> str:
    names = analysis.results.variant_names
    score = one.score.name
    variant = names[one.variant]
    baseline = names[one.baseline]
    if one.people is not None:
        topic = f"On {score}: " if len(analysis.label_samples) > 1 else ""
        return topic + people.claim(one.people, baseline, variant)
    if one.verdict == "unclear":
        return f"It is unclear whether {variant} is better or worse than {baseline} on {score}."
    return f"{variant} is {one.verdict} than {baseline} on {score}."


def evidence(analysis: Analysis, one: Difference) -> str:
    if one.people is not None:
        return f"{claim(analysis, one)} {people.evidence(analysis, one.people)}".strip()
    left_out = f" Changed labels or a changed scorer left out {count(one.left_out, 'case')}." if one.left_out else ""
    if one.cases == 0 and one.score.sample is not None:
        return people.how_to_draw(one.score.name, is_shared=analysis.is_shared) + left_out
    if one.cases == 0:
        lacking = "These cases give no figure for both" if one.score.metric else "No case has a score for both"
        return f"{lacking}.{left_out}"
    rate = one.score.is_rate
    change, low, high = (signed(value, is_rate=rate) for value in (one.difference, *one.test.interval))
    corrected = " after correction" if one.p_adjusted != one.test.p_value else ""
    shared = f" on the {count(one.cases, 'case')} that both have" if one.is_of_fewer_cases else ""
    counts = f"; {count(one.improved, 'case')} improved and {one.regressed:,} regressed"
    moved = "" if one.score.is_custom_metric else counts
    if one.is_sampled:
        shared = " on the cases that both have" if one.is_of_fewer_cases else ""
        moved = f", from labels on {count(one.cases, 'case')}"
    text = (
        f"{change}{shared} (95% interval {low.removesuffix(' pts')} to {high.removesuffix(' pts')}, "
        f"{p_value(one.p_adjusted)}{corrected}){moved}.{left_out}"
    )
    if one.is_picked:
        variant = analysis.results.variant_names[one.variant]
        whose = "the baseline's results" if one.baseline in analysis.picked else f"the results of {variant}"
        return f"{text} These cases were picked by {whose}, so chance alone would change them. Run all the cases."
    if one.is_undone_by_gaps and one.unfinished:
        return f"{text} {count(one.unfinished, 'unfinished trial')} could still overturn that."
    if one.is_undone_by_gaps and one.gaps:
        return f"{text} Errors left {count(one.gaps, 'trial')} without a score, enough to overturn that."
    if one.gaps and one.verdict == "unclear":
        worst = signed(one.worst_case.difference, is_rate=rate)
        return f"{text} Errors left {count(one.gaps, 'trial')} without a score. At worst, they make it {worst}."
    if one.decisive_unread:
        unread = count(one.decisive_unread, "output")
        return f"{text} The answer in {unread} could not be read and counts as wrong, which could change this verdict."
    if one.verdict != "unclear" or one.left_out:
        return text
    lowest, highest = one.score.bounds or (0, float("inf"))
    if not one.test.detectable < highest - lowest:
        return f"{text} There are too few cases to show any difference."
    smallest = signed(one.test.detectable, is_rate=rate).removeprefix("+")
    return f"{text} The smallest difference that {count(one.cases, 'case')} can reliably show is about {smallest}."


def change_text(one: Difference, *, is_of_fewer_cases: bool) -> str:
    """`+19.0 pts on 42 cases, better`."""
    cases = f" on {count(one.cases, 'case')}" if is_of_fewer_cases and one.cases else ""
    return f"{signed(one.difference, is_rate=one.score.is_rate)}{cases}, {one.verdict}"


def damage(analysis: Analysis, found: Slice) -> str:
    group, one = found
    before, after = (
        number(value, is_rate=one.score.is_rate) for value in (one.baseline_mean, one.baseline_mean + one.difference)
    )
    where = f"where {group.column} is {group.value}"
    if group.column in analysis.hidden_columns:
        where = "on a group of cases that a hidden column marks"
    return (
        f"{analysis.results.variant_names[one.variant]} is worse {where}: "
        f"{one.score.name} goes from {before} to {after} on {count(one.cases, 'case')} ({p_value(one.p_adjusted)})."
    )


def f1_loss(analysis: Analysis, loss: F1Loss) -> str:
    return (
        f"{analysis.results.variant_names[loss.variant]} is worse when every class counts equally: macro F1 goes "
        f"from {number(loss.before)} to {number(loss.after)} ({p_value(loss.p_value)})."
    )


def interest(one: Difference) -> tuple[int, float]:
    return people.interest(one.verdict, one.difference * one.score.sign if one.cases else float("-inf"))
