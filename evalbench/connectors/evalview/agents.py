"""From a suite's config to the agent that each test calls."""

import inspect
import os
import re
from collections.abc import Callable, Collection
from functools import partial
from ipaddress import ip_address
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from evalbench._util.names import suggest
from evalbench._util.tracebacks import describe
from evalbench._util.user_files import run_file
from evalbench._util.values import plain
from evalbench.connectors.evalview.http import http
from evalbench.connectors.evalview.reading import read_config
from evalbench.connectors.evalview.schema import Connection, ModelSettings, Test
from evalbench.connectors.evalview.validation import read_checked
from evalbench.core.messages import Usage
from evalbench.engine.plan import Settings
from evalbench.errors import UsageError
from evalbench.models.chat import Chat
from evalbench.models.model import Model, Price
from evalbench.models.prices import cost_at, priced_by_name
from evalbench.models.providers import PROVIDERS
from evalbench.tasks.agents.dify import dify
from evalbench.tasks.agents.langgraph import langgraph
from evalbench.tasks.agents.turns import Agent, Conversation, turns
from evalbench.tasks.base import Task
from evalbench.tasks.tools import Tool, run_tools
from evalbench.tracing.trace import paying_trace

_MOST_STEPS = 10
_STREAMING = ("streaming", "jsonl", "tapescope")
_ADAPTERS = ("http", *_STREAMING, "langgraph", "crewai", "dify", "python", "anthropic", "openai")


class SuiteAgent(Task):
    """Sends each test to the agent that its file and its config name."""

    name = "agent"
    variables: Collection[str] = ("row",)

    def __init__(self, files: Collection[str], config: Path | None) -> None:
        built: dict[str, Agent] = {}
        self._connections = {file: connection_for(Path(file), config) for file in files}
        self._agents = {}
        for file, (connection, folder) in self._connections.items():
            if (key := f"{connection!r}{folder}") not in built:
                built[key] = make_agent(connection, folder, file)
            self._agents[file] = built[key]

    @property
    def source(self) -> str:
        return "\n".join(dict.fromkeys(agent.source for agent in self._agents.values()))

    @property
    def timeout(self) -> float:
        """The longest that any test's config allows."""
        limits = [connection.timeout for connection, _ in self._connections.values()]
        return max(limit or Settings.timeout or 0 for limit in limits)

    async def run(self, /, **values: Any) -> Any:
        row = values["row"]
        connection, _ = self._connections[row["file"]]
        clock = paying_trace().clock
        clock.limit = min(filter(None, [clock.limit, connection.timeout]), default=None)
        return await self._agents[row["file"]].converse(row["query"], row.get("context"), pricing(connection))


def connection_for(file: Path, config_path: Path | None) -> tuple[Connection, Path]:
    config, folder = read_config(file, config_path)
    test = read_checked(file, Test)
    shared, *own = (
        part.model_dump(include=set(Connection.model_fields), exclude_none=True)
        for part in (config, test, test.adapter_config or Connection())
    )
    overrides = own[0] | own[1]
    if "endpoint" in overrides and urlsplit(overrides["endpoint"]).netloc != urlsplit(config.endpoint or "").netloc:
        shared.pop("headers", None)  # They hold the key to the config's endpoint, not to this one.
    headers = shared.get("headers", {}) | overrides.get("headers", {})
    return Connection(**shared | overrides | {"headers": headers}), folder


def make_agent(connection: Connection, folder: Path, where: str) -> Agent:
    adapter = connection.adapter or "http"
    if adapter == "openai-assistants":
        raise UsageError(
            f"{where}: OpenAI shut the Assistants API down on 2026-08-26. Move the agent to the Responses API, "
            "and call it from a function (adapter: python) or behind an endpoint (adapter: http)."
        )
    if adapter not in _ADAPTERS:
        raise UsageError(f"{where}: there is no adapter {adapter!r}. {suggest(adapter, _ADAPTERS)}")
    headers = {name: _expand(value, where) for name, value in (connection.headers or {}).items()}
    url = _expand(connection.endpoint or "", where)
    if adapter in ("anthropic", "openai") or url.endswith("/chat/completions"):
        return _model_agent(connection, adapter, url, headers, where)
    if not url:
        raise UsageError(f"{where} names no agent. Set endpoint: in it or in a config.yaml, or run evalbench connect.")
    if adapter == "python":
        return _PythonAgent(_import_function(url, folder))
    if connection.allow_private_urls is False and _is_private(urlsplit(url).hostname or ""):
        raise UsageError(f"{where}: {url} is a private address, and allow_private_urls is false.")
    if adapter == "langgraph":
        root = re.sub(r"/runs(/\w+)?/?$", "", url)
        return langgraph(root, assistant=connection.assistant_id or "agent", headers=headers)
    if adapter == "dify" or url.endswith(("/chat-messages", "/workflows/run")):
        root = re.sub(r"/(chat-messages|workflows/run)$", "", url)
        return dify(root, headers=headers, workflow="query" if url.endswith("/workflows/run") else None)
    if adapter == "crewai":
        return http(url, headers=headers, request=lambda query, context: {"inputs": context | {"query": query}})
    return http(url, headers=headers, stream=adapter in _STREAMING)


