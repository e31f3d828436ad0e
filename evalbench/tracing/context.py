"""What the model calls of one run have in common."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any, Protocol

from evalbench.core.messages import Usage
from evalbench.core.results import Payer
from evalbench.errors import SetupError
from evalbench.tracing.budget import Budget


class ReplyCache(Protocol):
    location: str
    """The same for all the runs that share these replies."""

    def key_for(self, request: str, case: str) -> str:
        """Where this case's own sample of the reply to a request is, or is to go."""

    def get(self, key: str) -> Any | None: ...

    def put(self, key: str, entry: Any, case: str | None = None) -> None: ...


class BatchQueue(Protocol):
    def answer(self, call: Any, trace: Any, key: str, cached: Any) -> tuple[Any, bool] | None:
        """Raises `Deferred` for a call that is to wait for a batch."""


@dataclass(eq=False)
class RunContext:
    """With `fresh_tasks`, as in a regression gate, only scorers use the cache.

    `shared` is for what lasts as long as the run, such as batches of embeddings.
    """

    cache: ReplyCache | None = None
    fresh_tasks: bool = False
    experiment: str | None = None
    """Its id, if a resume may take over the calls that this run leaves under way."""
    on_payment: Callable[[Payer, Usage], None] = lambda payer, usage: None
    transaction: Callable[[], AbstractContextManager[object]] = nullcontext
    """The replies cached and the payments made inside it share one commit."""
    on_stop: Callable[[BaseException], None] | None = None
    budget: Budget | None = None
    batches: BatchQueue | None = None
    is_stopped: bool = False
    is_awaited: bool = True
    """False for a job while the user's code goes on beside it."""
    shared: dict[Any, Any] = field(default_factory=dict)
    retrying: dict[object, str] = field(default_factory=dict)
    """For each request that is being tried again, the reason."""
    waiting_for: str | None = None
    """What is happening to its batches."""
    estimated_calls: int = 0
    """How many of the payments are estimates, for calls that were cut off."""

    @property
    def stopping(self) -> bool:
        """From then on, no new call is sent."""
        return self.is_stopped or (self.budget is not None and self.budget.is_exhausted)

    def stop(self, reason: BaseException) -> None:
        """Ends the run, if this is one and it is still going on."""
        if self.on_stop is not None:
            self.on_stop(reason)

    def pay(self, payer: Payer, usage: Usage) -> None:
        """Once for each call that cost money, as soon as that is known, whatever becomes of its trial."""
        self.on_payment(payer, usage)
        if self.budget is not None and usage.cost is not None:
            self.budget.pay(payer.model, usage.cost)
        elif self.budget is not None:
            remedy = (
                'Its reply told no tokens. A chat stream needs stream_options={"include_usage": True}'
                if usage.input_tokens is None
                else "Give a price with Model(price=) or eb.wrap(client, price=)"
            )
            self.stop(
                SetupError(
                    f"The cost of a call to {payer.model!r} in {payer.name!r} is unknown, so the budget cannot be "
                    f"kept. {remedy}, or report a cost with log_usage(cost=)."
                )
            )
