"""Choosing few-shot examples among the training cases."""

from collections.abc import Callable, Iterator
from typing import Any

from evalbench._util.literals import as_structure
from evalbench._util.names import count
from evalbench._util.values import as_text, jsonable
from evalbench.core.identity import input_keys, occurrences
from evalbench.models.schemas import Schema
from evalbench.tuning.prompts.candidates import Example
from evalbench.tuning.prompts.performance import PromptPerformance
from evalbench.tuning.showing import can_show

_FEWEST, _MOST = 3, 8
_MOST_CONSIDERED, _MOST_SETS = 300, 6


def example_sets(performance: PromptPerformance) -> Iterator[tuple[str, tuple[Example, ...]]]:
    """Sets of examples with a description of each, the most promising first.

    Cases that have not been run come first, so that every case which has can still be scored. Of those that have,
    only the first half is used, in order. The rest then make a fair test, which picking the best replies from all
    of them would not leave.
    """
    whole = performance.whole
    cases = whole.cases
    current = performance.candidate.examples
    keys = input_keys(cases, whole.candidate.reads)
    ran = sorted(whole.ranked)
    front = ran[: len(ran) // 2]
    unscored_first = [*range(len(cases) - 1, max(ran, default=-1), -1), *front]
    most = min(2 * _MOST, len(cases) // 2)
    needs_text = performance.ends_with_text

    def usable(positions: list[int], answer: Callable[[int], Any]) -> list[Example]:
        """Each answer comes once before any comes twice, so that the examples cover the classes."""
        found = {
            keys[case]: Example(keys[case], performance.values(case) or {}, as_text(answer(case)))
            for case in positions[:_MOST_CONSIDERED]
            if can_show(performance.values(case), answer(case)) and (not needs_text or performance.is_text(case))
        }
        turns = dict(zip(found, occurrences(example.answer for example in found.values()), strict=True))
        return sorted(found.values(), key=lambda example: turns[example.key])

    def best_reply(case: int) -> Any:
        return performance.reply(case, best=True)

    usual, *other_forms = _answer_forms(performance)
    labelled = usable(unscored_first, usual)
    size = min(_size(labelled), most)
    own = usable([case for case in front if case in whole.successes], best_reply)
    labels = {example.key: example.answer for example in usable(front, usual)}
    if performance.part:  # In a trial that passed, what the earlier steps gave it was good too.
        yield from _described([("from its own calls in trials that passed", own[:size])])
    elif all(labels.get(example.key) == example.answer for example in own):  # They would only be the easy cases.
        own = []
    many = labelled or own
    failed = usable([case for case in front if case in performance.failures], usual)
    failed = failed[: min(_FEWEST, max(most - len(current), 0))]
    sets = [
        ("with the expected answers", labelled[:size]),
        *(("with the expected answers in another form", usable(unscored_first, form)[:size]) for form in other_forms),
        ("from the model's own best replies", own[:size]),
        ("with cases that failed", failed and [*current, *failed]),
        ("with the expected answers" if labelled else "from the model's own best replies", many[: min(2 * size, most)]),
        *(("from other cases", many[at : at + size]) for at in range(2 * size, _MOST_SETS * size, size or 1)),
    ]
    yield from _described(sets)


def _described(sets: list[tuple[str, list[Example]]]) -> Iterator[tuple[str, tuple[Example, ...]]]:
    return ((f"{count(len(chosen), 'example')} {source}", tuple(chosen)) for source, chosen in sets if chosen)


def _size(examples: list[Example]) -> int:
    """One for each class, where the answers are a few classes."""
    answers = len({example.answer for example in examples})
    return max(answers, _FEWEST + 1) if answers <= min(_MOST, len(examples) / 2) else _FEWEST


def _answer_forms(performance: PromptPerformance) -> list[Callable[[int], Any]]:
    """Ways to write a case's expected answer as a reply. A list may be the answer, or the answers that are accepted."""

    def one_item(case: int) -> Any:
        value = as_structure(performance.expected(case))
        return next(iter(value), None) if isinstance(value, list | tuple) else performance.expected(case)

    if (given := performance.candidate.base.schema) is not None:
        schema = Schema(given)
        return [lambda case: _fitted(schema, performance.expected(case))]
    if all(one_item(case) == performance.expected(case) for case in performance.whole.ranked):
        return [one_item]
    writes_lists = any(isinstance(as_structure(trial.output), list) for trial in performance.trials)
    return [performance.expected, one_item] if writes_lists else [one_item, performance.expected]


def _fitted(schema: Schema, expected: Any) -> Any:
    """The expected answer as a reply that fits the schema, if it is one or is the schema's only field."""
    value = jsonable(as_structure(expected))
    forms = [value, *({name: value} for name in schema.json.get("properties", ()))]
    fits = (form for form in forms if value is not None and schema.problem(form) is None)
    return next(fits, None)
