"""Sending a call through pydantic-ai, which is imported only when a call needs it."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from importlib.util import find_spec
from json import JSONDecodeError
from typing import TYPE_CHECKING, Any

from evalbench._util.background import in_thread
from evalbench._util.tracebacks import describe
from evalbench.errors import CutOff, ModelError, SetupError, Unavailable, Unreachable
from evalbench.models.backend import Backend, Call
from evalbench.models.faults import classify, provider_fault
from evalbench.models.hosted import MOST_CONNECTIONS, Hosted
from evalbench.models.model import Model
from evalbench.models.protocols.base import Body, get
from evalbench.models.providers import CUSTOM, VERTEX, Api
from evalbench.models.pydantic_ai.endpoint import Endpoint

if TYPE_CHECKING:
    from pydantic_ai.messages import ModelResponse
    from pydantic_ai.models import Model as SdkModel
    from pydantic_ai.models.batch import BatchRequest

_EXTRAS = {"messages": "anthropic", "gemini": "google", "converse": "bedrock"}
_SDKS = {"anthropic": "anthropic", "google": "google.genai", "bedrock": "boto3"}

_MOST_KEPT = 64
# Anthropic's later versions take none of these, even for the models that have them.
_SAMPLING = {"temperature", "top_p", "top_k"}
_VERSION_WITH_SAMPLING = "2023-06-01"

_connected: dict[Endpoint, "SdkModel"] = {}
_lock = threading.Lock()


class PydanticAI(Backend):
    """`sdk` is pydantic-ai's model, once the backend is ready."""

    sdk: "SdkModel"

    def __init__(self, model: Model, api: Api, query: Mapping[str, Any] | None, options: Body) -> None:
        self._model = model
        self._api = api
        self._query = query or {}
        self.identity = Hosted(model, query).identity
        if api == "messages" and model.provider is not VERTEX and options.keys() & _SAMPLING:
            self._model = replace(model, headers={"anthropic-version": _VERSION_WITH_SAMPLING, **model.headers})

    def check(self, options: Body) -> None:
        key = "unused" if callable(self._model.api_key) else self._model.key()
        self.sdk = self._connect(Endpoint.of(self._model, self._api, key, self._query))
        self.request(Call(self._model, self, "", {}, options=options))

    async def get_ready(self) -> None:
        endpoint = Endpoint.of(self._model, self._api, await self._model.current_key(), self._query)
        self.sdk = _connected.get(endpoint) or await in_thread(lambda: self._connect(endpoint))
        from anyio.to_thread import current_default_thread_limiter

        # boto3 runs on these threads, and a wait for one would count as latency.
        current_default_thread_limiter().total_tokens = MOST_CONNECTIONS

    async def post(self, call: Call) -> Body:
        from pydantic_ai.direct import model_request

        request = self.request(call)
        with self.faults():
            response = await model_request(
                self.sdk,
                request.messages,
                model_settings=request.model_settings,
                model_request_parameters=request.model_request_parameters,
                instrument=False,
            )
        if response.state != "suspended" and not get(response.provider_details, "finish_reason", "block_reason"):
            fault = CutOff if response.parts or response.usage.input_tokens else Unavailable
            raise fault(f"The reply from {self._model.name} ended before the model had finished.")
        return as_reply(response)

    def request(self, call: Call, id: str = "") -> "BatchRequest":
        from pydantic_ai.models.batch import BatchRequest

        from evalbench.models.pydantic_ai.requests import with_cached_system, write_messages, write_options

        with self.faults():
            options = write_options(self.sdk, self._api, call.options, schema_is_shown=self._model.provider is CUSTOM)
        return BatchRequest(
            custom_id=id,
            messages=write_messages(call.messages),
            model_settings=with_cached_system(options.settings, call.messages),
            model_request_parameters=options.parameters,
        )

    @contextmanager
    def faults(self) -> Iterator[None]:
        """Turns the errors of pydantic-ai and of the SDKs into ours."""
        try:
            yield
        except ModelError:
            raise
        except Exception as error:
            raise _fault(self._model.name, error) from None

    def _connect(self, endpoint: Endpoint) -> "SdkModel":
        _require_extras(self._model, self._api)
        from evalbench.models.pydantic_ai.clients import connect

        with _lock, self.faults():
            if endpoint not in _connected:
                if len(_connected) >= _MOST_KEPT:  # Each new token makes one.
                    del _connected[next(iter(_connected))]
                _connected[endpoint] = connect(endpoint)
            return _connected[endpoint]


def as_reply(response: "ModelResponse") -> Body:
    """With its price, for which pydantic-ai knows of such things as fast mode and searches."""
    from pydantic_ai.messages import ModelMessagesTypeAdapter

    reply: Body = ModelMessagesTypeAdapter.dump_python([response], mode="json")[0]
    with suppress(LookupError, ValueError):
        reply["usage"]["cost"] = float(response.cost().total_price)
    return reply


def _require_extras(model: Model, api: Api) -> None:
    extras = dict.fromkeys([_EXTRAS[api], "google"] if model.provider is VERTEX else [_EXTRAS[api]])
    with suppress(ImportError, ValueError):
        if all(map(find_spec, ["pydantic_ai", *map(_SDKS.__getitem__, extras)])):
            return
    names = ",".join(extras)
    raise SetupError(
        f'{model.name} needs the "{names}" extra. In the evalbench checkout, run: pip install ".[{names}]"'
    )


def _fault(source: str, error: Exception) -> ModelError:
    import httpx2
    from pydantic_ai import exceptions as sdk

    message = f"{source}: {error}"
    if isinstance(error, sdk.ModelContextWindowExceededError | sdk.ContentFilterError):
        return ModelError(message)
    if isinstance(error, sdk.ModelHTTPError):
        fault = classify(source, error.status_code, error.body, error.headers or {})
        if error.in_stream and isinstance(fault, Unavailable):  # What came before the error may be billed.
            return CutOff(str(fault))
        is_lasting = isinstance(error, sdk.ModelQuotaExceededError | sdk.ModelAuthenticationError)
        return SetupError(str(fault)) if is_lasting else fault
    if isinstance(error, sdk.UserError | sdk.ModelRequestRejectedError | NotImplementedError):
        return SetupError(message)
    if isinstance(error, sdk.ModelConnectionError):
        return (Unreachable if error.phase in ("pool", "connect") else CutOff)(f"Cannot reach {message}")
    if isinstance(error, sdk.ModelAPIError):
        return (CutOff if error.in_stream else Unavailable)(message)
    if isinstance(error, sdk.UnexpectedModelBehavior):
        return Unavailable(message)
    if isinstance(error, httpx2.TransportError):
        return CutOff(f"Cannot reach {source}: {error!r}")
    if isinstance(error, AttributeError | LookupError | TypeError | JSONDecodeError):  # The SDKs check no reply.
        return Unavailable(f"{source} sent a reply that cannot be read. {describe(error)}")
    return provider_fault(error) or SetupError(f"{source}: {describe(error)}")
