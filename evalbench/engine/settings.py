"""How a run is to be carried out."""

from dataclasses import dataclass
from typing import Any

from evalbench.errors import UsageError


@dataclass(frozen=True)
class Settings:
    concurrency: int = 16
    timeout: float | None = 600.0
    cache: bool = True
    fresh_tasks: bool = False
    budget: float | None = None
    executor: Any = None

    def __post_init__(self) -> None:
        require_count("concurrency", self.concurrency)
        if self.timeout is not None and not (isinstance(self.timeout, int | float) and self.timeout > 0):
            raise UsageError(f"timeout is a number of seconds above 0, or None, not {self.timeout!r}.")
        if self.budget is not None and not (isinstance(self.budget, int | float) and self.budget >= 0):
            raise UsageError(f"budget is a number of dollars, not {self.budget!r}.")


def require_count(name: str, value: object) -> None:
    if not isinstance(value, int) or value < 1:
        raise UsageError(f"{name} must be a whole number above 0, not {value!r}.")
