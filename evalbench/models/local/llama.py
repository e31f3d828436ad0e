"""The engine for small Llama models, the default one among them: from messages to tokens, and back to text."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import numpy as np
from llguidance import LLMatcher, LLTokenizer
from tokenizers import Tokenizer

from evalbench.models.local.chat_template import render_chat
from evalbench.models.local.engine import Generated
from evalbench.models.local.llama_config import LlamaConfig
from evalbench.models.local.network import Network
from evalbench.models.local.sampling import penalise, sample
from evalbench.models.local.settings import SamplingSettings
from evalbench.models.protocols.base import Body


class LlamaEngine:
    def __init__(self, folder: Path, config: LlamaConfig) -> None:
        self._config = config
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._ends = [*config.end_tokens]
        if (end := self._tokenizer.token_to_id(config.special_tokens.get("eos_token", ""))) is not None:
            self._ends.insert(0, end)
        self._network = Network(folder, config)

    def generate(
        self, messages: list[Body], settings: SamplingSettings, check_cancelled: Callable[[], None]
    ) -> Generated:
        prompt = self._encode(messages, settings)
        context = self._config.max_position_embeddings
        if len(prompt) >= context:
            raise ValueError(f"The prompt has {len(prompt)} tokens, and prompt and reply must fit in {context}.")
        most = min(settings.max_tokens or context, context - len(prompt))
        matcher = self._matcher(settings)
        random = np.random.default_rng()
        reply: list[int] = []
        while len(reply) < most:
            check_cancelled()
            logits = self._network.extend(reply[-1:]) if reply else self._network.begin(prompt, check_cancelled)
            penalise(logits, prompt, reply, settings)
            if matcher is not None:
                logits[np.frombuffer(matcher.compute_logit_bias(), np.uint8)[: len(logits)] == 0] = -np.inf
            reply.append(token := sample(logits, settings, random))
            if matcher is not None and not matcher.consume_token(token):
                raise ValueError(f"The reply cannot follow the schema: {matcher.get_error()}")
            text = self._tokenizer.decode(reply[:-1] if token in self._ends else reply)
            stops = [text.index(stop) for stop in settings.stops if stop in text]
            if stops or token in self._ends or (matcher is not None and matcher.is_stopped()):
                return Generated(text[: min(stops, default=None)], "stop", len(prompt), len(reply))
        return Generated(text, "length", len(prompt), len(reply))

    def _encode(self, messages: list[Body], settings: SamplingSettings) -> list[int]:
        config = self._config
        thinks = settings.enable_thinking is not False
        text = render_chat(config.chat_template, messages, enable_thinking=thinks, **config.special_tokens)
        return list(self._tokenizer.encode(text, add_special_tokens=False).ids)

    def _matcher(self, settings: SamplingSettings) -> LLMatcher | None:
        if (grammar := settings.grammar) is None:
            return None
        matcher = LLMatcher(self._vocabulary, LLMatcher.grammar_from_json_schema(grammar), log_level=0)
        if matcher.is_error():
            raise ValueError(f"The schema cannot be enforced: {matcher.get_error()}")
        return matcher

    @cached_property
    def _vocabulary(self) -> LLTokenizer:
        return LLTokenizer(self._tokenizer.to_str(), self._network.vocabulary_size, self._ends[0])
