"""Anthropic's Message Batches. pydantic-ai writes the requests and reads the replies, as for its other calls."""

import json
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import quote

from evalbench._util.background import in_thread
from evalbench.errors import ModelError, Unavailable
from evalbench.models.backend import Call
from evalbench.models.batches.base import BatchApi, Line, line_id, result_lines
from evalbench.models.faults import classify
from evalbench.models.protocols.base import Body, get
from evalbench.models.pydantic_ai.backend import PydanticAI, as_reply


class AnthropicBatches(BatchApi):
    most_lines = 100_000
    most_bytes = 256_000_000
    keeps_token = False

    def __init__(self, call: Call, backend: PydanticAI) -> None:
        self._name = call.model.name
        self._backend = backend

    async def encode(self, call: Call) -> Line:
        async with self._connected():
            encoded = await self._backend.sdk.batch_encode(self._backend.request(call))
        return Line(encoded.body, encoded.group)

    async def submit(self, token: str, lines: Sequence[Line]) -> str:
        from pydantic_ai.models.batch import EncodedBatchRequest

        requests = [
            EncodedBatchRequest(custom_id=line_id(token, at), group=line.group, body=line.body)
            for at, line in enumerate(lines)
        ]
        with self._backend.faults():  # With the key that the lines were encoded for.
            return (await self._backend.sdk.batch_create(requests)).id

    async def find(self, token: str, size: int, since: float) -> list[str]:
        found = []
        async with self._connected() as client:
            async for job in client.beta.messages.batches.list(limit=100):
                if job.created_at.timestamp() < since:  # The newest come first.
                    break
                if sum(job.request_counts.model_dump().values()) == size:
                    found.append(job.id)
        return found

    async def has_ended(self, job: str) -> bool:
        async with self._connected() as client:
            return bool((await client.beta.messages.batches.retrieve(job)).processing_status == "ended")

    async def results(self, job: str, calls: Mapping[str, Call]) -> dict[str, Body | ModelError]:
        async with self._connected() as client:
            file = await client.get(f"/v1/messages/batches/{quote(job, '')}/results", cast_to=bytes)

        def read() -> dict[str, Body | ModelError]:
            lines = (line for line in result_lines(job, file.decode(errors="replace")) if line["custom_id"] in calls)
            return {line["custom_id"]: self._result(line, calls[line["custom_id"]]) for line in lines}

        return await in_thread(read)

    async def cancel(self, job: str) -> None:
        async with self._connected() as client:
            await client.beta.messages.batches.cancel(job)

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator[Any]:
        """The SDK's client, which unlike pydantic-ai's methods goes on working after a key has been replaced."""
        await self._backend.get_ready()
        import anthropic

        sdk: Any = self._backend.sdk
        with self._backend.faults():
            try:
                yield sdk.client
            except anthropic.APIStatusError as error:
                raise classify(self._name, error.status_code, error.body, error.response.headers) from None

    def _result(self, line: Body, call: Call) -> Body | ModelError:
        from pydantic_ai.models.batch import BatchResult

        status = get(line.get("result"), "type")
        if status not in ("succeeded", "errored"):
            return Unavailable(f"{self._name} did not run it in the batch: {status}")
        result = BatchResult(custom_id=line["custom_id"], status=status, body=json.dumps(line["result"]))
        try:
            with self._backend.faults():
                response = self._backend.sdk.batch_decode(result, self._backend.request(call))
        except ModelError as error:
            return error
        del (response.provider_details or {})["processing"]  # The cache keeps the full price.
        return as_reply(response)
