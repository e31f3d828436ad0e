"""A real HTTP server on loopback that answers like OpenAI, or however a test tells it to."""

import asyncio
import inspect
import json
import threading
import time
from dataclasses import dataclass

from aiohttp import web

import evalbench as eb


@dataclass
class Seen:
    method: str
    path: str
    headers: dict
    body: object
    at: float
    raw: web.Request

    @property
    def prompt(self):
        return self.body["messages"][-1]["content"]


def completion(content, *, finish_reason="stop", usage=None, **message):
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1,
        "choices": [
            {
                "index": 0,
                "finish_reason": finish_reason,
                "message": {"role": "assistant", "content": content, **message},
            }
        ],
        "usage": usage or {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15},
    }


def tool_call(name, arguments, id="call_1"):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}


def refusal(status, message="no", headers=None, **fields):
    return web.json_response({"error": {"message": message, **fields}}, status=status, headers=headers)


class Server:
    """`respond` gets a `Seen` and returns text for a completion, JSON data, or an aiohttp response."""

    def __init__(self, port=0, tls=None):
        self.seen, self._port, self._tls = [], port, tls
        self.respond = lambda request: request.prompt
        self.in_flight = self.most_in_flight = 0
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self._on_loop(self._start())

    def model(self, name="test-model", **settings):
        return eb.Model(name, base_url=self.url, **settings)

    def close(self):
        self._on_loop(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)

    def _on_loop(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _start(self):
        app = web.Application(client_max_size=2**28)
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.01, handler_cancellation=True)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port, backlog=1024, ssl_context=self._tls).start()
        self.root = f"{'https' if self._tls else 'http'}://127.0.0.1:{self._runner.addresses[0][1]}"
        self.url = f"{self.root}/v1"

    async def _handle(self, raw):
        content = await raw.read()
        body = json.loads(content) if content and raw.content_type == "application/json" else content
        request = Seen(raw.method, raw.path, raw.headers, body, time.monotonic(), raw)
        self.seen.append(request)
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            reply = self.respond(request)
            reply = await reply if inspect.isawaitable(reply) else reply
        finally:
            self.in_flight -= 1
        if isinstance(reply, web.StreamResponse):
            return reply
        return web.json_response(completion(reply) if isinstance(reply, str) else reply)
