"""What the agents behind HTTP share: one POST for each turn, under the endpoint's limit, never cached."""

import json
from collections.abc import Awaitable, Callable, Mapping
from importlib import import_module
from typing import Any

from evalbench._util.addresses import without_query
from evalbench._util.background import in_thread
from evalbench._util.proxies import proxy_for
from evalbench._util.values import as_text, jsonable, shorten
from evalbench.errors import AgentError, SetupError, Unreachable
from evalbench.models.backend import Backend, Call
from evalbench.models.faults import classify
from evalbench.models.gateway import asend
from evalbench.models.hosted import HEADER_LIMITS, endpoint_identity, sendable
from evalbench.models.model import Model
from evalbench.models.protocols.base import Body
from evalbench.tasks.agents.turns import Agent

MAX_REPLY_BYTES = 32 * 2**20
_NOT_STARTED = (408, 429, 502, 503)


class RemoteAgent(Agent):
    def __init__(self, url: str, headers: Mapping[str, str] | None, input: str, context: str | None) -> None:
        super().__init__(input, context)
        # It stands for the endpoint, whose limit and retries work as a model's do.
        self._endpoint = Model("agent", base_url=url, headers=headers or {}, price=(0, 0))
        self.url = url

    @property
    def name(self) -> str:
        return "agent"

    @property
    def source(self) -> str:
        return f"{type(self).__name__}({without_query(self.url)!r})"

    @property
    def route(self) -> object:
        return endpoint_identity(self.url, self._endpoint.headers)

    async def post(self, url: str, body: Any) -> str:
        """An agent may act on the world, so it is tried again only if it cannot have started."""
        reply = await asend(Call(self._endpoint, _Post(self.send), url, jsonable(body), is_billed=False))
        return str(reply["text"])

    def is_setup_fault(self, status: int, text: str) -> bool:
        """Whether this server's own kind of error would meet every case."""
        return False

    async def send(self, method: str, url: str, body: Any = None) -> str:
        """One attempt, outside the endpoint's limit."""
        import aiohttp

        who = f"The agent at {without_query(url)}"
        options: dict[str, Any] = {
            "headers": sendable(self._endpoint.headers),
            "proxy": proxy_for(url),
            "allow_redirects": False,
            "timeout": aiohttp.ClientTimeout(sock_connect=10),
        }
        try:
            # A session of its own, so that no cookie passes from one trial to another.
            async with aiohttp.request(method, url, json=body, **options, **HEADER_LIMITS) as response:
                content = bytearray()
                async for chunk in response.content.iter_any():
                    content += chunk
                    if len(content) > MAX_REPLY_BYTES:
                        raise AgentError(f"{who} sent more than {MAX_REPLY_BYTES >> 20} MiB.")
        except aiohttp.ClientHttpProxyError as error:
            fault = SetupError if error.status < 500 else Unreachable
            raise fault(f"{who} cannot be reached: the proxy answered {error.status} {error.message}.") from None
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            route = " through the proxy" if options["proxy"] else ""
            raise Unreachable(f"{who} cannot be reached{route}. Is it running? {error}") from None
        except aiohttp.ClientError as error:
            raise AgentError(f"{who} broke off its reply: {error}") from None
        text = content.decode("utf-8-sig", "replace")
        status = response.status
        if status < 300:
            return text
        if status < 400:
            raise SetupError(f"{who} redirects to {response.headers.get('Location')}. Use that address.")
        if self.is_setup_fault(status, text):
            raise SetupError(f"{who} answered {status}: {shorten(text, 1000)}")
        if status in (401, 402, 403, 404, 405, 407):
            raise SetupError(f"{who} answered {status} {response.reason}. Check its address and headers.")
        if status in _NOT_STARTED:
            raise classify(who, status, text, response.headers)
        raise AgentError(f"{who} answered {status}: {shorten(text, 1000)}")


def parse(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        raise AgentError(f"The agent did not answer in JSON: {shorten(text, 200)!r}") from None


def reported(error: Any) -> AgentError:
    """An error that came with status 200."""
    message = error.get("message") or error if isinstance(error, dict) else error
    return AgentError(f"The agent reported an error: {shorten(as_text(message), 1000)}")


class _Post(Backend):
    def __init__(self, send: Callable[[str, str, Body], Awaitable[str]]) -> None:
        self._send = send

    async def get_ready(self) -> None:
        await in_thread(lambda: import_module("aiohttp"))

    async def post(self, call: Call) -> Body:
        return {"text": await self._send("POST", call.path, call.body)}
