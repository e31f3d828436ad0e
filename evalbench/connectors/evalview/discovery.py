"""Finding a running agent with GET requests, which start no work."""

import json
import re
from collections.abc import Iterable
from http.client import HTTPException
from typing import Any
from urllib.parse import urlsplit
from urllib.request import HTTPHandler, HTTPSHandler, OpenerDirector, ProxyHandler

from evalbench._util.proxies import proxy_for
from evalbench.errors import UsageError

USUAL_PORTS = (8000, 2024, 3000, 8080, 5000, 7860)
_USUAL_PATHS = ("/api/chat", "/invoke", "/agent", "/agent/stream", "/api/unifiedchat", "/crew", "/api/agent", "/chat")
_ADAPTERS = {"/agent/stream": "streaming", "/api/unifiedchat": "streaming", "/crew": "crewai"}
_TIMEOUT_SECONDS = 3
_MOST_BYTES = 2**22


def find_agent(urls: Iterable[str]) -> dict[str, str] | None:
    """The config for the first of these addresses that has an agent."""
    return next(filter(None, map(_identify, urls)), None)


def _identify(url: str) -> dict[str, str] | None:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not re.fullmatch(r"(\[.+\]|[^:\s]+)(:\d+)?", parts.netloc):
        raise UsageError(
            f"An agent's address starts with http:// or https://, a host and perhaps a port, unlike {url!r}."
        )
    root = f"{parts.scheme}://{parts.netloc}"
    path = parts.path.rstrip("/")
    status, info = _get(root, f"{path}/info")
    if status is None:
        return None
    if isinstance(info, dict) and "flags" in info and _get(root, f"{path}/ok")[0] == 200:
        return {"adapter": "langgraph", "endpoint": root + path, "assistant_id": "agent"}
    if path:
        return None if _get(root, parts.path)[0] == 404 and path not in _posts(root) else _config(root, parts.path)
    documented = _posts(root)
    # "Method not allowed" shows that a path exists, unless the server says so of every path.
    tells_apart = _get(root, "/evalbench-no-such-path")[0] == 404
    found = (path for path in _USUAL_PATHS if path in documented or (tells_apart and _get(root, path)[0] == 405))
    path = next(found, documented[0] if len(documented) == 1 else "")
    return _config(root, path) if path else None


def _config(root: str, path: str) -> dict[str, str]:
    return {"adapter": _ADAPTERS.get(path, "http"), "endpoint": root + path}


def _posts(root: str) -> list[str]:
    spec = _get(root, "/openapi.json")[1]
    paths = spec.get("paths") if isinstance(spec, dict) else None
    return [path for path, methods in (paths or {}).items() if "post" in methods]


def _get(root: str, path: str) -> tuple[int | None, Any]:
    """Follows no redirect, so nothing but this address is ever asked."""
    opener = OpenerDirector()
    proxy = proxy_for(root)
    for handler in (ProxyHandler({urlsplit(root).scheme: proxy} if proxy else {}), HTTPHandler(), HTTPSHandler()):
        opener.add_handler(handler)
    try:
        with opener.open(root + path, timeout=_TIMEOUT_SECONDS) as response:
            is_json = "json" in response.headers.get("Content-Type", "")
            return response.status, json.loads(response.read(_MOST_BYTES)) if is_json else None
    except (OSError, HTTPException, ValueError):
        return None, None
