"""A loopback model that echoes its prompt. The model's name sets its delay and how many calls it takes at once."""

import asyncio
import json
from collections import Counter

from aiohttp import web

in_flight: Counter[str] = Counter()
answered: Counter[str] = Counter()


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


if __name__ == "__main__":
    asyncio.run(serve())
