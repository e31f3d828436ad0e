"""Taking turns among calls whose prompts open alike, since each of llama.cpp's slots reads an opening for itself."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from evalbench.models.protocols.base import Body

_OPENING_LENGTH = 500  # In characters. A shorter one is quickly read again.
_CALLS_FOR_ANOTHER_SLOT = 16
_MOST_REMEMBERED = 64


@dataclass
class _Opening:
    slots: asyncio.Semaphore = field(default_factory=asyncio.Semaphore)
    calls: int = 0


class Openings:
    """An opening starts with one slot, and gets more as its calls prove many enough to repay reading it again."""

    def __init__(self) -> None:
        self._recent: dict[str, _Opening] = {}

    @asynccontextmanager
    async def turn(self, messages: list[Body]) -> AsyncIterator[None]:
        text = json.dumps(messages, ensure_ascii=False)[:_OPENING_LENGTH]
        if len(text) < _OPENING_LENGTH:
            yield
            return
        opening = self._recent.pop(text, None) or _Opening()
        self._recent[text] = opening
        if len(self._recent) > _MOST_REMEMBERED:
            del self._recent[next(iter(self._recent))]
        async with opening.slots:
            yield
        opening.calls += 1
        if opening.calls % _CALLS_FOR_ANOTHER_SLOT == 0:
            opening.slots.release()
