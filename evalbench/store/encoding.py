"""A trial or a scorer's result as the texts that the store keeps."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from evalbench._util.codec import encode_redacted, is_lossless, redacted
from evalbench._util.sizes import abridged
from evalbench.core.scores import ScorerResult
from evalbench.core.spans import Span
from evalbench.core.trial import MAX_TRIAL_BYTES, Details, Trial
from evalbench.store import documents
from evalbench.store.documents import Contents


class EncodedTrial(NamedTuple):
    """`columns` are those of the table `trials`, from `status` on."""

    trial: Trial
    columns: tuple[object, ...]
    contents: Contents | None
    size: int
    is_lossless: bool


def encode_trial(trial: Trial) -> EncodedTrial:
    """A trial without its scorers' results, ready to save. Raises `ValueError` if it cannot be."""
    for details in _ever_smaller(trial.details):
        output, rest, contents = _encode_details(details)
        size = len(output) + len(rest or "") + sum(map(len, (contents or {}).values()))
        if size <= MAX_TRIAL_BYTES:
            break
    else:
        raise ValueError(f"it takes {size >> 20} MiB, and the limit is {MAX_TRIAL_BYTES >> 20}")
    summary = documents.dump_summary(trial)
    columns = (
        trial.status,
        trial.started,
        trial.ended,
        trial.latency,
        trial.error and redacted(trial.error),
        encode_redacted(summary) if summary else None,
        output,
        rest,
    )
    return EncodedTrial(trial, columns, contents, size, is_lossless(output))


def encode_result(result: ScorerResult) -> str:
    return encode_redacted(documents.dump_result(result))


def _encode_details(details: Details) -> tuple[str, str | None, Contents | None]:
    if type(details.output) is str and not (details.spans or details.traceback or details.reasoning):
        return encode_redacted(details.output), None, None
    contents = Contents()
    output = encode_redacted(details.output if type(details.output) is str else contents.shared(details.output))
    document = documents.dump_details(details, contents)
    return output, encode_redacted(document) if document else None, contents


def _ever_smaller(details: Details) -> Iterator[Details]:
    """Spans give way to the output, their largest values first."""
    yield details
    if spans := details.spans:
        for limit in (2_000_000, 200_000, 20_000, 2_000, 200):
            spans = [
                replace(one, input=abridged(one.input, limit), output=abridged(one.output, limit), logprobs=None)
                for one in spans
            ]
            yield details._replace(spans=spans)
        yield details._replace(spans=[Span("step", f"{len(spans):,} spans, too many to save")])
