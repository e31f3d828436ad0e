"""Models behind an HTTP endpoint, called through the SDK of the protocol's maker."""

import atexit
import json
import os
import platform
import re
from collections.abc import Mapping
from contextlib import suppress
from importlib import import_module
from typing import Any
from urllib.parse import urlencode
from urllib.request import getproxies

from evalbench._util.background import in_thread
from evalbench._util.proxies import is_on_this_machine
from evalbench._util.secrets import without_query
from evalbench.models.backend import Backend
from evalbench.models.faults import connection_fault, read_response
from evalbench.models.model import Model
from evalbench.models.protocols.base import Body
from evalbench.models.protocols.messages import import_sdk
from evalbench.models.providers import Api
from evalbench.models.requests import model_loop

_CONNECT_SECONDS = 10
# A run's own timeout is what ends a slow call. Retrying one would pay for it twice.
_READ_SECONDS = 3600
# Whole names only: `x-portkey-provider` and `accept-language` do change the reply.
_NO_BEARING_ON_REPLY = re.compile(
    r"(.+-)?(authorization|api-?key|subscription-key|token|secret|request-id|trace(-?id)?)|x-stainless-.+"
    r"|cookie|traceparent|tracestate|baggage|user-agent|content-length|accept|accept-encoding",
    re.IGNORECASE,
)

_clients: dict[tuple[Any, ...], tuple[Any, Any]] = {}


def endpoint_identity(url: str, headers: Mapping[str, str]) -> str:
    """Headers can route a request or turn on a feature. A new key changes nothing."""
    telling = {name.lower(): value for name, value in headers.items() if not _NO_BEARING_ON_REPLY.fullmatch(name)}
    return json.dumps([url, sorted(telling.items())]) if telling else url


class Hosted(Backend):
    def __init__(self, model: Model, api: Api = "chat", query: Mapping[str, Any] | None = None) -> None:
        self._model, self._api = model, api
        self._url, _, own_query = model.url().partition("?")
        self._query = "&".join(filter(None, [own_query, urlencode(query or {}, doseq=True)]))
        self.identity = endpoint_identity(self._address(), model.headers)

    def _address(self, path: str = "") -> str:
        return "/".join(filter(None, [self._url.rstrip("/"), path])) + (f"?{self._query}" if self._query else "")

    async def get_ready(self) -> None:
        key, is_anthropic = self._model.key(), self._api == "messages"
        settings = (self._url, key, is_anthropic, self._model.provider, *self._model.headers.items())
        if settings not in _clients:
            sdk = await in_thread(lambda: _import_sdk(is_anthropic))
            if settings not in _clients:
                _clients[settings] = sdk, _connect(sdk, self._model, self._url, key)
        self._sdk, self._client = _clients[settings]

    async def post(self, path: str, body: Body) -> Body:
        source = self._model.name
        try:
            # As bytes in and out, which skips the SDK's costly walk over both sides' types.
            reply = await self._client.post(self._address(path), cast_to=bytes, content=json.dumps(body).encode())
        except self._sdk.APIStatusError as error:
            status, text, headers = error.status_code, error.response.text, error.response.headers
        except self._sdk.APIConnectionError as error:
            cause = str(error.__cause__ or "") or error.message
            raise connection_fault(f"Cannot reach {source} at {without_query(self._url)}: {cause}", error) from None
        else:
            return read_response(source, 200, reply.decode("utf-8-sig", "replace"), {})
        return read_response(source, status, text, headers)


def _import_sdk(is_anthropic: bool) -> Any:
    import_module("aiohttp")
    return import_sdk() if is_anthropic else import_module("openai")


def _connect(sdk: Any, model: Model, url: str, key: str | None) -> Any:
    maker, headers = sdk.__name__, {}
    if not (model.provider.name == maker and model.provider.owns(url)):
        # The SDK would send these from the environment to any host.
        lines = os.getenv(f"{maker.upper()}_CUSTOM_HEADERS", "").splitlines()
        ambient = filter(None, (line.partition(":")[0].strip() for line in lines))
        headers = dict.fromkeys(["OpenAI-Organization", "OpenAI-Project", *ambient], sdk.omit)
    token = key or "none"  # Left empty, the SDK would fall back on its maker's key from the environment.
    credential = {"Authorization": f"Bearer {token}"} if maker == "openai" else {"X-Api-Key": token}
    client = (sdk.AsyncOpenAI if maker == "openai" else sdk.AsyncAnthropic)(
        base_url=url,
        api_key=token,
        default_headers=headers | credential | {"Content-Type": "application/json", **model.headers},
        max_retries=0,
        timeout=sdk.Timeout(_READ_SECONDS, connect=_CONNECT_SECONDS),
        http_client=sdk.DefaultAioHttpClient(trust_env=not (is_on_this_machine(url) and getproxies())),
    )
    # Otherwise the first calls each look it up on a thread, and reach the server in any order. See `Queueing`.
    client._platform = platform.system()
    return client


@atexit.register
def _disconnect() -> None:
    """aiohttp complains on stderr about sessions left open."""

    async def close_all() -> None:
        for _, client in _clients.values():
            await client.close()

    if _clients and model_loop.started:
        with suppress(Exception):
            model_loop.submit(close_all()).result(timeout=2)
