"""A LangSmith client that hides no failure and takes no setting from the environment but where to connect."""

import copy
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar
from urllib.parse import urljoin, urlsplit

from langsmith import Client, utils

from evalbench._util import secrets
from evalbench._util.formats import one_line
from evalbench.errors import ServiceError

T = TypeVar("T")

PAUSES: Sequence[float] = (1, 2, 4, 8, 16, 32)
_REFUSED = (
    "It refused the key; check LANGSMITH_API_KEY. A key works in one region only: for the EU, set "
    "LANGSMITH_ENDPOINT to https://eu.api.smith.langchain.com."
)


class LangSmith:
    def __init__(self, api_key: str | None = None, api_url: str | None = None) -> None:
        # The SDK caches these variables for the process, and notebooks set them late.
        api_key = api_key or _setting("API_KEY")
        api_url = api_url or _setting("ENDPOINT")
        if not api_key:
            raise ServiceError("LangSmith needs a key. Set LANGSMITH_API_KEY.")
        secrets.remember(api_key)
        self._seen = threading.local()
        self.client = Client(
            api_url,
            api_key=api_key,
            workspace_id=_setting("WORKSPACE_ID"),
            auto_batch_tracing=False,
            omit_traced_runtime_info=True,
            tracing_sampling_rate=1.0,
            tracing_mode="langsmith",
            hide_inputs=False,
            hide_outputs=False,
            hide_metadata=False,
            tracing_error_callback=lambda error: setattr(self._seen, "swallowed", error),
        )
        self.client.session.hooks["response"].append(self._inspect)

    def patiently(self, request: Callable[[], T], *, also_on: tuple[type[Exception], ...] = ()) -> T:
        """Outlasts a minute's rate limit or a dropped connection. Every request here is safe to repeat."""
        passing: tuple[type[Exception], ...] = (utils.LangSmithRateLimitError, utils.LangSmithConnectionError, *also_on)
        for pause in PAUSES:
            try:
                return request()
            except passing:
                time.sleep(pause)
        return request()

    def ingest(self, runs: list[dict[str, Any]]) -> bool:
        """Whether all were new. The SDK returns `None` whatever the server said."""

        def send() -> bool:
            self._seen.swallowed = None
            self._seen.conflict = False
            self.client.batch_ingest_runs(create=copy.deepcopy(runs))  # It takes the dicts apart.
            if self._seen.swallowed is not None:
                raise self._seen.swallowed
            return not self._seen.conflict

        return self.patiently(send)

    def _inspect(self, response: Any, **_: Any) -> None:
        if response.status_code == 409:
            self._seen.conflict = True
        if response.status_code in (401, 403):
            raise ServiceError(f"{_REFUSED} It answered {response.status_code}: {response.text}")
        if response.is_redirect:  # The SDK would take the key along.
            target = urljoin(response.url, response.headers["Location"])
            if urlsplit(target)[:2] != urlsplit(response.url)[:2]:
                raise ServiceError(f"It redirects to {target}. Set LANGSMITH_ENDPOINT to that server.")


@contextmanager
def explained(outcome: Callable[[], str] = str) -> Iterator[None]:
    """Turns the SDK's errors into one that names the cause, followed by `outcome()`."""
    try:
        yield
    except Exception as error:
        if not type(error).__module__.startswith("langsmith") and not isinstance(error, ServiceError):
            raise
        raise ServiceError(f"LangSmith failed. {one_line(str(error), 700)} {outcome()}".strip()) from None


def _setting(name: str) -> str | None:
    return os.environ.get(f"LANGSMITH_{name}", "").strip() or os.environ.get(f"LANGCHAIN_{name}", "").strip() or None
