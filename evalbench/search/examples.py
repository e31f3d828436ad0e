"""Choosing few-shot examples among the training cases."""

from collections.abc import Callable, Iterator
from typing import Any

from evalbench._util.literals import as_structure
from evalbench._util.media import Media, map_media
from evalbench._util.names import count
from evalbench._util.values import as_text, jsonable
from evalbench.data.identity import occurrences
from evalbench.models.schemas import Schema
from evalbench.search.candidates import Example
from evalbench.search.holdout import input_keys
from evalbench.search.performance import Performance

LONGEST_EXAMPLE = 6000
_FEWEST, _MOST = 3, 8
_MOST_CONSIDERED = 300


def example_sets(performance: Performance) -> Iterator[tuple[str, tuple[Example, ...]]]:
    """Sets of examples with a description of each, the most promising first.

    Cases that have not been run come first, so that every case which has can still be scored.
    """
    cases, current = performance.cases, performance.candidate.examples
    keys, ran = input_keys(cases, performance.candidate.base), set(performance.ranked)
    unscored_first = sorted(range(len(cases)), key=lambda case: (case in ran, -case))
    most = min(2 * _MOST, len(cases) // 2)

    def usable(positions: list[int], answer: Callable[[int], Any]) -> list[Example]:
        """Each answer comes once before any comes twice, so that the examples cover the classes."""
        found = {
            keys[case]: Example(keys[case], performance.values(case), as_text(answer(case)))
            for case in positions[:_MOST_CONSIDERED]
            if _can_show(performance, case, answer(case))
        }
        turns = dict(zip(found, occurrences(example.answer for example in found.values()), strict=True))
        return sorted(found.values(), key=lambda example: turns[example.key])

    usual, *other_forms = _answer_forms(performance)
    labelled = usable(unscored_first, usual)
    size = min(_size(labelled), most)
    own = usable(performance.successes, lambda case: performance.trial(case, best=True).output)
    failed = usable(performance.failures, usual)[: min(_FEWEST, max(most - len(current), 0))]
    sets = [
        ("with the expected answers", labelled[:size]),
        *(("with the expected answers in another form", usable(unscored_first, form)[:size]) for form in other_forms),
        ("from the model's own best replies", own[:size]),
        ("with cases that failed", failed and [*current, *failed]),
        ("with the expected answers", labelled[: min(2 * size, most)]),
        *(("from other cases", labelled[start : start + size]) for start in (2 * size, 3 * size)),
    ]
    return ((f"{count(len(chosen), 'example')} {source}", tuple(chosen)) for source, chosen in sets if chosen)


def _size(examples: list[Example]) -> int:
    """One for each class, where the answers are a few classes."""
    answers = len({example.answer for example in examples})
    return max(answers, _FEWEST + 1) if answers <= min(_MOST, len(examples) / 2) else _FEWEST


def _answer_forms(performance: Performance) -> list[Callable[[int], Any]]:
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


def _can_show(performance: Performance, case: int, answer: Any) -> bool:
    """Media is left out, since a prompt that holds it could not be given as code."""
    content = [performance.values(case), answer]
    media: list[Media] = []
    map_media(content, media.append)
    fits = as_text(answer).strip() and not media and len(as_text(content)) <= LONGEST_EXAMPLE
    return bool(fits) and (not performance.ends_with_text or performance.is_text(case))
