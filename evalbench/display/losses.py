"""What a variant loses against its baseline, in words that need no statistics."""

from collections.abc import Iterator, Sequence

from evalbench._util.formats import number, one_line
from evalbench._util.names import count
from evalbench.analysis.analysis import Analysis, NumericScore
from evalbench.analysis.differences import Difference, compare, damaged, scan
from evalbench.display import people

_MOST_GROUPS = 3
_LARGEST_SHARE = 0.75


def amount(change: float, score: NumericScore) -> str:
    """The size of a change, without its sign."""
    return number(abs(change), is_rate=score.is_rate).replace("%", " points")


def losses(pair: Analysis, score: NumericScore, accepted: float = 0.0) -> Iterator[str]:
    """Where the second variant is clearly worse than the first: on another score, or on a group of cases.

    A group counts only if it loses more than is `accepted` overall. One that has most of the cases would only
    repeat the overall loss. People's overall verdict is left to `what_people_say`.
    """
    for one in compare(pair, {1: 0}):
        if one.verdict == "worse" and one.score.name != score.name and one.score.sample is None:
            yield f"The score “{one.score.name}” {_change(one)}."
    groups = [] if score.is_custom_metric else pair.whole.groups  # Hiding a column must not hide a loss.
    found = [one for one in damaged(scan(pair, score, {1: 0}, groups)) if abs(one.change.difference) > accepted]
    for labels in (one for one in pair.directed if one.sample is not None and one.name != score.name):
        found += damaged(scan(pair, labels, {1: 0}, pair.whole.groups))
    found = [one for one in found if one.change.cases <= _LARGEST_SHARE * len(pair.results.cases)]
    for group, change in found[:_MOST_GROUPS]:
        where = f"Where {group.column} is {one_line(group.value, 60)}"
        if group.column in pair.hidden_columns:
            where = "On a group that a hidden column marks"
        what = "quality" if change.score.name == score.name else "people's score"
        yield f"{where} ({count(change.cases, 'case')}), {what} {_change(change)}."
    if len(found) > _MOST_GROUPS:
        yield f"It is also worse on {count(len(found) - _MOST_GROUPS, 'other group')} of cases."


def what_people_say(labelled: Sequence[Difference], old: str, new: str) -> Iterator[str]:
    """A sentence for each set of labels, whatever its verdict."""
    for one in labelled:
        topic = f"On “{one.score.name}”: " if len(labelled) > 1 else ""
        if one.people is not None:
            yield topic + people.claim(one.people, old, new)
            if one.people.skipped:
                yield f"That allows for any label on {count(one.people.skipped, 'output')} that people skipped."
        elif one.cases:
            doubt = ", which could be chance" if one.verdict == "unclear" else ""
            yield f"{topic}With {new} in place of {old}, people's score {_change(one)}{doubt}."
            yield from people.skipped(one)
        else:
            yield f"{topic}People's labels give no verdict on {new}."


def _change(one: Difference) -> str:
    before = number(one.baseline_mean, is_rate=one.score.is_rate)
    after = number(one.baseline_mean + one.difference, is_rate=one.score.is_rate)
    return f"goes from {before} to {after}"
