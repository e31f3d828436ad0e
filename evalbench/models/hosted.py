"""Models behind an HTTP endpoint, called through the openai SDK."""

import atexit
import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

from evalbench._util.background import in_thread
from evalbench._util.secrets import without_query
from evalbench.models.backend import Backend
from evalbench.models.faults import connection_fault, read_response
from evalbench.models.model import Model
from evalbench.models.protocols.base import Body
from evalbench.models.requests import model_loop

if TYPE_CHECKING:
    from openai import AsyncOpenAI

_CONNECT_SECONDS = 10
# A run's own timeout is what ends a slow call. Retrying one would pay for it twice.
_READ_SECONDS = 3600
# Whole names only: `x-portkey-provider` and `accept-language` do change the reply.
_NO_BEARING_ON_REPLY = re.compile(
    r"(.+-)?(authorization|api-?key|subscription-key|token|secret|request-id|trace(-?id)?)|x-stainless-.+"
    r"|cookie|traceparent|tracestate|baggage|user-agent|content-length|accept|accept-encoding",
    re.IGNORECASE,
)

_clients: dict[tuple[Any, ...], "AsyncOpenAI"] = {}


def endpoint_identity(url: str, headers: Mapping[str, str]) -> str:
    """Headers can route a request or turn on a feature. A new key changes nothing."""
    telling = {name.lower(): value for name, value in headers.items() if not _NO_BEARING_ON_REPLY.fullmatch(name)}
    return json.dumps([url, sorted(telling.items())]) if telling else url


class Hosted(Backend):
    _client: "AsyncOpenAI"

    def __init__(self, model: Model, query: Mapping[str, Any] | None = None) -> None:
        self._model = model
        self._url, _, own_query = model.url().partition("?")
        self._query = "&".join(filter(None, [own_query, urlencode(query or {}, doseq=True)]))
        self.identity = endpoint_identity(self._address(), model.headers)

    def _address(self, path: str = "") -> str:
        return "/".join(filter(None, [self._url.rstrip("/"), path])) + (f"?{self._query}" if self._query else "")

    async def get_ready(self) -> None:
        key = self._model.key()
        settings = (self._url, key, self._model.provider, *self._model.headers.items())
        if settings not in _clients:
            await in_thread(_import_sdk)
        if settings not in _clients:
            _clients[settings] = _connect(self._model, self._url, key)
        self._client = _clients[settings]

    async def post(self, path: str, body: Body) -> Body:
        import openai

        source = self._model.name
        try:
            # As bytes in and out, which skips the SDK's costly walk over both sides' types.
            reply = await self._client.post(self._address(path), cast_to=bytes, content=json.dumps(body).encode())
        except openai.APIStatusError as error:
            status, text, headers = error.status_code, error.response.text, error.response.headers
        except openai.APIConnectionError as error:
            cause = str(error.__cause__ or "") or error.message
            raise connection_fault(f"Cannot reach {source} at {without_query(self._url)}: {cause}", error) from None
        else:
            return read_response(source, 200, reply.decode("utf-8-sig", "replace"), {})
        return read_response(source, status, text, headers)


def _import_sdk() -> None:
    import aiohttp  # noqa: F401
    import openai  # noqa: F401


def _connect(model: Model, url: str, key: str | None) -> "AsyncOpenAI":
    import openai

    headers: dict[str, Any] = {}
    if not (model.provider.name == "openai" and model.provider.owns(url)):
        # The SDK would send these from the environment to any host.
        ambient = [line.partition(":")[0].strip() for line in os.getenv("OPENAI_CUSTOM_HEADERS", "").splitlines()]
        headers = dict.fromkeys(["OpenAI-Organization", "OpenAI-Project", *filter(None, ambient)], openai.omit)
    token = key or "none"  # Left empty, the SDK would fall back on OPENAI_API_KEY.
    own = {"Authorization": f"Bearer {token}", "Content-Type": "application/json", **model.headers}
    return openai.AsyncOpenAI(
        base_url=url,
        api_key=token,
        default_headers=headers | own,
        max_retries=0,
        timeout=openai.Timeout(_READ_SECONDS, connect=_CONNECT_SECONDS),
        http_client=openai.DefaultAioHttpClient(),
    )


@atexit.register
def _disconnect() -> None:
    """aiohttp complains on stderr about sessions left open."""

    async def close_all() -> None:
        for client in _clients.values():
            await client.close()

    if _clients and model_loop.started:
        with suppress(Exception):
            model_loop.submit(close_all()).result(timeout=2)
