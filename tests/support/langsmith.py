"""A stateful stand-in for LangSmith that enforces its documented rules."""

import json
import re
from datetime import UTC, datetime, timedelta
from email import message_from_bytes
from uuid import UUID, uuid4

from aiohttp import web

from tests.support.server import Server

KEY = "the-langsmith-key"
TENANT = str(uuid4())


class Refused(Exception):
    def __init__(self, status, detail, headers=None):
        self.response = web.json_response({"detail": detail}, status=status, headers=headers)


def require(condition, status, detail):
    if not condition:
        raise Refused(status, detail)


def now():
    return datetime.now(UTC).isoformat()


class LangSmithStandIn:
    """`intercept` sees each request first, and may raise `Refused` or cut the connection."""

    def __init__(self):
        self.datasets, self.examples, self.projects, self.runs, self.feedback = {}, {}, {}, {}, {}
        self.deleted_examples = set()
        self.intercept = lambda request: None
        self.server = Server()
        self.server.respond = self._respond

    def requests(self, method, path):
        return [seen for seen in self.server.seen if seen.method == method and seen.path.endswith(path)]

    @property
    def roots(self):
        return [run for run in self.runs.values() if not run.get("parent_run_id")]

    @property
    def visible(self):
        """The roots that an experiment's page shows: since its start, and on examples of its dataset's version."""

        def shows(project, run):
            version = project["extra"]["metadata"].get("dataset_version") or now()
            times = [
                project["start_time"],
                run["start_time"],
                self.examples[run["reference_example_id"]]["modified_at"],
            ]
            begun, started, made = map(datetime.fromisoformat, times)
            return begun <= started and made <= datetime.fromisoformat(version)

        return [run for run in self.roots if shows(self.projects[run["session_id"]], run)]

    def add(self, table, **fields):
        record = {"id": str(uuid4()), "created_at": now(), "modified_at": now(), "tenant_id": TENANT} | fields
        table[record["id"]] = record
        return record

    def _respond(self, request):
        path = re.sub(r"^/api(/v1)?", "", request.path)
        id = re.search(r"[0-9a-f-]{36}", path)
        route = re.sub(r"\W+", "_", f"{request.method} {path.replace(id[0], 'one') if id else path}").lower()
        try:
            require(route == "get_info" or request.headers.get("x-api-key") == KEY, 401, "Invalid token")
            self.intercept(request)
            if not isinstance(request.body, bytes):
                json.dumps(request.body, allow_nan=False, ensure_ascii=False).encode()
            return web.json_response(getattr(self, route)(request, id and id[0]))
        except Refused as refusal:
            return refusal.response
        except ValueError as error:
            return Refused(422, str(error)).response

    def _page(self, request, records):
        query = request.raw.query
        require(int(query.get("limit", 100)) <= 100, 422, "limit is at most 100")
        return list(records)[int(query.get("offset", 0)) :][: int(query.get("limit", 100))]

    def _named(self, request, table):
        return self._page(
            request, [one for one in table.values() if request.raw.query.get("name") in (None, one["name"])]
        )

    def get_info(self, request, id):
        return {"version": "0.18.0", "instance_flags": {"dataset_examples_multipart_enabled": True}}

    def get_datasets(self, request, id):
        return self._named(request, self.datasets)

    def get_datasets_one(self, request, id):
        return self.datasets[id]

    def get_datasets_one_version(self, request, id):
        return {"tags": ["latest"], "as_of": max(one["modified_at"] for one in self.examples.values())}

    def post_datasets(self, request, id):
        require(all(one["name"] != request.body["name"] for one in self.datasets.values()), 409, "Name taken")
        return self.add(self.datasets, name=request.body["name"])

    def post_v1_platform_datasets_one_examples(self, request, id):
        head = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
        new = {}
        for part in message_from_bytes(head + request.body).get_payload():
            example, _, field = part.get_param("name", header="content-disposition").partition(".")
            value = json.loads(part.get_payload(decode=True))
            new.setdefault(str(UUID(example)), {}).update({field: value} if field else value)
        require(not new.keys() & {*self.examples, *self.deleted_examples}, 409, "Example exists")
        for example, fields in new.items():
            self.add(self.examples, **fields | {"id": example, "dataset_id": id})
        return {"count": len(new), "example_ids": list(new), "as_of": now()}

    def get_examples(self, request, id):
        query = request.raw.query
        found = (
            one
            for one in self.examples.values()
            if query.get("dataset") in (None, one["dataset_id"])
            and ("id" not in query or one["id"] in query.getall("id"))
            and query.get("splits") in (None, one.get("split"))
            and ("as_of" not in query or query["as_of"] in one.get("versions", ()))
        )
        return self._page(request, found)

    def get_sessions(self, request, id):
        return self._named(request, self.projects)

    def get_sessions_one(self, request, id):
        return self.projects[id]

    def post_sessions(self, request, id):
        same = [one for one in self.projects.values() if one["name"] == request.body["name"]]
        require(not same or request.raw.query.get("upsert") == "True", 409, "Name taken")
        return same[0] if same else self.add(self.projects, **{"start_time": now()} | request.body)

    def patch_sessions_one(self, request, id):
        self.projects[id] |= {name: value for name, value in request.body.items() if value is not None}
        return self.projects[id]

    def post_runs_batch(self, request, id):
        runs = request.body["post"]
        for run in runs:
            start = datetime.fromisoformat(run["start_time"])
            require(abs(start - datetime.now(UTC)) < timedelta(hours=24), 422, "start_time is over 24 hours from now")
            require(run["dotted_order"].endswith(f"{start:%Y%m%dT%H%M%S%fZ}{run['id']}"), 422, "Bad dotted_order")
            require(run["dotted_order"].split(".")[0].endswith(run["trace_id"]), 422, "Bad trace_id")
            require(datetime.fromisoformat(run["end_time"]) >= start, 422, "It ends before it starts")
            require(run["session_id"] in self.projects, 404, "No such project")
            require(run.get("parent_run_id") or run["reference_example_id"] in self.examples, 422, "No such example")
        require(not any(run["id"] in self.runs for run in runs), 409, "Run exists")
        self.runs |= {run["id"]: run for run in runs}
        return {}

    def post_v2_traces_query(self, request, id):
        body, start = request.body, int(request.body.get("cursor") or 0)
        since = datetime.fromisoformat(body["min_start_time"])
        require(since.tzinfo, 422, "min_start_time is not RFC 3339")
        found = [
            run
            for run in self.roots
            if run["session_id"] == body["project_id"]
            and body.get("trace_filter") in (None, f"name:{run['name']}")
            and datetime.fromisoformat(run["start_time"]) >= since
        ]
        page = [
            run
            | {"feedback_stats": {one["key"]: {"n": 1} for one in self.feedback.values() if one["run_id"] == run["id"]}}
            for run in found[start : start + body["page_size"]]
        ]
        selected = [
            {
                "root_run": {key: value for key, value in run.items() if key.upper() in body["selects"]},
                "trace_aggregates": {
                    key: sum(
                        one.get(key, 0) for one in self.runs.values() if run["id"] in (one["id"], one.get("trace_id"))
                    )
                    for key in ("total_cost", "total_tokens")
                    if key.upper() in body["selects"]
                },
            }
            for run in page
        ]
        return {"items": selected, "next_cursor": str(start + len(page)) if start + len(page) < len(found) else None}

    def post_feedback(self, request, id):
        body = request.body
        if body.setdefault("run_id", None) is None:
            require(body.get("session_id") in self.projects, 404, "No such project")
        else:
            require(body["run_id"] in self.runs, 404, "No such run")
            require(body.get("session_id") == self.runs[body["run_id"]]["session_id"], 422, "session_id is needed")
        require(body["id"] not in self.feedback, 409, "Feedback exists")
        require(abs(score := body.get("score") or 0) <= 99999.9999 and round(score, 4) == score, 422, "Bad score")
        require(len(body["key"]) <= 180 and not isinstance(body.get("value"), list), 422, "Bad key or value")
        return self.add(self.feedback, **body)

    def patch_feedback_one(self, request, id):
        self.feedback[id] |= request.body
        return self.feedback[id]

    def delete_feedback_one(self, request, id):
        return self.feedback.pop(id)

    def get_feedback(self, request, id):
        runs, keys = request.raw.query.getall("run"), request.raw.query.getall("key")
        return self._page(
            request, [one for one in self.feedback.values() if one["run_id"] in runs and one["key"] in keys]
        )
