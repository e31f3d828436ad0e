"""What the gateway needs from anything that answers requests."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from evalbench.models.model import Model
from evalbench.models.replies import Body


class Backend(ABC):
    """Sends one attempt at a request. Caching, limits and retries are the gateway's job."""

    identity: str | None = None
    """All that decides the reply apart from the request itself. `identify` sets it, if it is not known."""

    most_at_once = float("inf")

    def identify(self) -> None:  # noqa: B027
        """May block, to download a model for instance."""

    async def get_ready(self) -> None:  # noqa: B027
        """Slow first-time work, kept out of the call's latency and skipped on a cache hit."""

    @abstractmethod
    async def post(self, path: str, body: Body) -> Body:
        """The reply, or a `ModelError`."""


@dataclass
class Call:
    """One request. A reply that `check` raises on is not cached."""

    model: Model
    backend: Backend
    path: str
    body: Body
    check: Callable[[Body], object] | None = None
    is_billed: bool = True
