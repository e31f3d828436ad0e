"""A local model as a backend: its files, and the server that runs it."""

import json
import os
import threading
from functools import cache

from evalbench._util.background import in_thread
from evalbench.errors import ModelError, SetupError
from evalbench.models.backend import Backend, Call
from evalbench.models.local.server import Server
from evalbench.models.local.settings import DEFAULTS, read_settings
from evalbench.models.local.weights import Weights, as_gguf, find_weights
from evalbench.models.protocols.base import Body

_CONTEXT_VARIABLE = "EVALBENCH_LOCAL_CONTEXT"
_DEFAULT_CONTEXT = 8192  # Its memory is taken at the start, and many models would allow a context of many gigabytes.
_PROMPT_TOO_LONG = "exceed_context_size_error"
_SLOTS = 8  # Calls that are answered together share each pass over the weights.


class Local(Backend):
    """Calls share the context, until one needs more than its share. From then on each has it all, one at a time."""

    most_at_once: int = _SLOTS

    def __init__(self, name: str) -> None:
        self._name = name
        self._lock = threading.Lock()
        self._weights: Weights | None = None
        self._context = _DEFAULT_CONTEXT
        self._server: Server | None = None
        self._enforceable: set[str] = set()

    def identify(self) -> None:
        """Looks at the files again, so that a model trained further in its folder is a new model."""
        with self._lock:
            weights = find_weights(self._name)
            context = _read_context()
            if weights != self._weights or context != self._context:
                self._weights = weights
                self._context = context
                self._server = None
                self.most_at_once = _SLOTS
            self.identity = json.dumps([self._name, weights.revision, "llama.cpp", context, DEFAULTS])

    async def get_ready(self) -> None:
        await self._running()

    async def post(self, call: Call) -> Body:
        settings = read_settings(call.options)
        server = await self._running()
        if settings.grammar is not None:
            await self._require_enforceable(server, settings.grammar)
        request = {"messages": call.body["messages"], **settings.for_server()}
        reply = await server.chat(request)
        if server.slots > 1 and _ran_out_of_context(reply, settings.max_tokens):
            self.most_at_once = 1
            del server  # Frees its memory for the next one.
            reply = await (await self._running()).chat(request)
        if "error" in reply:
            raise ModelError(f"{self._name}: {self._explain(reply['error'])}")
        [choice] = reply["choices"]
        if "logprobs" in choice:
            choice["logprobs"] = _as_asked(choice["logprobs"], settings.top_logprobs or 0)
        # The rest tells of paths on this machine, and of what the calls before this one left in the prompt cache.
        usage = {name: reply["usage"][name] for name in ("prompt_tokens", "completion_tokens")}
        return {"choices": [choice], "usage": usage}

    async def _running(self) -> Server:
        return self._usable_server() or await in_thread(self._start)

    def _usable_server(self) -> Server | None:
        server = self._server
        return server if server is not None and server.is_running and server.slots == self.most_at_once else None

    def _start(self) -> Server:
        with self._lock:
            assert self._weights is not None
            self._server = self._usable_server()
            if self._server is None:
                try:
                    self._server = Server(as_gguf(self._weights), self._context, self.most_at_once)
                except (ModelError, OSError) as error:
                    raise SetupError(f"Cannot load {self._name!r}: {error}") from None
            return self._server

    async def _require_enforceable(self, server: Server, grammar: str) -> None:
        """llama.cpp writes freely if it cannot compile a grammar, so this first sees whether it forces a character."""
        if grammar in self._enforceable:
            return
        forcing = grammar.replace("start:", 'start: "~"', 1)
        trial = {"prompt": "1, 2, 3,", "grammar": forcing, "temperature": 0, "max_tokens": 1}
        log_start = server.log_size()
        reply = await server.ask("completion", trial)
        if not reply.get("content", "").startswith("~"):
            raise SetupError(f"{self._name}: The schema cannot be enforced. {server.first_error(log_start)}")
        self._enforceable.add(grammar)

    def _explain(self, error: Body) -> str:
        if error.get("type") != _PROMPT_TOO_LONG:
            return str(error.get("message"))
        problem = (
            f"The prompt has {error['n_prompt_tokens']} tokens, and prompt and reply must fit in {error['n_ctx']}."
        )
        if error["n_ctx"] < self._context:  # The model's own limit is the lower one.
            return problem
        return f"{problem} If the model can take more, set {_CONTEXT_VARIABLE}."


@cache
def local_backend(name: str) -> Local:
    return Local(name)


def _read_context() -> int:
    text = os.environ.get(_CONTEXT_VARIABLE) or str(_DEFAULT_CONTEXT)
    if not text.isdecimal() or not 2048 <= int(text) < 2**31:
        raise SetupError(f"{_CONTEXT_VARIABLE} must be a number of tokens from 2048 up, not {text!r}.")
    return int(text)


def _ran_out_of_context(reply: Body, max_tokens: int | None) -> bool:
    if "error" in reply:
        return bool(reply["error"].get("type") == _PROMPT_TOO_LONG)
    return bool(reply["choices"][0]["finish_reason"] == "length" and reply["usage"]["completion_tokens"] != max_tokens)


def _as_asked(logprobs: Body, alternatives: int) -> Body:
    """llama.cpp gives at least one alternative, and an entry with no text for the token that ends the reply."""
    tokens = [token for token in logprobs["content"] if token["bytes"]]
    return {"content": [token | {"top_logprobs": token["top_logprobs"][:alternatives]} for token in tokens]}
