"""The providers that a model name can start with."""

import os
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import urlsplit

Api = Literal["chat", "responses", "messages", "gemini", "converse"]
GEMINI_COMPATIBLE_PATH = "/v1beta/openai"


@dataclass(frozen=True)
class Provider:
    """How to reach one provider, and where it departs from OpenAI.

    `schemas` says what its Chat Completions do with a JSON Schema: show it to the model and enforce it, only enforce
    it, take only strict ones, or take none but a request for JSON. In all but the first case the prompt spells it out.
    `slots` is how many calls it answers at once, if it queues the rest. Its other addresses end in `domains`. The
    SDK of one that `is_cloud` finds the address and the credentials itself.
    """

    name: str
    base_url: str | None = None
    key_variable: str | None = None
    price_list: str | None = None
    length_parameter: str = "max_tokens"
    schemas: Literal["shown", "enforced", "strict", "none"] = "shown"
    api: Api = "chat"
    url_variable: str | None = None
    slots: int | None = None
    token_variable: str | None = None
    url_ending: str = ""
    domains: tuple[str, ...] = ()
    is_cloud: bool = False
    has_logprobs: bool = True

    def __reduce__(self) -> tuple[Any, ...]:
        """Providers are told apart by identity, also on a cluster's workers."""
        return _named, (self.name,)

    def default_url(self) -> str | None:
        """The variable is meant for the provider's SDK, so it may lack the ending that the SDK adds."""
        url = os.environ.get(self.url_variable or "") or self.base_url
        if not url:
            return None
        url = url.rstrip("/")
        for part in reversed(self.url_ending.split("/")[1:]):
            url = url.removesuffix(f"/{part}")
        return url + self.url_ending

    def owns(self, url: str) -> bool:
        """Whether the provider's key from the environment may be sent to `url`."""
        scheme, host = _origin(url)
        if scheme == "https" and f".{host}".endswith(self.domains):
            return True
        return any(own and _origin(own) == (scheme, host) for own in (self.default_url(), self.base_url))


def _named(name: str) -> Provider:
    return PROVIDERS[name]


def _origin(url: str) -> tuple[str, str]:
    parts = urlsplit(url.lower())
    return parts.scheme, parts.netloc


LOCAL = Provider("local")
CUSTOM = Provider("custom")
TYPESAFE = Provider(
    "typesafe", "https://api.typesafe.ai", "TYPESAFE_API_KEY", "typesafe", url_variable="TYPESAFE_BASE_URL"
)
ANTHROPIC = Provider(
    "anthropic",
    "https://api.anthropic.com",
    "ANTHROPIC_API_KEY",
    "anthropic",
    schemas="strict",
    api="messages",
    url_variable="ANTHROPIC_BASE_URL",
    token_variable="ANTHROPIC_AUTH_TOKEN",
    url_ending="/v1",
    has_logprobs=False,
)
GEMINI = Provider(
    "gemini",
    "https://generativelanguage.googleapis.com",
    "GEMINI_API_KEY",
    "google",
    api="gemini",
    url_variable="GOOGLE_GEMINI_BASE_URL",
    url_ending=GEMINI_COMPATIBLE_PATH,
)
VERTEX = Provider(
    "vertex",
    price_list="google",
    api="gemini",
    url_variable="GOOGLE_VERTEX_BASE_URL",
    domains=(".aiplatform.googleapis.com", "-aiplatform.googleapis.com", ".p.googleapis.com"),
    is_cloud=True,
)
PROVIDERS = {
    provider.name: provider
    for provider in (
        Provider(
            "openai",
            "https://api.openai.com/v1",
            "OPENAI_API_KEY",
            "openai",
            "max_completion_tokens",
            url_variable="OPENAI_BASE_URL",
        ),
        Provider(
            "azure",
            None,
            "AZURE_OPENAI_API_KEY",
            "azure",
            "max_completion_tokens",
            url_variable="AZURE_OPENAI_ENDPOINT",
            url_ending="/openai/v1",
            domains=(".azure.com",),
        ),
        ANTHROPIC,
        GEMINI,
        VERTEX,
        Provider(
            "bedrock",
            token_variable="AWS_BEARER_TOKEN_BEDROCK",
            price_list="aws",
            api="converse",
            url_variable="AWS_ENDPOINT_URL_BEDROCK_RUNTIME",
            domains=(".vpce.amazonaws.com",),
            is_cloud=True,
        ),
        Provider("deepseek", "https://api.deepseek.com/v1", "DEEPSEEK_API_KEY", "deepseek", schemas="none"),
        Provider("xai", "https://api.x.ai/v1", "XAI_API_KEY", "x-ai"),
        Provider("huggingface", "https://router.huggingface.co/v1", "HF_TOKEN", "huggingface"),
        Provider("openrouter", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", "openrouter"),
        Provider("groq", "https://api.groq.com/openai/v1", "GROQ_API_KEY", "groq", schemas="none", has_logprobs=False),
        Provider(
            "mistral", "https://api.mistral.ai/v1", "MISTRAL_API_KEY", "mistral", schemas="enforced", has_logprobs=False
        ),
        Provider("together", "https://api.together.xyz/v1", "TOGETHER_API_KEY", "together", schemas="enforced"),
        Provider(
            "fireworks", "https://api.fireworks.ai/inference/v1", "FIREWORKS_API_KEY", "fireworks", schemas="enforced"
        ),
        Provider("ollama", "http://localhost:11434/v1", schemas="enforced", slots=1),
        Provider("vllm", "http://localhost:8000/v1", schemas="enforced"),
        TYPESAFE,
        LOCAL,
        CUSTOM,
    )
}


def provider_at(url: str) -> Provider:
    """The hosted provider that lives at `url`, or else the custom one."""
    hosted = (provider for provider in PROVIDERS.values() if provider.key_variable)
    return next((provider for provider in hosted if provider.owns(url)), CUSTOM)
