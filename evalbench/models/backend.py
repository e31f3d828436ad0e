"""What the gateway needs from anything that answers requests."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from evalbench.core.messages import Completion, Message
from evalbench.models.model import Model
from evalbench.models.protocols.base import Body, get, read_usage_only


class Backend(ABC):
    """Sends one attempt at a request. Caching, limits and retries are the gateway's job."""

    identity: str | None = None
    """All that decides the reply apart from the request itself. `identify` sets it, if it is not known."""
    most_at_once = float("inf")

    def identify(self) -> None:  # noqa: B027
        """May block, to download a model for instance."""

    def check(self, options: Body) -> None:  # noqa: B027
        """Raises for options that every call would fail on. May block."""

    async def get_ready(self) -> None:  # noqa: B027
        """Slow first-time work, kept out of the call's latency and skipped on a cache hit."""

    @abstractmethod
    async def post(self, call: "Call") -> Body:
        """The reply as JSON that `call.read` reads, or a `ModelError`.

        A backend sends either `call.body`, or `call.messages` and `call.options` in a form of its own.
        """


class Answer(NamedTuple):
    """`reply` is as it came over the wire, and `seconds` is how long the attempt that answered took, if known."""

    reply: Body
    completion: Completion
    seconds: float | None
    cost: float | None


@dataclass
class Call:
    """One request. `path` and `body` are its key in the cache, and `read` is its protocol's reader of replies.

    A chat request's body was written from `messages` and `options`, which are spelt as in Chat Completions.

    A reply that `check` raises on is not cached. `is_wrapped` marks a call by the user's own client, and an agent's
    endpoint is not `is_billed`.
    """

    model: Model
    backend: Backend
    path: str
    body: Body
    messages: Sequence[Message] = ()
    options: Body = field(default_factory=dict)
    read: Callable[[Body], Completion] = read_usage_only
    check: Callable[[Answer], object] | None = None
    is_wrapped: bool = False
    is_billed: bool = True

    @property
    def asks_for_json(self) -> bool:
        shape = self.body.get("response_format") or get(self.body.get("text"), "format")
        return get(shape, "type") in ("json_schema", "json_object")
