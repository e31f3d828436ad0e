"""A model, and where to reach it."""

import inspect
import os
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any, get_args

from evalbench._util import secrets
from evalbench._util.addresses import without_query
from evalbench._util.background import in_thread
from evalbench._util.names import listing, require_count, suggest
from evalbench._util.tracebacks import describe
from evalbench.errors import SetupError, UsageError
from evalbench.models.providers import CUSTOM, LOCAL, PROVIDERS, Api, Provider, provider_at

DEFAULT_LOCAL_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
Price = tuple[float, ...]


@dataclass(frozen=True, repr=False)
class Model:
    """A model and the settings for reaching it. If you need no settings, you can pass just its name instead.

        Model("openai/gpt-6-luna", requests_per_minute=500)
        Model("my-7b", base_url="http://gpu-box:8000/v1", price=(0.10, 0.40))

    Args:
        name: `provider/model`, where the provider is one of openai, azure, anthropic, gemini, vertex, bedrock, xai,
            deepseek, groq, mistral, together, fireworks, huggingface, openrouter, ollama, vllm, custom and, for judges,
            typesafe. `"local"` is SmolLM2-360M-Instruct, run on this machine with no key. `"local/<hub id or path>"` is
            a GGUF model, or a Llama model in safetensors. With a `base_url` the provider may be left out.
        base_url: Any server that speaks one of the protocols, up to and including any `/v1`.
        api: The protocol: `"chat"` (Chat Completions), `"responses"`, `"messages"` (Anthropic's), `"gemini"` or
            `"converse"` (Bedrock's). By default a provider gets its own, OpenAI gets Responses where a request needs
            it, and all else Chat Completions.
        api_key: By default the provider's usual variable, such as `OPENAI_API_KEY`. A key from the
            environment is never sent to another provider's address. For a token that expires, pass a function,
            sync or async, that returns it. It is called before each request.
        headers: Extra HTTP headers.
        price: Dollars per million input tokens and per million output tokens, for a model whose price is
            not known or is not the one that you pay. A third and a fourth figure are for input tokens read from and
            written to the provider's cache.
        requests_per_minute: Spaces calls evenly. Without it, the rate adapts to the server's 429s.
        slots: How many calls the server answers at once, for one that makes the others wait. No more are sent at a
            time, so that the wait is not measured as latency. For `ollama/...` the default is 1, and for local
            models 8.
        retries: How often to try again when the provider is down or throttles.
    """

    name: str
    _: KW_ONLY
    base_url: str | None = None
    api: Api | None = None
    api_key: str | Callable[[], str | Awaitable[str]] | None = None
    headers: Mapping[str, str] = field(default_factory=dict, hash=False)
    price: Price | None = None
    requests_per_minute: float | None = None
    slots: int | None = None
    retries: int = 6

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise UsageError(f"A model is a name such as 'openai/gpt-6-luna' or 'local', not {self.name!r}.")
        if self.base_url is not None and not str(self.base_url).startswith(("http://", "https://")):
            raise UsageError(f"base_url must start with http:// or https://, not {self.base_url!r}.")
        if self._prefix is None and self.base_url is None:
            raise UsageError(
                f"The model {self.name!r} needs a provider in front, as in 'openai/gpt-6-luna', or a "
                f"base_url. {suggest(self.name.partition('/')[0], PROVIDERS)}"
            )
        if not self.id:
            raise UsageError(f"Name a model after the provider: '{self.provider.name}/<model>'.")
        if self.api not in (None, *get_args(Api)) or (self.api not in (None, "chat") and self.provider is LOCAL):
            raise UsageError(f"api is {listing(get_args(Api))}, and 'chat' for local models, not {self.api!r}.")
        if self.price is not None and not _is_price(self.price):
            raise UsageError(
                f"price is (input, output) in dollars per million tokens, not {self.price!r}. Rates for cache reads "
                "and writes may follow."
            )
        if self.requests_per_minute is not None and self.requests_per_minute <= 0:
            raise UsageError(f"requests_per_minute must be above 0, not {self.requests_per_minute!r}.")
        if self.slots is not None:
            require_count("slots", self.slots)
        if not callable(self.api_key):
            secrets.remember(self.api_key)
        secrets.remember_request(str(self.base_url or ""), self.headers)

    @classmethod
    def of(cls, model: "str | Model") -> "Model":
        return model if isinstance(model, Model) else cls(model)

    @cached_property
    def provider(self) -> Provider:
        if self._prefix in (None, CUSTOM) and self.base_url is not None:
            return provider_at(str(self.base_url))
        return self._prefix or CUSTOM

    @cached_property
    def id(self) -> str:
        """The name that the provider knows the model by."""
        if self._prefix is None:
            return self.name
        return self.name.partition("/")[2] or (DEFAULT_LOCAL_MODEL if self._prefix is LOCAL else "")

    @property
    def _prefix(self) -> Provider | None:
        return PROVIDERS.get(self.name.partition("/")[0])

    def url(self) -> str:
        """Read from the environment on each use, since notebooks set variables late."""
        if self.provider is LOCAL:
            return "local"
        if url := self.base_url or self.provider.default_url():
            return str(url).rstrip("/")
        if self.provider.is_cloud:
            return self.provider.name
        variable = f", or set {self.provider.url_variable}" if self.provider.url_variable else ""
        raise SetupError(f"{self.name} has no address. Pass Model(..., base_url=...){variable}.")

    def key(self) -> str | None:
        """The key to send, unless a function gives it. One from the environment goes to its provider alone."""
        if callable(self.api_key):
            return None
        key = str(self.api_key or "").strip()
        provider = self.provider
        if not key and (self.url() == provider.name or provider.owns(self.url())):
            variable = provider.key_variable
            key = _variable(variable) or _variable(provider.token_variable)
            if not key and variable and self.url().startswith("https://"):
                raise SetupError(f"{self.name} needs a key. Set {variable}, or pass Model(..., api_key=...).")
        secrets.remember(key)
        secrets.remember_request(self.url())
        return key or None

    async def current_key(self) -> str | None:
        if not callable(self.api_key):
            return self.key()
        try:
            key = await in_thread(self.api_key)
            if inspect.isawaitable(key):
                key = await key
        except Exception as error:
            raise SetupError(f"The function that gives the key of {self.name} raised {describe(error)}") from None
        if not isinstance(key, str):
            raise SetupError(f"The function that gives the key of {self.name} returned a {type(key).__name__}.")
        secrets.remember(key)
        return key.strip()

    def describe(self) -> dict[str, Any]:
        """What an experiment records about the model: no key, headers or query string."""
        address = {"base_url": without_query(str(self.base_url))} if self.base_url else {}
        return {"model": self.name} | address | ({"api": self.api} if self.api else {})

    def __repr__(self) -> str:
        settings = "".join(f", {name}={value!r}" for name, value in self.describe().items() if name != "model")
        return f"Model({self.name!r}{settings})"


def _variable(name: str | None) -> str:
    return os.environ.get(name or "", "").strip()


def _is_price(price: Any) -> bool:
    return (
        isinstance(price, tuple | list)
        and 2 <= len(price) <= 4
        and all(isinstance(rate, int | float) and rate >= 0 for rate in price)
    )
