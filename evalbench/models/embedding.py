"""Embedding texts for many trials at once, and each text only once."""

import asyncio
import base64
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evalbench._util.values import printable
from evalbench.core.messages import Usage
from evalbench.core.spans import Span
from evalbench.errors import ModelError, Stopped
from evalbench.models.embedders import Embedder
from evalbench.models.requests import model_loop
from evalbench.tracing.context import RunContext
from evalbench.tracing.trace import Trace, paying_trace

Vector = NDArray[np.float32]

_GATHERING_SECONDS = 0.01
_LARGEST_BATCH = 32  # Pieces of 8,000 bytes then stay under OpenAI's 300,000 tokens a request.


def similarities(embedder: Embedder, text: str, others: Sequence[str]) -> list[float]:
    """The cosine of `text` with each of `others`. An empty text is like nothing."""
    if not text:
        return [0.0] * len(others)
    first, *rest = _embed(embedder, [printable(one) for one in (text, *others)])
    return [min(1.0, round(float(first @ vector), 6)) for vector in rest]


def _embed(embedder: Embedder, texts: Sequence[str]) -> list[Vector]:
    """Unit vectors. A long text's is the mean of its pieces', by their length."""
    trace = paying_trace()
    with trace.clock.waiting_for():
        identity = embedder.identify()
    pieces = [embedder.split(text) for text in texts]
    batcher = trace.run.shared.setdefault(identity or embedder, _Batcher(embedder, identity, trace.run))
    try:
        vectors = model_loop.submit(batcher.vectors({piece for parts in pieces for piece in parts}, trace)).result()
    except Stopped:
        trace.was_denied = True
        raise
    return [_unit(sum(len(piece) * _unit(vectors[piece]) for piece in parts)) for parts in pieces]


def _unit(vector: Any) -> Vector:
    return np.asarray(vector / (np.linalg.norm(vector) or 1), dtype=np.float32)


@dataclass
class _Request:
    text: str
    caller: Trace
    vector: asyncio.Future[Vector]


class _Batcher:
    """Lives on the models' loop for one run. With no `identity` nothing is cached, as for any user code."""

    def __init__(self, embedder: Embedder, identity: str | None, run: RunContext) -> None:
        self._embedder = embedder
        self._identity = identity
        self._cache = run.cache if identity else None
        self._known: dict[str, asyncio.Future[Vector]] = {}
        self._waiting: list[_Request] = []
        self._senders: set[asyncio.Task[None]] = set()

    async def vectors(self, texts: set[str], trace: Trace) -> dict[str, Vector]:
        found = await asyncio.gather(*(self._vector(text, trace) for text in texts))
        return dict(zip(texts, found, strict=True))

    def _vector(self, text: str, trace: Trace) -> asyncio.Future[Vector]:
        if text in self._known:
            return self._known[text]
        vector: asyncio.Future[Vector] = asyncio.get_running_loop().create_future()
        entry = None if self._cache is None else self._cache.get(self._key(text))
        if entry is not None:
            vector.set_result(np.frombuffer(base64.b64decode(entry), "<f4"))
            return vector
        if len(self._waiting) % _LARGEST_BATCH == 0:
            self._senders.add(sender := asyncio.create_task(self._send()))
            sender.add_done_callback(self._senders.discard)
        self._waiting.append(_Request(text, trace, vector))
        self._known[text] = vector
        return vector

    async def _send(self) -> None:
        await asyncio.sleep(_GATHERING_SECONDS)
        batch = self._waiting[:_LARGEST_BATCH]
        self._waiting = self._waiting[_LARGEST_BATCH:]
        try:
            rows, used = await self._embedder.embed([request.text for request in batch], batch[0].caller)
            vectors = _checked(rows, len(batch))
            if used is not None:
                _share_out(used, batch)
            for request, vector in zip(batch, vectors, strict=True):
                if self._cache is not None:
                    self._cache.put(self._key(request.text), base64.b64encode(vector.tobytes()).decode())
                    del self._known[request.text]
                request.vector.set_result(vector)
        except (Exception, Stopped) as error:
            for request in (request for request in batch if not request.vector.done()):
                self._known.pop(request.text, None)
                request.vector.set_exception(error)

    def _key(self, text: str) -> str:
        return hashlib.sha256(f"{self._identity}\n{text}".encode()).hexdigest()


def _checked(rows: Sequence[Any], count: int) -> Vector:
    vectors = np.asarray(rows, dtype="<f4")
    if vectors.ndim != 2 or len(vectors) != count or not np.isfinite(vectors).all():
        raise ModelError(f"Embedding {count} texts must give as many finite vectors, not an array of {vectors.shape}.")
    return vectors


def _share_out(call: Span, batch: Sequence[_Request]) -> None:
    """Gives each trial that one call served its share of it, by the length of their texts."""
    length = sum(len(request.text) for request in batch)
    whole = call.usage or Usage()
    for position, request in enumerate(batch):
        share = len(request.text) / length
        tokens = whole.input_tokens and round(whole.input_tokens * share)
        usage = Usage(tokens, 0, whole.cost and whole.cost * share, calls=int(position == 0))
        request.caller.add(replace(call, usage=usage))
