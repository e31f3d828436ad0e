"""What the model calls of one run have in common."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any, Protocol

from evalbench.errors import SetupError
from evalbench.tracing.budget import Budget
from evalbench.types.messages import Usage
from evalbench.types.results import Payer


class ReplyCache(Protocol):
    location: str
    """The same for all the runs that share these replies."""

    def key_for(self, request: str, case: str) -> str:
        """Where this case's own sample of the reply to a request is, or is to go."""

    def get(self, key: str) -> Any | None: ...

    def put(self, key: str, entry: Any, case: str | None = None) -> None: ...


@dataclass(eq=False)
class RunContext:
    """With `fresh_tasks`, as in a regression gate, only scorers use the cache.

    `stop` ends the run for a reason. Once it is `stopping`, no new call is sent. `shared` is for what lasts as long
    as the run, such as batches of embeddings.
    """

    cache: ReplyCache | None = None
    fresh_tasks: bool = False
    experiment: str | None = None
    """Its id, if a resume may take over the calls that this run leaves under way."""
    on_payment: Callable[[Payer, Usage], None] = lambda payer, usage: None
    transaction: Callable[[], AbstractContextManager[object]] = nullcontext
    """The replies cached and the payments made inside it share one commit."""
    stop: Callable[[BaseException], None] = lambda reason: None
    budget: Budget | None = None
    stopping: bool = False
    shared: dict[Any, Any] = field(default_factory=dict)
    retrying: dict[object, str] = field(default_factory=dict)
    """For each request that is being tried again, the reason."""
    estimated_calls: int = 0
    """How many of the payments are estimates, for calls that were cut off."""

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
