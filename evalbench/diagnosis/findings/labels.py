"""Expected answers that look wrong."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np

from evalbench._util.arrays import Flags, Floats
from evalbench._util.names import count
from evalbench._util.values import as_text
from evalbench.core.cases import Cases
from evalbench.diagnosis.findings.answers import bare
from evalbench.diagnosis.findings.failures import Failures
from evalbench.diagnosis.findings.finding import Finding, quote
from evalbench.diagnosis.findings.outputs import Outputs, ReadOutput
from evalbench.scorers.answers.reader import read_answer
from evalbench.scorers.fields import NoAnswer
from evalbench.scorers.numbers import NUMBERS, expected_number

_AGREEING = 0.8
_MOST_SUSPECT = 0.25
_LONGEST_ANSWER = 300
_CHANCE, _SMALL_SHARE = 0.01, 0.2
_MOST_REPLACED, _SHORTEST_ECHO = 2, 10


def outvoted(failures: Failures, outputs: Sequence[Outputs]) -> Iterator[Finding]:
    """Cases where the variants agree with each other against the label, more often than chance explains."""
    from scipy.special import pdtrc  # The upper tail of Poisson's distribution.

    scored = ~np.isnan(failures.score.per_case)
    if not failures.expected or not outputs or failures.baselines is not None:
        return
    # Two that agree mean little if there is only one wrong answer to give, or if one of them is usually wrong.
    is_weak = failures.failed.sum(axis=(0, 2)) > failures.passed.sum(axis=(0, 2))
    fewest = 3 if len(outputs[0].labels) == 2 or is_weak.any() else 2
    needed = np.maximum(np.ceil(scored.sum(axis=1) * _AGREEING), fewest)
    always_fail = np.asarray(failures.read.any(axis=2) & ~failures.passed.any(axis=2))
    is_candidate = always_fail.sum(axis=1) >= needed
    results = failures.analysis.results
    inputs = set.intersection(*(set(results.inputs_of(variant)) for variant in results.variant_names))
    wrong: dict[int, list[tuple[Outputs, ReadOutput]]] = defaultdict(list)
    for one in outputs:
        for reply in one.wrong:
            case = reply.trial.case
            if is_candidate[case] and not _echoes(one, reply, [results.cases.rows[case][name] for name in inputs]):
                wrong[case].append((one, reply))
    suspects = {case: agreed for case in sorted(wrong) if (agreed := _agreed(wrong[case], int(needed[case]), is_weak))}
    if not outputs[0].labels:  # One answer in place of several different labels is a default.
        stands_for = Counter(answer for answer, _ in {(answer, _label(one)) for answer, [one, *_] in suspects.values()})
        suspects = {case: agreed for case, agreed in suspects.items() if stands_for[agreed[0]] <= _MOST_REPLACED}
    sampled_cases = failures.sampled_cases(failures.failed) & scored.any(axis=1)
    confirmed = (sampled_cases & (failures.passed.any(axis=2).sum(axis=1) >= needed)).sum()
    # Agreement is evidence only if it is usually on the label. Otherwise the variants share a weakness.
    if not suspects or len(suspects) > _MOST_SUSPECT * (len(suspects) + confirmed):
        return
    by_chance = _agreeing_by_chance(failures, outputs, always_fail, needed, sampled_cases)
    is_partly_chance = by_chance > _SMALL_SHARE * len(suspects)
    if is_partly_chance and pdtrc(len(suspects) - 1, by_chance) >= _CHANCE:
        return
    who = "the variants" if scored.shape[1] > 4 else "both variants" if scored.shape[1] == 2 else "all the variants"
    answer, [example, *_] = next(iter(suspects.values()))
    sampled = "" if failures.read.sum() == failures.failed.sum() else f" of {sampled_cases.sum():,} sampled"
    text = (
        f"{count(len(suspects), 'expected answer')}{sampled} may be wrong: {who} agree on another answer, "
        f"such as {quote(outputs[0].labels.get(answer, answer), 40)} where {quote(_label(example), 40)} is expected."
    )
    if is_partly_chance:
        text += f" Chance explains about {by_chance:,.0f} of them."
    trials = np.sort([reply.position for _, replies in suspects.values() for reply in replies])
    step = "Check them before you tune the prompt on them. The variants may also share a mistake."
    yield Finding("suspect_label", None, text, step, trials, int(failures.read.sum()))


def _agreeing_by_chance(
    failures: Failures, outputs: Sequence[Outputs], always_fail: Flags, needed: Floats, cases: Flags
) -> float:
    """On how many cases the variants would agree on a wrong class, if each made its own mistakes independently."""
    if not outputs[0].labels:
        return 0.0
    labels = np.array([*map(cache(bare), failures.expected_answers)], dtype=object)
    sizes = Counter(labels[cases])
    shares: dict[tuple[str, str], list[float]] = defaultdict(list)
    for one in outputs:
        failing = (reply for reply in one.wrong if always_fail[reply.trial.case, one.side.variant])
        given = {reply.trial.case: _given(one, reply) for reply in failing}
        for (label, answer), times in Counter((labels[case], answer) for case, answer in given.items()).items():
            if answer is not None:
                shares[label, answer].append(times / sizes[label])
    total = 0.0
    fewest = int(np.median(needed[cases]))
    for (label, _), chances in shares.items():
        votes = np.ones(1)  # The chance of each number of votes for this answer.
        for chance in chances:
            votes = np.convolve(votes, [1 - chance, chance])
        total += sizes[label] * votes[fewest:].sum()
    return total


def _echoes(outputs: Outputs, reply: ReadOutput, inputs: list[Any]) -> bool:
    """Whether the answer only repeats an input, alone or at the end of the prompt."""
    answer = bare(outputs.answer(reply))
    texts = () if answer in outputs.labels else (bare(value) for value in inputs if isinstance(value, str))
    return any(answer == text or (len(text) >= _SHORTEST_ECHO and answer.endswith(text)) for text in texts)


def _agreed(
    wrong: Sequence[tuple[Outputs, ReadOutput]], needed: int, is_weak: Flags
) -> tuple[str, list[ReadOutput]] | None:
    """The answer of `needed` variants, if not all of them are weak."""
    votes: dict[str, list[tuple[Outputs, ReadOutput]]] = defaultdict(list)
    for seen, (outputs, reply) in enumerate(wrong):
        if max(map(len, votes.values()), default=0) + len(wrong) - seen < max(needed, _AGREEING * len(wrong)):
            return None  # Reading numbers is slow, so stop once no answer can win.
        if answer := _given(outputs, reply):
            votes[answer].append((outputs, reply))
    answer, agreeing = max(votes.items(), key=lambda vote: len(vote[1]), default=("", []))
    is_agreed = len({outputs for outputs, _ in agreeing}) >= needed and len(agreeing) >= _AGREEING * len(wrong)
    is_agreed = is_agreed and not all(is_weak[outputs.side.variant] for outputs, _ in agreeing)
    replies = [reply for _, reply in agreeing]
    return (answer, replies) if is_agreed and answer != bare(_label(replies[0])) else None


def _given(outputs: Outputs, reply: ReadOutput) -> str | None:
    answer = outputs.answer(reply)
    if len(reply.accepted) != 1 or reply.expected is None:
        return bare(answer) if any(reply.accepted) and len(answer) <= _LONGEST_ANSWER else None
    if not outputs.labels and expected_number(reply.expected) is not None:
        try:
            return NUMBERS.spell(read_answer(answer, NUMBERS).value)
        except NoAnswer:
            return None
    is_class = not outputs.labels or bare(answer) in outputs.labels
    return bare(answer) if is_class and len(answer) <= _LONGEST_ANSWER else None


def _label(reply: ReadOutput) -> str:
    number = expected_number(reply.expected)
    return as_text(reply.expected) if number is None else NUMBERS.spell(number)


def conflicting(failures: Failures) -> Iterator[Finding]:
    """Equal inputs with different expected answers, of which no task can get all right."""
    analysis = failures.analysis
    cases = failures.analysis.results.cases
    read = {name for variant in analysis.results.variant_names for name in analysis.results.inputs_of(variant)}
    columns = [name for name in cases.inputs if name in read]
    if not failures.expected or not columns or analysis.hidden_columns:
        return
    conflicts = []
    for members in _equal_inputs(cases, columns):
        given = (cases.rows[case][failures.expected] for case in members)
        labels = {bare(label): label for label in given if label not in (None, "")}
        if len(labels) > 1:
            conflicts.append((members, labels))
    in_conflict = np.zeros((len(cases), 1, 1), dtype=bool)
    in_conflict[[case for members, _ in conflicts for case in members]] = True
    trials = np.flatnonzero(failures.failed & in_conflict)
    # Where most cases conflict, the columns are not the real input, as with recorded outputs and a category.
    if trials.size and in_conflict.sum() <= max(len(cases) / 2, 2):
        members, labels = conflicts[0]
        first, second, *_ = labels.values()
        text = (
            f"{count(len(conflicts), 'input appears', 'inputs appear')} more than once with different labels, such as "
            f"{quote(cases.rows[members[0]][columns[0]])} with {quote(first, 40)} and {quote(second, 40)}."
        )
        step = "Correct the labels, or give the task the column that tells these cases apart."
        yield Finding("suspect_label", None, text, step, trials, int(failures.failed.sum()), cause="conflict")


def _equal_inputs(cases: Cases, columns: Sequence[str]) -> list[list[int]]:
    """Each column parts the groups further, and the first mostly leaves none."""
    groups = [list(range(len(cases)))]
    for name in columns:
        parts: dict[tuple[int, str], list[int]] = defaultdict(list)
        for number, group in enumerate(groups):
            values = (cases.column(name)[case] for case in group)
            cells = [value if type(value) is str else repr(value) for value in values]
            times = Counter(cells)
            for case, cell in zip(group, cells, strict=True):
                if times[cell] > 1:
                    parts[number, cell].append(case)
        groups = list(parts.values())
    return groups
