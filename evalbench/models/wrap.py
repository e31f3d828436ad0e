"""`wrap`: sends a user's own SDK client through the gateway, by standing in as its HTTP transport."""

import asyncio
import base64
import json
import math
import re
import sys
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar, cast
from urllib.parse import unquote

from evalbench._util import secrets
from evalbench._util.background import in_thread
from evalbench.errors import CutOff, ModelError, SetupError, Unreachable, UsageError
from evalbench.models.backend import Backend, Call
from evalbench.models.faults import MODEL_PATHS, read_response
from evalbench.models.gateway import afetch, fetch
from evalbench.models.hosted import endpoint_identity
from evalbench.models.model import Model, Price
from evalbench.models.protocols import PROTOCOLS, messages
from evalbench.models.protocols.base import Body, WireProtocol, read_embeddings, read_usage_only
from evalbench.models.protocols.streams import AWS_FRAMES, EVENTS, read_aws_stream, read_stream

Client = TypeVar("Client")

_MOST_REDIRECTS = 10
_AWS_STREAM = "application/vnd.amazon.eventstream"
# These clouds take Anthropic's Messages with the model in the address.
_CLOUD_ADDRESSES = {
    "bedrock": re.compile(r"(.+)/model/([^/]+)/invoke(?:-with-response-stream)?"),
    "vertex": re.compile(r"(.+)/publishers/anthropic/models/(?!count-tokens:)([^/]+):(?:rawP|streamRawP)redict"),
}


def wrap(
    client: Client,
    *,
    price: Price | None = None,
    requests_per_minute: float | None = None,
    slots: int | None = None,
    retries: int = Model.retries,
) -> Client:
    """A copy of an OpenAI or Anthropic client, sync or async, whose calls are cached, counted and rate-limited.

        client = eb.wrap(OpenAI())

        def answer(question):
            return client.responses.create(model="gpt-6-luna", input=question).output_text

    This covers Chat Completions, Responses, Messages and embeddings, also when a framework makes the call, and also
    the SDKs' clients for Azure, Bedrock and Vertex. Replies and errors are the SDK's own. A streamed reply is read to
    its end first, and then replayed. The client that you pass in is left as it was.

    Args:
        price, requests_per_minute, slots, retries: As for `Model`.
    """
    sdk: Any = client
    inner = getattr(sdk, "_client", None)  # The SDK has no public name for its HTTP client.
    if not (hasattr(sdk, "chat") or hasattr(sdk, "messages")) or not hasattr(inner, "send"):
        raise UsageError(f"wrap takes a client of the openai or anthropic SDK, not {type(client).__name__}.")
    if isinstance(earlier := getattr(inner, "_transport", None), _Transport):
        inner = earlier.inner
    for name in ("api_key", "auth_token", "access_token", "aws_secret_key", "aws_session_token"):
        if isinstance(key := getattr(sdk, name, None), str):
            secrets.remember(key)
    secrets.remember_request(str(sdk.base_url), sdk._custom_headers, sdk.default_query)
    settings = {"price": price, "requests_per_minute": requests_per_minute, "slots": slots, "retries": retries}
    transport = _Transport(inner, settings)
    outer = transport.http_class(transport=transport, headers=transport.inner.headers, trust_env=False)
    try:
        wrapped = sdk.copy(http_client=outer)
    except (AttributeError, TypeError) as error:
        raise UsageError(f"wrap cannot copy a {type(client).__name__}: {error}") from None
    if wrapped._client is not outer:
        raise UsageError(f"A {type(client).__name__} keeps its own connection, so wrap could not count its calls.")
    return cast(Client, wrapped)


