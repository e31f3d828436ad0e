"""Models behind an HTTP endpoint.

Requests go straight through aiohttp. The protocols write and read their own JSON and the gateway retries, so an SDK
would add only its layers, which cost more than the request itself.
"""

import atexit
import json
import os
import re
from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlencode, urlsplit

from evalbench._util.addresses import without_query
from evalbench._util.background import in_thread
from evalbench._util.proxies import proxy_for
from evalbench.errors import CutOff, SetupError, Unreachable
from evalbench.models.backend import Backend, Call
from evalbench.models.faults import read_response
from evalbench.models.model import Model
from evalbench.models.protocols.base import Body
from evalbench.models.requests import model_loop

if TYPE_CHECKING:
    from aiohttp import ClientHandlerType, ClientRequest, ClientResponse, ClientSession

MOST_CONNECTIONS = 1000
# Shorter than most servers keep an idle connection, so that a request is not sent down one that is closing.
_IDLE_SECONDS = 5
CONNECT_SECONDS = 10
# A run's own timeout is what ends a slow call. Retrying one would pay for it twice.
READ_SECONDS = 3600
# aiohttp's own limits are lower than what some gateways put in their headers.
HEADER_LIMITS: dict[str, Any] = {"max_line_size": 2**20, "max_field_size": 2**20, "max_headers": 1024}
_COMMON_HEADERS = {"Accept": "application/json", "User-Agent": "evalbench"}
_ACCOUNT = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}
_CONNECTION_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy")
# Whole names only: `x-portkey-provider` and `accept-language` do change the reply.
_NO_BEARING_ON_REPLY = re.compile(
    r"(.+-)?(authorization|api-?key|subscription-key|token|secret|request-id|trace(-?id)?)|x-stainless-.+"
    r"|x-amz-date|x-amz-content-sha256"
    r"|cookie|traceparent|tracestate|baggage|user-agent|content-length|accept|accept-encoding",
    re.IGNORECASE,
)

_sessions: dict[tuple[Any, ...], "ClientSession"] = {}


def endpoint_identity(url: str, headers: Mapping[str, str]) -> str:
    """Headers can route a request or turn on a feature. A new key changes nothing."""
    telling = {name.lower(): value for name, value in headers.items() if not _NO_BEARING_ON_REPLY.fullmatch(name)}
    return json.dumps([url, sorted(telling.items())]) if telling else url


def connection_settings() -> tuple[str | None, ...]:
    """The variables that a connection is made with. After one is corrected, the next call needs a new connection."""
    return tuple(map(os.environ.get, _CONNECTION_VARIABLES))


def sendable(headers: Mapping[str, Any]) -> dict[str, str]:
    """Numbers as text, and without the line end that a key from a file has."""
    texts = {name: str(value).strip() for name, value in headers.items()}
    for name, value in headers.items():
        if not isinstance(value, str | int | float) or not f"{name}{texts[name]}".isprintable():
            raise SetupError(f"The header {name!r} cannot be sent. A header or an API key must be one line of text.")
    return texts


