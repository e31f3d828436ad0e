"""Models that run in this process, on mistralrs."""

import asyncio
import json
import os
import random
import threading
from functools import cache
from typing import Any

from evalbench._util.background import in_thread
from evalbench._util.names import suggest
from evalbench.errors import ModelError, SetupError
from evalbench.models.backend import Backend
from evalbench.models.downloads import ModelFiles, find_model
from evalbench.models.protocols.base import Body

_QUANTISATION = "Q8_0"
# Small models ramble, and with no stated temperature mistralrs samples at 1.
_DEFAULTS = {"temperature": 0.0, "max_tokens": 256}
_PARAMETERS = (
    *("temperature", "max_tokens", "top_p", "top_k", "min_p", "stop", "response_format"),
    *("presence_penalty", "frequency_penalty", "repetition_penalty", "enable_thinking"),
)


class Local(Backend):
    most_at_once = 1  # A mistralrs runner refuses a second caller, and one call keeps every core busy.

    def __init__(self, name: str) -> None:
        self._name = name
        self._lock = threading.Lock()
        self._files: ModelFiles | None = None
        self._runner: Any = None

    def identify(self) -> None:
        """Looks at the files again, so that a model trained further in its folder is a new model."""
        with self._lock:
            files = find_model(self._name, ["*.json", "*.safetensors", "*.jinja"], "*.safetensors")
            if files != self._files:
                self._files, self._runner = files, None
            self.identity = json.dumps([self._name, files.revision, _QUANTISATION, _DEFAULTS])

    async def get_ready(self) -> None:
        if self._runner is None:
            await in_thread(self._load)

    async def post(self, path: str, body: Body) -> Body:
        generating = asyncio.ensure_future(in_thread(lambda: self._generate(body)))
        try:
            return await asyncio.shield(generating)
        finally:
            await asyncio.wait([generating])  # It cannot be cancelled, so it keeps its slot until it ends.

    def _load(self) -> None:
        with self._lock:
            if self._runner is not None or self._files is None:
                return
            mistralrs = _import_quietly()
            try:
                runner = mistralrs.Runner(
                    mistralrs.Which.Plain(model_id=str(self._files.folder)),
                    in_situ_quant=_QUANTISATION,
                    token_source="none",
                    prefix_cache_n=0,  # On a CPU it is never evicted, and grows by 10 MB or more with every call.
                )
            except Exception as error:
                raise SetupError(f"mistralrs cannot load {self._name!r}: {_first_line(error)}") from None
            _shift_sampler(mistralrs, runner)
            self._runner = runner

    def _generate(self, body: Body) -> Body:
        try:
            request = _import_quietly().ChatCompletionRequest(model="default", **_options(body))
            response = self._runner.send_chat_completion_request(request)
        except (TypeError, ValueError, RuntimeError) as error:
            raise ModelError(f"{self._name}: {_first_line(error)}") from None
        choice, usage = response.choices[0], response.usage
        message = {"role": "assistant", "content": choice.message.content}
        return {
            "choices": [{"message": message, "finish_reason": choice.finish_reason}],
            "usage": {"prompt_tokens": usage.prompt_tokens, "completion_tokens": usage.completion_tokens},
        }


@cache
def local_backend(name: str) -> Local:
    return Local(name)


def check_parameters(parameters: Body) -> None:
    for name in parameters:
        if name not in _PARAMETERS:
            raise SetupError(f"Local models take no parameter {name!r}. {suggest(name, _PARAMETERS)}")


def _options(body: Body) -> Body:
    options: Body = _DEFAULTS | {name: value for name, value in body.items() if name != "model"}
    if stop := options.pop("stop", None):
        options["stop_seqs"] = [stop] if isinstance(stop, str) else stop
    if (shape := options.pop("response_format", None)) and shape.get("type") != "text":
        schema = shape.get("json_schema", {}).get("schema", {"type": "object"})
        # Free whitespace lets a small model pad until it runs out of tokens.
        compact = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
        options |= {"grammar_type": "json_schema", "grammar": json.dumps(schema | {"x-guidance": compact})}
    return options


def _shift_sampler(mistralrs: Any, runner: Any) -> None:
    """The CPU sampler cannot be seeded and starts alike in every process, so repeats would echo each other."""
    tokens = random.SystemRandom().randint(1, 24)
    request = mistralrs.CompletionRequest(
        prompt="The", model="default", temperature=1.0, max_tokens=tokens, ignore_eos=True
    )
    runner.send_completion_request(request)


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]  # The rest is a Rust backtrace.


@cache
def _import_quietly() -> Any:
    """mistralrs reads RUST_LOG once, on import, and without it logs a page of INFO lines."""
    before = os.environ.get("RUST_LOG")
    os.environ["RUST_LOG"] = before or "off"
    try:
        import mistralrs
    except ImportError as error:
        raise SetupError(
            "Local models need mistralrs, which has no build for Intel Macs. Try 'ollama/<model>' there."
        ) from error
    finally:
        if before is None:
            del os.environ["RUST_LOG"]
    return mistralrs