def pricing(connection: Connection) -> Callable[[Usage], float | None]:
    """The cost of tokens that the agent did not price, from the config's model."""
    model = _model_settings(connection)
    price = _price(model)
    return lambda usage: cost_at(price, usage) if price else priced_by_name(model.name or "", usage).cost


def _price(model: ModelSettings) -> Price | None:
    if (rates := model.pricing) is None:
        return None
    return rates.input_per_1m, rates.output_per_1m, *([] if rates.cached_per_1m is None else [rates.cached_per_1m])


class _PythonAgent(turns):
    """A function of the query, and of `context` and `messages` if it has those parameters."""

    def job(self, conversation: Conversation) -> Callable[[], Any]:
        offered = {"context": conversation.context, "messages": conversation.as_dicts()[:-1]}
        taken = {
            name: plain(value) for name, value in offered.items() if name in inspect.signature(self.agent).parameters
        }
        return partial(self.agent, conversation.query, **taken)


class _ModelAgent(Agent):
    """A bare model, with tools in Anthropic's form that each give their `mock_response`."""

    def __init__(self, model: Model, connection: Connection) -> None:
        super().__init__("input", None)
        self._system = connection.system_prompt
        self._tools = [*map(_mock_tool, connection.tools or ())]
        definitions = [tool.definition for tool in self._tools] or None
        self._chat = Chat(model, None, {"tools": definitions, "max_tokens": connection.max_tokens})

    @property
    def name(self) -> str:
        return self._chat.model.name

    @property
    def source(self) -> str:
        return f"{self._chat.model!r}\n{self._system or ''}".strip()

    async def reply(self, conversation: Conversation) -> Any:
        messages = conversation.memory = [*(conversation.memory or ()), conversation.messages[-1]]
        system = conversation.context.get("system_prompt", self._system)
        return str(await run_tools(self._chat, messages, self._tools, _MOST_STEPS, system))


def _mock_tool(tool: dict[str, Any]) -> Tool:
    schema = tool.get("input_schema") or tool.get("parameters") or {"type": "object"}
    return Tool(tool["name"], tool.get("description", ""), schema, lambda arguments: tool.get("mock_response", "done"))


def _model_agent(connection: Connection, adapter: str, endpoint: str, headers: dict[str, str], where: str) -> Agent:
    url, is_chat, _ = endpoint.partition("/chat/completions")
    settings = _model_settings(connection)
    if settings.name is None:
        raise UsageError(f"{where} calls a model directly, so it must name one with model:.")
    name = f"{adapter if adapter in PROVIDERS else 'custom'}/{settings.name}"
    model = Model(
        name,
        base_url=url or None,
        api="chat" if adapter not in PROVIDERS or is_chat else None,
        headers=headers,
        price=_price(settings),
    )
    return _ModelAgent(model, connection)


def _model_settings(connection: Connection) -> ModelSettings:
    return connection.model if isinstance(connection.model, ModelSettings) else ModelSettings(name=connection.model)


def _expand(text: str, where: str) -> str:
    def value(found: re.Match[str]) -> str:
        if not (setting := os.environ.get(found[1])):
            raise UsageError(f"{where} needs the environment variable {found[1]}, which is not set.")
        return setting

    return re.sub(r"\$\{(\w+)\}", value, text)


def _import_function(target: str, folder: Path) -> Any:
    file, _, name = target.rpartition(":")
    if not (path := folder / file).is_file():
        raise UsageError(
            f"With adapter: python, endpoint is a file and a function, as in agent.py:answer. {path} is no file."
        )
    try:
        defined = run_file(path)
    except (Exception, SystemExit) as error:
        raise UsageError(f"Importing {path} raised {describe(error)}") from error
    if name not in defined:
        raise UsageError(f"{path} defines no {name!r}.")
    return defined[name]


def _is_private(host: str) -> bool:
    try:
        return not ip_address(host).is_global
    except ValueError:
        return host == "localhost" or host.endswith((".localhost", ".local", ".internal"))