class Hosted(Backend):
    def __init__(self, model: Model, query: Mapping[str, Any] | None = None) -> None:
        self._model = model
        self._url, _, own_query = model.url().partition("?")
        self._query = "&".join(filter(None, [own_query, urlencode(query or {}, doseq=True)]))
        self.identity = endpoint_identity(self._address(), model.headers)

    def _address(self, path: str = "") -> str:
        return "/".join(filter(None, [self._url.rstrip("/"), path])) + (f"?{self._query}" if self._query else "")

    async def get_ready(self) -> None:
        key = await self._model.current_key()
        self._headers = sendable(own_headers(self._model, self._url, {"Authorization": f"Bearer {key or 'none'}"}))
        settings = (self._url, self._model.api_key or key, connection_settings())  # Each key has its own cookies.
        if settings not in _sessions:
            await in_thread(lambda: [*map(import_module, ("aiohttp", "httpx2"))])
            if settings not in _sessions:
                _sessions[settings] = _connect(self._url)
        self._session = _sessions[settings]

    async def post(self, call: Call) -> Body:
        return await self.request("POST", call.path, json=call.body)

    async def request(self, method: str, path: str, **content: Any) -> Body:
        return read_response(self._model.name, *await self.send(method, path, **content))

    async def send(self, method: str, path: str, **content: Any) -> tuple[int, str, Mapping[str, str]]:
        """The response's status, text and headers. `content` is as aiohttp takes it."""
        import aiohttp

        url = without_login(self._address(path))
        try:
            async with self._session.request(method, url, middlewares=[self._sign], **content) as response:
                body = await response.read()
        except aiohttp.ClientError as error:
            broken = (aiohttp.ServerConnectionError, aiohttp.ClientPayloadError, aiohttp.ClientOSError)
            unsent = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError)
            fault = CutOff if isinstance(error, broken) and not isinstance(error, unsent) else Unreachable
            raise fault(f"Cannot reach {self._model.name} at {without_query(self._url)}: {error}") from None
        return response.status, body.decode("utf-8-sig", "replace"), response.headers

    async def _sign(self, request: "ClientRequest", send: "ClientHandlerType") -> "ClientResponse":
        """Keys and the user's headers go to the model's own server, and not to another that it redirects to."""
        from yarl import URL

        own = URL(self._url)
        if (request.url.scheme, request.url.host, request.url.port) == (own.scheme, own.host, own.port):
            request.headers.update(self._headers)
        return await send(request)


def own_headers(model: Model, url: str, key: Mapping[str, str] | None = None) -> dict[str, str]:
    """What the provider's SDK would add, and then the user's. Of two with one name, in any case, the later counts."""
    provider = model.provider
    groups: list[Mapping[str, str]] = []
    if provider.name == "openai" and provider.owns(url):
        groups.append({name: os.environ[variable] for name, variable in _ACCOUNT.items() if variable in os.environ})
    if provider.name in ("openai", "anthropic") and provider.owns(url):
        groups.append(custom_headers(provider.name))
    groups += [key or {}, model.headers, _login_header(url)]
    return dict({name.lower(): (name, value) for group in groups for name, value in group.items()}.values())


def custom_headers(provider: str) -> dict[str, str]:
    lines = (line.partition(":") for line in os.getenv(f"{provider.upper()}_CUSTOM_HEADERS", "").splitlines())
    return {name.strip(): value.strip() for name, colon, value in lines if colon}


def _login_header(url: str) -> dict[str, str]:
    login = unquote(urlsplit(url).netloc.rpartition("@")[0])
    return {"Authorization": f"Basic {b64encode(login.encode()).decode()}"} if login else {}


def without_login(url: str) -> str:
    return re.sub(r"^(\w+://)[^/?#]*@", r"\1", url) if "@" in url else url


def _connect(url: str) -> "ClientSession":
    import aiohttp
    import httpx2

    tls = httpx2.create_ssl_context()  # As for the SDKs: SSL_CERT_FILE, SSL_CERT_DIR or else the system's certificates.
    return aiohttp.ClientSession(
        proxy=proxy_for(url, or_all_proxy=True),
        connector=aiohttp.TCPConnector(ssl=tls, limit=MOST_CONNECTIONS, keepalive_timeout=_IDLE_SECONDS),
        cookie_jar=aiohttp.CookieJar(unsafe=True),  # A load balancer may be known only by its IP address.
        headers=_COMMON_HEADERS,
        timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS, sock_read=READ_SECONDS),
        **HEADER_LIMITS,
    )


@atexit.register
def _disconnect() -> None:
    """aiohttp complains on stderr about sessions left open."""

    async def close_all() -> None:
        for session in _sessions.values():
            await session.close()

    if _sessions and model_loop.started:
        with suppress(Exception):
            model_loop.submit(close_all()).result(timeout=2)
