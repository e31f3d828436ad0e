"""A local model as a backend: its files, the engine that runs it, and one call at a time."""

import asyncio
import atexit
import json
import threading
from functools import cache

from evalbench._util.background import in_thread
from evalbench.errors import ModelError, SetupError
from evalbench.models.backend import Backend, Call
from evalbench.models.downloads import ModelFiles, find_model
from evalbench.models.local.engine import Engine, Generated
from evalbench.models.local.llama_config import LlamaConfig, read_llama_config
from evalbench.models.local.settings import DEFAULTS, read_settings
from evalbench.models.protocols.base import Body

_exiting = threading.Event()
_generating = threading.Lock()


class Local(Backend):
    most_at_once = 1  # One call keeps every core busy, and its latency is then its own.

    def __init__(self, name: str) -> None:
        self._name = name
        self._lock = threading.Lock()
        self._files: ModelFiles | None = None
        self._llama: LlamaConfig | None = None
        self._engine: Engine | None = None

    def identify(self) -> None:
        """Looks at the files again, so that a model trained further in its folder is a new model."""
        with self._lock:
            files = find_model(self._name, ["*.json", "*.safetensors", "*.jinja"], "*.safetensors")
            if files != self._files:
                self._files = files
                self._llama = read_llama_config(files.folder)
                self._engine = None
            arithmetic = "Q8_0" if self._llama is None else "onnxruntime, 8 bits"
            self.identity = json.dumps([self._name, files.revision, arithmetic, DEFAULTS])

    async def get_ready(self) -> None:
        if self._engine is None:
            await in_thread(self._loaded)

    async def post(self, call: Call) -> Body:
        cancelled = threading.Event()
        generating = asyncio.ensure_future(in_thread(lambda: self._generate(call, cancelled)))
        try:
            reply = await asyncio.shield(generating)
        finally:
            cancelled.set()
            await asyncio.gather(generating, return_exceptions=True)  # It keeps its slot until the engine is free.
        return {
            "choices": [
                {"message": {"role": "assistant", "content": reply.text}, "finish_reason": reply.finish_reason}
            ],
            "usage": {"prompt_tokens": reply.prompt_tokens, "completion_tokens": reply.completion_tokens},
        }

    def _loaded(self) -> Engine:
        with self._lock:
            assert self._files is not None
            try:
                self._engine = self._engine or _start_engine(self._files, self._llama)
            except Exception as error:
                raise SetupError(f"Cannot load {self._name!r}: {_first_line(error)}") from None
            return self._engine

    def _generate(self, call: Call, cancelled: threading.Event) -> Generated:
        def check_cancelled() -> None:
            if cancelled.is_set() or _exiting.is_set():
                raise ModelError("The call was cancelled.")

        settings = read_settings(call.options)
        engine = self._loaded()
        try:
            with _generating:
                return engine.generate(call.body["messages"], settings, check_cancelled)
        except Exception as error:
            raise ModelError(f"{self._name}: {_first_line(error)}") from None


@cache
def local_backend(name: str) -> Local:
    return Local(name)


def _start_engine(files: ModelFiles, llama: LlamaConfig | None) -> Engine:
    if llama is None:
        from evalbench.models.local.mistral import MistralEngine

        return MistralEngine(files.folder)
    from evalbench.models.local.llama import LlamaEngine

    return LlamaEngine(files.folder, llama)


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]  # The rest may be a Rust backtrace.


@atexit.register
def _stop_generating() -> None:
    """A thread that returns from an engine while the interpreter shuts down would abort the process."""
    _exiting.set()
    if _generating.acquire(timeout=5):
        _generating.release()
