"""The engine for every other model: mistralrs."""

import os
import random
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from evalbench.errors import SetupError
from evalbench.models.local.engine import Generated
from evalbench.models.local.settings import SamplingSettings
from evalbench.models.protocols.base import Body


class MistralEngine:
    def __init__(self, folder: Path) -> None:
        self._mistralrs = mistralrs = _import_quietly()
        self._runner = mistralrs.Runner(
            mistralrs.Which.Plain(model_id=str(folder)),
            in_situ_quant="Q8_0",
            token_source="none",
            prefix_cache_n=0,  # On a CPU it is never evicted, and grows by 10 MB or more with every call.
        )
        self._shift_sampler()

    def generate(
        self, messages: list[Body], settings: SamplingSettings, check_cancelled: Callable[[], None]
    ) -> Generated:
        options = settings.model_dump(exclude={"stop", "response_format"}) | {"stop_seqs": settings.stops or None}
        if (grammar := settings.grammar) is not None:
            options |= {"grammar_type": "json_schema", "grammar": grammar}
        request = self._mistralrs.ChatCompletionRequest(messages=messages, model="default", stream=True, **options)
        text = ""
        chunks = self._runner.send_chat_completion_request(request)
        try:
            for chunk in chunks:
                check_cancelled()
                text += chunk.choices[0].delta.content or ""
        finally:
            del chunks  # It generates for as long as the stream exists, which a traceback would prolong.
        return Generated(text, chunk.choices[0].finish_reason, chunk.usage.prompt_tokens, chunk.usage.completion_tokens)

    def _shift_sampler(self) -> None:
        """The CPU sampler cannot be seeded and starts alike in every process, so repeats would echo each other."""
        tokens = random.SystemRandom().randint(1, 24)
        request = self._mistralrs.CompletionRequest(
            prompt="The", model="default", temperature=1.0, max_tokens=tokens, ignore_eos=True
        )
        self._runner.send_completion_request(request)


@cache
def _import_quietly() -> Any:
    """mistralrs reads RUST_LOG once, on import, and without it logs a page of INFO lines."""
    before = os.environ.get("RUST_LOG")
    os.environ["RUST_LOG"] = before or "off"
    try:
        import mistralrs
    except ImportError as error:
        raise SetupError(
            "This model needs mistralrs, which has no build for Intel Macs. Try 'ollama/<model>' there."
        ) from error
    finally:
        if before is None:
            del os.environ["RUST_LOG"]
    return mistralrs
