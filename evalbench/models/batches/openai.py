"""OpenAI's batches. They go the same way as its other requests, with the same keys, headers and errors."""

import json
from collections.abc import Mapping, Sequence
from io import BytesIO
from urllib.parse import quote

from evalbench.errors import ModelError, SetupError, Unavailable
from evalbench.models.backend import Call
from evalbench.models.batches.base import BatchApi, Line, QueueFull, line_id, result_lines
from evalbench.models.faults import read_response
from evalbench.models.hosted import Hosted
from evalbench.models.protocols.base import Body, get, no_answer

_ENDED = ("failed", "completed", "expired", "cancelled")
_TOKEN = "evalbench"
_PAGE = 100


class OpenAIBatches(BatchApi):
    most_lines = 50_000
    most_bytes = 200_000_000
    keeps_token = True

    def __init__(self, call: Call, backend: Hosted) -> None:
        self._name = call.model.name
        self._endpoint = f"/v1/{call.path}"
        self._backend = backend

    async def encode(self, call: Call) -> Line:
        return Line(json.dumps(call.body))

    async def submit(self, token: str, lines: Sequence[Line]) -> str:
        from aiohttp import FormData

        rows = (
            f'{{"custom_id": "{line_id(token, at)}", "method": "POST", "url": "{self._endpoint}", "body": {line.body}}}'
            for at, line in enumerate(lines)
        )
        form = FormData({"purpose": "batch"})
        form.add_field("file", BytesIO("\n".join(rows).encode()), filename=f"evalbench-{token}.jsonl")
        upload = await self._request("POST", "files", data=form)
        job = {
            "input_file_id": _id_of(upload),
            "endpoint": self._endpoint,
            "completion_window": "24h",
            "metadata": {_TOKEN: token},
        }
        return _id_of(await self._request("POST", "batches", json=job))

    async def find(self, token: str, size: int, since: float) -> list[str]:
        query: Body = {"limit": _PAGE}
        while True:
            page = await self._request("GET", "batches", params=query)
            jobs = page.get("data")
            if not isinstance(jobs, list):
                raise no_answer(page)
            if found := [job["id"] for job in jobs if get(job.get("metadata"), _TOKEN) == token]:
                return found
            if not page.get("has_more") or jobs[-1]["created_at"] < since:  # The newest come first.
                return []
            query["after"] = jobs[-1]["id"]

    async def has_ended(self, job: str) -> bool:
        return (await self._request("GET", f"batches/{quote(job, '')}")).get("status") in _ENDED

    async def results(self, job: str, calls: Mapping[str, Call]) -> dict[str, Body | ModelError]:
        state = await self._request("GET", f"batches/{quote(job, '')}")
        if state.get("status") == "failed":
            return dict.fromkeys(calls, self._failure(get(state.get("errors"), "data") or []))
        results: dict[str, Body | ModelError] = {}
        for file in filter(None, [state.get("error_file_id"), state.get("output_file_id")]):
            status, text, headers = await self._backend.send("GET", f"files/{quote(file, '')}/content")
            if status >= 300:
                read_response(self._name, status, text, headers)
            results |= {
                one["custom_id"]: self._result(one) for one in result_lines(job, text) if one["custom_id"] in calls
            }
        return results

    async def cancel(self, job: str) -> None:
        await self._request("POST", f"batches/{quote(job, '')}/cancel")

    async def _request(self, method: str, path: str, **content: object) -> Body:
        await self._backend.get_ready()
        return await self._backend.request(method, path, **content)

    def _result(self, line: Body) -> Body | ModelError:
        response = line.get("response")
        if not response:
            return Unavailable(f"{self._name} did not run it in the batch: {get(line.get('error'), 'message', 'code')}")
        try:
            return read_response(self._name, response.get("status_code") or 502, json.dumps(response.get("body")), {})
        except ModelError as error:
            return error

    def _failure(self, errors: list[Body]) -> ModelError:
        message = f"{self._name} refused the batch: {' '.join(str(get(one, 'message', 'code')) for one in errors[:3])}"
        is_full = any(error.get("code") == "token_limit_exceeded" for error in errors)
        return QueueFull(message) if is_full else SetupError(message)


def _id_of(reply: Body) -> str:
    if not isinstance(reply.get("id"), str):
        raise no_answer(reply)
    return str(reply["id"])
