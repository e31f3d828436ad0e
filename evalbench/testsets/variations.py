"""`expand`: more cases from a few."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import pandas as pd

from evalbench._util.names import listing, require_column, require_count
from evalbench._util.tracebacks import describe
from evalbench._util.values import as_text, shorten, tidy
from evalbench.core.identity import occurrences
from evalbench.data.cases import make_cases
from evalbench.data.loading import load
from evalbench.data.records import records_frame
from evalbench.display.progress import progress_listener
from evalbench.engine.arguments import main_input
from evalbench.engine.model_calls import ModelCalls
from evalbench.engine.plan import Settings
from evalbench.errors import ModelError, UsageError
from evalbench.models.chat import chat
from evalbench.models.model import Model
from evalbench.models.providers import LOCAL
from evalbench.scorers.judges.chat import fenced
from evalbench.store.opening import open_store

_ROUNDS = 3
_PER_CALL = 10
_INSTRUCTIONS = (
    "You write test inputs for an AI system. Write {count} new ones of the same kind as the example, as different "
    "users would put them: vary the wording, the details and the difficulty. {focus}Write only the inputs, and do "
    'not answer them. Reply with JSON only: an object with a list of strings named "variations".'
)


def expand(
    data: Any,
    *,
    model: str | Model,
    count: int = 5,
    focus: str | None = None,
    column: str | None = None,
    keep: Sequence[str] = (),
    progress: bool = True,
    **params: Any,
) -> pd.DataFrame:
    """Have a model write variations of each case. Read them before you rely on them.

        more = eb.expand(data, model="openai/gpt-6-luna", focus="typos and slang", keep=["topic"])

    It returns the new cases only, with `generated` true and the original text in `generated_from`. Blanks and
    duplicates are dropped, so a weak model may give fewer than you asked for. No other column is carried over unless
    you name it, since the old answer is seldom right for the new question. Replies are cached.

    Args:
        data: The cases, as anything that `load` takes.
        count: How many variations of each case.
        focus: What to vary, in your own words.
        column: The text to vary. By default the only input, or the one with a name such as `question`.
        keep: Columns to copy unchanged.
        **params: Sent to the model.
    """
    require_count("count", count)
    table = load(data)
    cases = make_cases(table, recorded=["output"] if "output" in table else [])  # It may be rows of `exp.df`.
    varied = main_input(cases) if column is None else require_column(column, cases.columns, "column=")
    if varied is None:
        raise UsageError(f"Say which of {listing(cases.inputs)} to vary, with column=.")
    kept = [require_column(name, cases.columns, "keep=") for name in keep]
    if cases.expected in kept:
        raise UsageError("The expected answer cannot be kept: it belongs to the old question.")
    originals = [as_text(value) for value in cases.column(varied)]
    jobs = [
        partial(_variations, original, copy, count, focus, Model.of(model), params)
        for original, copy in zip(originals, occurrences(originals), strict=True)
    ]
    calls = ModelCalls("expand", open_store(), Settings())
    written = calls.run("expand", jobs, progress_listener(progress))
    seen = set(map(_essence, originals))
    rows = []
    for position, (row, original) in enumerate(zip(cases.rows, originals, strict=True)):
        texts, error = written[position]
        if error:
            raise ModelError(f"Could not vary {shorten(original, 60)!r}: {describe(error)}")
        for text in texts:
            if _essence(text) not in seen:
                seen.add(_essence(text))
                rows.append(
                    {name: row[name] for name in kept} | {varied: text, "generated": True, "generated_from": original}
                )
    if not rows:
        raise ModelError("The model wrote nothing that is not already among the cases. Try a stronger one.")
    return records_frame(rows, "The variations")


def _variations(
    original: str, copy: int, count: int, focus: str | None, model: Model, params: dict[str, Any]
) -> list[str]:
    """`copy` is how many earlier cases have the same text. Each is to get variations of its own."""
    found = {_essence(original): original, "": ""}
    is_local = model.provider is LOCAL
    for attempt in range(_ROUNDS * -(-count // _PER_CALL)):
        if (wanted := min(count + 2 - len(found), _PER_CALL)) <= 0:
            break
        # A small model has to be held to a length, and made to stray from the example.
        texts = {"type": "array", "items": {"type": "string"} | ({"maxLength": 200} if is_local else {})}
        texts |= {"minItems": wanted, "maxItems": wanted} if is_local else {}  # type: ignore[dict-item]
        schema = {"type": "object", "properties": {"variations": texts}, "required": ["variations"]}
        settings = {"temperature": 0.9, "max_tokens": 220 * wanted} if is_local else {}
        state: dict[str, Any] = {"example": original}
        state |= {"already_written": list(found.values())[2:]} if len(found) > 2 else {}
        if attempt:  # Or a round that found nothing new would get the same reply again, from the cache.
            state["attempt"] = attempt + 1
        if copy:
            state["copy"] = copy + 1
        system = _INSTRUCTIONS.format(count=wanted, focus=f"Focus on this: {focus}. " if focus else "")
        reply = chat(fenced(state), model=model, system=system, schema=schema, **settings | params)
        for text in reply["variations"]:
            found.setdefault(_essence(text), text.strip())
    return list(found.values())[2:][:count]


def _essence(text: str) -> str:
    return " ".join(tidy(text, ignore_case=True).rstrip(".?! ").split())
