"""The three sources of embeddings: MiniLM on this machine, an OpenAI-compatible model, and any function."""

import asyncio
import inspect
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

from evalbench._util.background import in_thread
from evalbench.core.spans import Span
from evalbench.errors import UsageError
from evalbench.models.backend import Call
from evalbench.models.downloads import find_model
from evalbench.models.hosted import Hosted
from evalbench.models.model import Model
from evalbench.models.protocols.base import read_embeddings
from evalbench.models.providers import LOCAL
from evalbench.models.requests import SharedRequest
from evalbench.tracing.trace import Trace

Embeddings = str | Model | Callable[[list[str]], Any]

_MINILM = "Xenova/all-MiniLM-L6-v2"
_MINILM_TOKENS = 252  # Its authors cut texts at 256, special tokens included.
_MINILM_CHARACTERS = 4000  # More than that many tokens ever take in prose.
_HOSTED_BYTES = 8000  # A token is at least a byte, and the usual limit is 8,192 tokens.


class Embedder(ABC):
    def identify(self) -> str | None:
        """All that decides a vector apart from its text, or `None` if that cannot be known. May download."""
        return None

    def split(self, text: str) -> list[str]:
        """The text in pieces that the model reads to their end."""
        return [text]

    @abstractmethod
    async def embed(self, texts: list[str], payer: Trace) -> tuple[Sequence[Any], Span | None]:
        """A vector for each text, and the call if it is billed."""


def embedder_for(model: Embeddings) -> Embedder:
    if not isinstance(model, str | Model):
        # LangChain's embeddings and sentence-transformers models, by their methods.
        return _Function(getattr(model, "embed_documents", None) or getattr(model, "encode", model))
    if model == "local":
        return _minilm()
    if Model.of(model).provider is LOCAL:
        raise UsageError("The one local embedding model is 'local'. Pass any other as a function.")
    return _Hosted(Model.of(model))


class _Function(Embedder):
    def __init__(self, function: Callable[[list[str]], Any]) -> None:
        if not callable(function):
            raise UsageError(f"Embeddings come from a model's name or a function, not {function!r}.")
        self._function = function

    async def embed(self, texts: list[str], payer: Trace) -> tuple[Sequence[Any], None]:
        vectors = await in_thread(lambda: self._function(texts))
        return list(await vectors if inspect.isawaitable(vectors) else vectors), None


class _Hosted(Embedder):
    def __init__(self, model: Model) -> None:
        self._model = model

    def identify(self) -> str:
        self._model.key()
        return f"{Hosted(self._model).identity} {self._model.id}"

    def split(self, text: str) -> list[str]:
        size = _HOSTED_BYTES if text.isascii() else _HOSTED_BYTES // 4
        return [text[start : start + size] for start in range(0, len(text), size)]

    async def embed(self, texts: list[str], payer: Trace) -> tuple[Sequence[Any], Span]:
        body = {"model": self._model.id, "input": texts, "encoding_format": "float"}
        start = time.time()
        request = SharedRequest(Call(self._model, Hosted(self._model), "embeddings", body, read=read_embeddings), payer)
        answer = await asyncio.wrap_future(request.answer)
        items = answer.reply["data"]
        usage = replace(answer.completion.usage, cost=answer.cost)
        used = Span("model", self._model.name, start=start, end=time.time(), usage=usage)
        return [item["embedding"] for item in sorted(items, key=lambda item: item.get("index") or 0)], used


class _MiniLM(Embedder):
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._identity: str | None = None

    def identify(self) -> str:
        with self._lock:
            if self._identity is None:
                self._identity = self._load()
            return self._identity

    def split(self, text: str) -> list[str]:
        pieces = []
        start = 0
        while start < len(text):
            piece = text[start : start + _MINILM_CHARACTERS]
            while (tokens := self._model.token_count(piece)) > _MINILM_TOKENS:
                piece = piece[: len(piece) * _MINILM_TOKENS // tokens]
            pieces.append(piece)
            start += len(piece)
        return pieces

    async def embed(self, texts: list[str], payer: Trace) -> tuple[Sequence[Any], None]:
        return await in_thread(lambda: list(self._model.embed(texts, batch_size=32))), None

    def _load(self) -> str:
        from fastembed import TextEmbedding
        from fastembed.common.model_description import ModelSource, PoolingType

        files = find_model(_MINILM, ["*.json", "onnx/model.onnx"], "onnx/model.onnx")
        name = "evalbench/minilm"  # fastembed's own entry for MiniLM points at another repository.
        with suppress(ValueError):  # Registered by an earlier attempt.
            TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(hf=_MINILM), dim=384)
        self._model = TextEmbedding(name, specific_model_path=str(files.folder))
        return f"{_MINILM} {files.revision}"


@cache
def _minilm() -> _MiniLM:
    return _MiniLM()
