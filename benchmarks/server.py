"""A loopback model. Its name says what it replies, its delay and how many calls it takes at once."""

import asyncio
import json
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from random import Random
from typing import Any

from aiohttp import web

in_flight: Counter[str] = Counter()
answered: Counter[str] = Counter()


def filled(schema: dict[str, Any], prompt: str, random: Random, name: str = "") -> Any:
    """A value that fits the schema. A quote is one of the prompt's sentences."""
    if "enum" in schema:
        return random.choice(schema["enum"])
    match schema["type"]:
        case "object":
            return {name: filled(part, prompt, random, name) for name, part in schema["properties"].items()}
        case "array":
            return [filled(schema["items"], prompt, random) for _ in range(5)]
        case "boolean":
            return random.random() < 0.9
    return random.choice(re.findall(r"[A-Z][a-z ]+\.", prompt)) if name == "quote" else random.randbytes(24).hex(" ", 3)


async def complete(request: web.Request) -> web.Response:
    body = json.loads(await request.read())
    model = body["model"]
    kind, delay_ms, capacity = model.split("-")
    if in_flight[model] >= int(capacity):
        return web.json_response({"error": {"message": "busy"}}, status=429, headers={"Retry-After": "0.2"})
    in_flight[model] += 1
    await asyncio.sleep(int(delay_ms) / 1000)
    in_flight[model] -= 1
    answered["calls"] += 1
    content = body["messages"][-1]["content"] if kind == "echo" else "Noise"
    if kind == "json":
        prompt = body["messages"][-1]["content"]
        content = json.dumps(filled(body["response_format"]["json_schema"]["schema"], prompt, Random(prompt)))
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": content}}
    tokens = 10 + answered["calls"] % 10_000  # As with a real model, few calls have the same price.
    usage = {"prompt_tokens": tokens, "completion_tokens": 5, "total_tokens": tokens + 5}
    return web.json_response(
        {"id": "1", "object": "chat.completion", "model": "gpt-6-luna", "choices": [choice], "usage": usage}
    )


async def message(request: web.Request) -> web.Response:
    body = json.loads(await request.read())
    await asyncio.sleep(int(body["model"].split("-")[1]) / 1000)
    answered["calls"] += 1
    reply = {"id": "1", "type": "message", "role": "assistant", "model": "claude-haiku-4-5", "stop_reason": "end_turn"}
    usage = {"input_tokens": 10 + answered["calls"] % 10_000, "output_tokens": 5}
    return web.json_response(reply | {"content": body["messages"][-1]["content"], "usage": usage})


async def count(request: web.Request) -> web.Response:
    return web.json_response(answered["calls"])


async def serve() -> None:
    app = web.Application(client_max_size=2**24)
    app.add_routes(
        [web.post("/v1/chat/completions", complete), web.post("/v1/messages", message), web.get("/calls", count)]
    )
    await (runner := web.AppRunner(app, access_log=None)).setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=2048).start()
    print(f"http://127.0.0.1:{runner.addresses[0][1]}", flush=True)
    await asyncio.Event().wait()


@contextmanager
def serving() -> Iterator[str]:
    """The address of a server in a process of its own."""
    with subprocess.Popen([sys.executable, "-m", "benchmarks.server"], stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()


if __name__ == "__main__":
    asyncio.run(serve())
