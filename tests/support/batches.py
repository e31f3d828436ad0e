"""A stand-in for OpenAI's and Anthropic's batch APIs. What it takes and gives is checked against their SDKs' types."""

import email
import json
import re
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from types import SimpleNamespace

import anthropic
import openai
import pydantic
from aiohttp import web

from tests.support.protocols import claude_message, reply
from tests.support.server import refusal

MODELS = {"openai": "openai/gpt-6-luna", "anthropic": "anthropic/claude-haiku-4-5"}
_BODIES = {
    "/v1/chat/completions": openai.types.chat.completion_create_params.CompletionCreateParamsNonStreaming,
    "/v1/responses": openai.types.responses.response_create_params.ResponseCreateParamsNonStreaming,
}
_ERROR_TYPES = {400: "invalid_request_error", 401: "authentication_error", 500: "api_error"}


def check(kind, value):
    def read_all(part):  # pydantic checks an iterable only as it is read.
        if isinstance(part, dict):
            return [*map(read_all, part.values())]
        return [*map(read_all, part)] if hasattr(part, "__iter__") and not isinstance(part, str) else part

    checked = _adapter(kind).validate_python(value)
    if isinstance(checked, dict):
        read_all(checked)
    return value


def _adapter(kind, known={}):  # noqa: B006
    return known.get(kind) or known.setdefault(kind, pydantic.TypeAdapter(kind))


def prompt_of(body):
    content = body.get("messages", body.get("input"))[-1]["content"]
    return content if isinstance(content, str) else content[0]["text"]


@dataclass
class Job:
    id: str
    lines: dict
    details: dict
    created: float = field(default_factory=time.time)
    results: dict | None = None
    status: str = "in_progress"


