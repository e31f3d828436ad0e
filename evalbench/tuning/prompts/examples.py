"""Choosing few-shot examples among the training cases."""

from collections.abc import Callable, Iterator
from typing import Any

from evalbench._util.literals import as_structure
from evalbench._util.media import Media, map_media
from evalbench._util.names import count
from evalbench._util.values import as_text, jsonable
from evalbench.core.identity import input_keys, occurrences
from evalbench.models.schemas import Schema
from evalbench.tuning.prompts.candidates import Example, PromptPerformance, ends_with_text, is_text

LONGEST_EXAMPLE = 6000
_FEWEST, _MOST = 3, 8
_MOST_CONSIDERED, _MOST_SETS = 300, 6


def example_sets(performance: PromptPerformance) -> Iterator[tuple[str, tuple[Example, ...]]]:
    """Sets of examples with a description of each, the most promising first.

    Cases that have not been run come first, so that every case which has can still be scored. Of those that have,
    only the first half is used, in order. The rest then make a fair test, which picking the best replies from all
    of them would not leave.
    """
    cases = performance.cases
    current = performance.candidate.examples
    keys = input_keys(cases, performance.candidate.reads)
    ran = sorted(performance.ranked)
    front = ran[: len(ran) // 2]
    unscored_first = [*range(len(cases) - 1, max(ran, default=-1), -1), *front]
    most = min(2 * _MOST, len(cases) // 2)
    needs_text = ends_with_text(performance)

    def usable(positions: list[int], answer: Callable[[int], Any]) -> list[Example]:
        """Each answer comes once before any comes twice, so that the examples cover the classes."""
        found = {
            keys[case]: Example(keys[case], performance.values(case), as_text(answer(case)))
            for case in positions[:_MOST_CONSIDERED]
            if _can_show(performance.values(case), answer(case)) and (not needs_text or is_text(performance, case))
        }
        turns = dict(zip(found, occurrences(example.answer for example in found.values()), strict=True))
        return sorted(found.values(), key=lambda example: turns[example.key])

    def best_reply(case: int) -> Any:
        return performance.trial(case, best=True).output

    usual, *other_forms = _answer_forms(performance)
    labelled = usable(unscored_first, usual)
    size = min(_size(labelled), most)
    own = usable([case for case in front if case in performance.successes], best_reply)
    labels = {example.key: example.answer for example in usable(front, usual)}
    if all(labels.get(example.key) == example.answer for example in own):  # They would only be the easy cases.
        own = []
    failed = usable([case for case in front if case in performance.failures], usual)
    failed = failed[: min(_FEWEST, max(most - len(current), 0))]
    sets = [
        ("with the expected answers", labelled[:size]),
        *(("with the expected answers in another form", usable(unscored_first, form)[:size]) for form in other_forms),
        ("from the model's own best replies", own[:size]),
        ("with cases that failed", failed and [*current, *failed]),
        ("with the expected answers", labelled[: min(2 * size, most)]),
        *(("from other cases", labelled[at : at + size]) for at in range(2 * size, _MOST_SETS * size, size or 1)),
    ]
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
    if all(one_item(case) == performance.expected(case) for case in performance.ranked):
        return [one_item]
    writes_lists = any(isinstance(as_structure(trial.output), list) for trial in performance.trials)
    return [performance.expected, one_item] if writes_lists else [one_item, performance.expected]


def _fitted(schema: Schema, expected: Any) -> Any:
    """The expected answer as a reply that fits the schema, if it is one or is the schema's only field."""
    value = jsonable(as_structure(expected))
    forms = [value, *({name: value} for name in schema.json.get("properties", ()))]
    fits = (form for form in forms if value is not None and schema.problem(form) is None)
    return next(fits, None)


def _can_show(values: dict[str, Any], answer: Any) -> bool:
    """Media is left out, since a prompt that holds it could not be given as code."""
    content = [values, answer]
    media: list[Media] = []
    map_media(content, media.append)
    return bool(as_text(answer).strip()) and not media and len(as_text(content)) <= LONGEST_EXAMPLE