class _Transport:
    """Speaks both the sync and the async transport protocol of httpx2, and of httpx for openai 2."""

    def __init__(self, inner: Any, settings: dict[str, Any]) -> None:
        self.inner = inner
        self._settings = settings
        self.http_class = next(kind for kind in type(inner).__mro__ if kind.__module__.startswith("httpx"))
        self._httpx = sys.modules[self.http_class.__module__.partition(".")[0]]

    def handle_request(self, request: Any) -> Any:
        call = self._call(request, lambda one: in_thread(lambda: self.inner.send(one, follow_redirects=False)))
        if call is None:
            return self.inner.send(request, stream=True)
        try:
            return self._success(fetch(call).reply)
        except ModelError as error:
            return self._failure(error)

    async def handle_async_request(self, request: Any) -> Any:
        loop = asyncio.get_running_loop()

        def send_on_own_loop(one: Any) -> Awaitable[Any]:
            sending = self.inner.send(one, follow_redirects=False)
            return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(sending, loop))

        if (call := self._call(request, send_on_own_loop)) is None:
            return await self.inner.send(request, stream=True)
        try:
            return self._success((await afetch(call)).reply)
        except ModelError as error:
            return self._failure(error)

    def close(self) -> None:
        """The connections belong to the original client."""

    async def aclose(self) -> None:
        """The connections belong to the original client."""

    def _call(self, request: Any, send: Callable[[Any], Awaitable[Any]]) -> Call | None:
        address = str(request.url).partition("?")[0]
        in_a_cloud = _cloud_model(address)
        if request.method != "POST" or not (in_a_cloud or address.endswith(MODEL_PATHS)):
            return None
        body = json.loads(request.content)
        if body.get("background") or body.get("conversation"):
            return None  # The reply depends on state that the server keeps.
        protocol: WireProtocol | None
        if in_a_cloud:
            name, base_url = in_a_cloud
            protocol = messages
        else:
            name = str(body.get("model") or "unnamed")
            name = f"custom/{name}" if "/" in name else name
            base_url = address.rpartition("/")[0].removesuffix("/chat")
            protocol = next((one for one in PROTOCOLS if address.endswith(one.PATH)), None)
        model = Model(name, base_url=base_url, **self._settings)
        backend = _Relay(model.id, request, send, self._httpx)
        if protocol is not None:
            read_reply = partial(protocol.read_reply, request=body)
            return Call(model, backend, "", body, protocol.read_request(body), read=read_reply, is_wrapped=True)
        read = read_embeddings if address.endswith("/embeddings") else read_usage_only
        return Call(model, backend, "", body, read=read, is_wrapped=True)

    def _success(self, reply: Body) -> Any:
        if AWS_FRAMES in reply:
            frames = base64.b64decode(reply[AWS_FRAMES])
            return self._httpx.Response(200, content=frames, headers={"content-type": _AWS_STREAM})
        if EVENTS in reply:
            return self._httpx.Response(200, text=reply[EVENTS], headers={"content-type": "text/event-stream"})
        return self._httpx.Response(200, text=json.dumps(reply), headers={"content-type": "application/json"})

    def _failure(self, error: ModelError) -> Any:
        """Hands a timeout or the provider's last response to the SDK, which then raises the error that users catch."""
        if timeout := getattr(error, "timeout", None):
            raise timeout
        response = getattr(error, "response", None)
        if response is None or response.status_code < 400:
            raise error
        headers = {"content-type": response.headers.get("content-type", ""), "x-should-retry": "false"}
        return self._httpx.Response(response.status_code, content=response.content, headers=headers)


def _cloud_model(address: str) -> tuple[str, str] | None:
    """The name and the base address of the model that a request to Bedrock or Vertex is for."""
    for provider, pattern in _CLOUD_ADDRESSES.items():
        if found := pattern.fullmatch(address):
            return f"{provider}/{unquote(found[2])}", found[1]
    return None


class _Relay(Backend):
    """Sends one request that the SDK has built, through the client that it was built for."""

    def __init__(self, name: str, request: Any, send: Callable[[Any], Awaitable[Any]], httpx: Any) -> None:
        self._name = name
        self._send = send
        self._httpx = httpx
        self._request = request
        self.identity = endpoint_identity(str(request.url), request.headers)

    async def post(self, call: Call) -> Body:
        try:
            response = await self._send_and_follow()
        except self._httpx.LocalProtocolError:
            raise SetupError(
                f"A header for {self._name} cannot be sent. Does the API key end in a line break?"
            ) from None
        except self._httpx.RequestError as error:
            httpx = self._httpx
            broken = (httpx.ReadError, httpx.ReadTimeout, httpx.RemoteProtocolError, httpx.DecodingError)
            kind = CutOff if isinstance(error, broken) else Unreachable
            fault = kind(f"Cannot reach {self._name}: {error!r}")
            if isinstance(error, self._httpx.TimeoutException):
                # The timeout is the user's own, so their client decides whether to try again.
                vars(fault).update(timeout=error, retry_after=math.inf)
            raise fault from None
        try:
            if response.headers.get("content-type") == _AWS_STREAM and response.is_success:
                return read_aws_stream(self._name, response.content)
            if call.body.get("stream") and response.is_success:
                return read_stream(self._name, response.text)
            return read_response(self._name, response.status_code, response.text, response.headers)
        except ModelError as error:
            error.response = response  # type: ignore[attr-defined]
            raise

    async def _send_and_follow(self) -> Any:
        """The client itself would take every header but `Authorization` along to another server."""
        own = self._request.url
        response = await self._send(self._request)
        for _ in range(_MOST_REDIRECTS):
            request = response.next_request
            if request is None:
                break
            if (request.url.scheme, request.url.netloc) != (own.scheme, own.netloc):
                for name in set(request.headers) - {"host", "content-type", "content-length"}:
                    del request.headers[name]
            response = await self._send(request)
        return response
