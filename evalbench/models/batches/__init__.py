"""The providers' batch APIs, which answer within a day at half the price."""

from evalbench.models.backend import Call
from evalbench.models.batches.anthropic import AnthropicBatches
from evalbench.models.batches.base import BatchApi
from evalbench.models.batches.openai import OpenAIBatches
from evalbench.models.hosted import Hosted
from evalbench.models.model import Model
from evalbench.models.pydantic_ai.backend import PydanticAI

PRICE_SHARE = 0.5
_PROTOCOLS = {"openai": (None, "chat", "responses"), "anthropic": (None, "messages")}


def has_batch_api(model: Model) -> bool:
    return model.api in _PROTOCOLS.get(model.provider.name, ())


def batch_api(call: Call) -> BatchApi:
    """For calls to the same model in the same way as this one."""
    if isinstance(call.backend, PydanticAI):
        return AnthropicBatches(call, call.backend)
    assert isinstance(call.backend, Hosted)
    return OpenAIBatches(call, call.backend)