class Batches:
    """`answer` gets a line's prompt, and returns its text, an error's status, "expired" or `None` for no line.

    Jobs end when they are next asked about, unless `is_held`. `billed` has the prompt of each line that ran.
    """

    def __init__(self, server):
        self.jobs, self.files, self.billed, self.ordinary = {}, {}, [], []
        self.answer = lambda prompt: prompt
        self.is_held = False
        self.queue_limit = None
        self.done_at_cancel = 0
        server.respond = self.respond

    @property
    def sizes(self):
        return [len(job.lines) for job in self.jobs.values()]

    def respond(self, request):
        path = request.path.removeprefix("/v1/")
        is_claude = path.startswith("messages/")
        match request.method, path.removeprefix("messages/").split("/"):
            case "POST", ["files"]:
                return self._upload(request)
            case "GET", ["files", id, "content"]:
                return web.Response(text=self.files[id])
            case "POST", ["batches"]:
                job = self._create_claude(request.body) if is_claude else self._create(request.body)
            case "GET", ["batches"]:
                return self._list(request, is_claude)
            case "GET", ["batches", id]:
                job = self.jobs[id]
                if not self.is_held:
                    self.end(job)
            case "POST", ["batches", id, "cancel"]:
                job = self.jobs[id]
                self.end(job, "cancelled", self.done_at_cancel)
            case "GET", ["batches", id, "results"]:
                return web.Response(text="".join(map(self._claude_line, reversed(self.jobs[id].results.items()))))
            case _:
                self.ordinary.append(prompt_of(request.body))
                return reply(request, self.answer(self.ordinary[-1]))
        return self._claude_state(job, request) if is_claude else self._state(job)

    def end(self, job, status="completed", done=None):
        if job.results is not None:
            return
        job.status, job.results = status, {}
        for position, (id, body) in enumerate(job.lines.items()):
            answer = self.answer(prompt_of(body)) if done is None or position < done else "canceled"
            if isinstance(answer, str) and answer not in ("expired", "canceled"):
                self.billed.append(prompt_of(body))
            if answer is not None:
                job.results[id] = body, answer

    def _add(self, lines, details):
        assert len(dict(lines)) == len(lines)
        assert all(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", id) for id, _ in lines)
        job = Job(f"batch_{len(self.jobs)}", dict(lines), details)
        self.jobs[job.id] = job
        return job

    def _list(self, request, is_claude):
        """One to a page, so that paging is needed."""
        query, ids = request.raw.query, [*reversed(self.jobs)]
        after = query.get("after") or query.get("after_id")
        ids = ids[ids.index(after) + 1 :] if after else ids
        states = [self._claude_state(self.jobs[id], request) if is_claude else self._state(self.jobs[id]) for id in ids]
        return {"data": states[:1], "has_more": len(ids) > 1, "last_id": next(iter(ids), None)}

    def _upload(self, request):
        form = email.message_from_bytes(f"Content-Type: {request.headers['Content-Type']}\n\n".encode() + request.body)
        parts = {part.get_param("name", header="content-disposition"): part for part in form.get_payload()}
        if parts["purpose"].get_payload() != "batch" or not parts["file"].get_filename().endswith(".jsonl"):
            return refusal(400, "It must be a .jsonl file for batches.")
        id = f"file-{len(self.files)}"
        self.files[id] = parts["file"].get_payload(decode=True).decode()
        return {"id": id}

    def _create(self, body):
        check(openai.types.BatchCreateParams, body)
        rows = [json.loads(row) for row in self.files[body["input_file_id"]].split("\n")]
        assert {(row["method"], row["url"]) for row in rows} == {("POST", body["endpoint"])}
        assert len({row["body"]["model"] for row in rows}) == 1
        queued = sum(len(job.lines) for job in self.jobs.values() if job.results is None)
        job = self._add([(row["custom_id"], check(_BODIES[row["url"]], row["body"])) for row in rows], body)
        if self.queue_limit is not None and queued + len(rows) > self.queue_limit:
            job.status, job.results = "failed", {}
            job.details["errors"] = {"data": [{"code": "token_limit_exceeded", "message": "The queue is full."}]}
        return job

    def _state(self, job):
        state = {"id": job.id, "object": "batch", "created_at": int(job.created), "status": job.status, **job.details}
        for name, is_text in (("output_file_id", True), ("error_file_id", False)):
            lines = [self._line(job, id, answer) for id, (_, answer) in reversed((job.results or {}).items())]
            lines = [line for line in lines if ((line["response"] or {}).get("status_code") == 200) == is_text]
            if lines:
                state[name] = f"file-{job.id}-{name}"
                self.files[state[name]] = "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines)
        return check(openai.types.Batch, state)

    def _line(self, job, id, answer):
        if answer in ("expired", "canceled"):
            return {"custom_id": id, "response": None, "error": {"code": f"batch_{answer}", "message": answer}}
        if isinstance(answer, int):
            return {"custom_id": id, "response": {"status_code": answer, "body": {"error": {"message": "no"}}}}
        body = reply(SimpleNamespace(path=job.details["endpoint"]), answer)
        return {"custom_id": id, "response": {"status_code": 200, "body": body}, "error": None}

    def _create_claude(self, body):
        check(anthropic.types.beta.messages.BatchCreateParams, body)
        return self._add([(line["custom_id"], line["params"]) for line in body["requests"]], {})

    def _claude_state(self, job, request):
        created = datetime.fromtimestamp(job.created, UTC).isoformat()
        counts = dict.fromkeys(["processing", "succeeded", "errored", "canceled", "expired"], 0)
        has_ended = job.results is not None
        state = {
            "id": job.id,
            "type": "message_batch",
            "created_at": created,
            "expires_at": created,
            "processing_status": "ended" if has_ended else "in_progress",
            "request_counts": counts | {"succeeded" if has_ended else "processing": len(job.lines)},
            "results_url": f"{request.raw.url.origin()}/v1/messages/batches/{job.id}/results" if has_ended else None,
        }
        return check(anthropic.types.beta.messages.BetaMessageBatch, state)

    def _claude_line(self, item):
        id, (body, answer) = item
        if answer in ("expired", "canceled"):
            result = {"type": answer}
        elif isinstance(answer, int):
            error = {"type": _ERROR_TYPES[answer], "message": "no"}
            result = {"type": "errored", "error": {"type": "error", "error": error}}
        else:
            message = claude_message(body["model"], [{"type": "text", "text": answer}], {"service_tier": "batch"})
            result = {"type": "succeeded", "message": message}
        line = {"custom_id": id, "result": result}
        return json.dumps(check(anthropic.types.beta.messages.BetaMessageBatchIndividualResponse, line)) + "\n"
