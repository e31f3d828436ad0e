"""Making pydantic-ai's model for one of ours. Each SDK has its retries off, since the gateway retries."""

import os
from collections.abc import Mapping
from typing import Any

import httpx2
from pydantic_ai.models import Model as SdkModel

from evalbench._util.proxies import proxy_for
from evalbench.models.hosted import CONNECT_SECONDS, MOST_CONNECTIONS, READ_SECONDS, custom_headers, without_login
from evalbench.models.providers import ANTHROPIC, GEMINI_COMPATIBLE_PATH, VERTEX
from evalbench.models.pydantic_ai.endpoint import Endpoint

_HARMLESS_HEADERS = {"host", "content-type", "content-length"}


def connect(endpoint: Endpoint) -> SdkModel:
    """May block, to find a cloud's credentials."""
    if endpoint.api == "messages":
        return _anthropic(endpoint)
    return _google(endpoint) if endpoint.api == "gemini" else _bedrock(endpoint)


def _anthropic(endpoint: Endpoint) -> SdkModel:
    import anthropic
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    # The SDK would send the headers from the environment to any address.
    headers = dict.fromkeys(custom_headers("anthropic"), anthropic.omit) | dict(endpoint.headers)
    settings: dict[str, Any] = {
        "max_retries": 0,
        "default_headers": headers,
        "default_query": dict(endpoint.query),
        "http_client": anthropic.DefaultAsyncHttpxClient(**_http_settings(endpoint.url)),
    }
    client: anthropic.AsyncAnthropic | anthropic.AsyncAnthropicVertex
    if endpoint.provider is VERTEX:
        client = anthropic.AsyncAnthropicVertex(
            region=_vertex_location(),
            project_id=os.environ.get("GOOGLE_CLOUD_PROJECT", anthropic.NOT_GIVEN),
            access_token=endpoint.key,
            base_url=endpoint.url and endpoint.url.removesuffix("/v1") + "/v1",
            **settings,
        )
    else:
        url = without_login(endpoint.url or "").removesuffix("/v1")
        if url != ANTHROPIC.base_url:  # The SDK sends a bearer token, and servers that copy it may look only here.
            settings["default_headers"] = {"X-Api-Key": endpoint.key} | headers
        client = anthropic.AsyncAnthropic(base_url=url, api_key=endpoint.key, **settings)
    return AnthropicModel(endpoint.model, provider=AnthropicProvider(anthropic_client=client))


def _google(endpoint: Endpoint) -> SdkModel:
    from google.genai import Client
    from google.genai.types import HttpOptions, HttpRetryOptions
    from google.oauth2.credentials import Credentials
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.providers.google import GoogleProvider
    from pydantic_ai.providers.google_cloud import GoogleCloudProvider

    options = HttpOptions(
        base_url=endpoint.url and endpoint.url.removesuffix(GEMINI_COMPATIBLE_PATH).removesuffix("/v1beta"),
        headers=dict(endpoint.headers),
        httpx_async_client=httpx2.AsyncClient(**_http_settings(endpoint.url), params=endpoint.query),
        timeout=READ_SECONDS * 1000,
        retry_options=HttpRetryOptions(attempts=1),
    )
    if endpoint.provider is not VERTEX:
        client = Client(vertexai=False, api_key=endpoint.key, http_options=options)
        return GoogleModel(endpoint.model, provider=GoogleProvider(client=client))
    client = Client(
        vertexai=True,
        project=os.environ.get("GOOGLE_CLOUD_PROJECT"),
        location=_vertex_location(),
        credentials=Credentials(endpoint.key) if endpoint.key else None,
        http_options=options,
    )
    return GoogleModel(endpoint.model, provider=GoogleCloudProvider(client=client))


def _bedrock(endpoint: Endpoint) -> SdkModel:
    import boto3
    from botocore import UNSIGNED
    from botocore.config import Config
    from pydantic_ai.models.bedrock import BedrockConverseModel
    from pydantic_ai.providers.bedrock import BedrockProvider

    config = Config(
        signature_version=UNSIGNED if endpoint.key else None,
        retries={"total_max_attempts": 1},
        connect_timeout=CONNECT_SECONDS,
        read_timeout=READ_SECONDS,
        max_pool_connections=MOST_CONNECTIONS,
        tcp_keepalive=True,
    )
    session = boto3.Session(region_name=os.environ.get("AWS_REGION"))
    client = session.client("bedrock-runtime", endpoint_url=endpoint.url, config=config)
    headers = {"Authorization": f"Bearer {endpoint.key}"} if endpoint.key else {}
    return BedrockConverseModel(
        endpoint.model,
        provider=BedrockProvider(bedrock_client=client),
        settings={"extra_headers": headers | dict(endpoint.headers)},
    )


def _vertex_location() -> str:
    return os.environ.get("GOOGLE_CLOUD_LOCATION", "global")


def _http_settings(url: str | None) -> Mapping[str, Any]:
    limits = httpx2.Limits(max_connections=MOST_CONNECTIONS, max_keepalive_connections=MOST_CONNECTIONS)
    if url is None:
        return {"limits": limits, "follow_redirects": False}
    own = httpx2.URL(url)

    async def keep_keys_at_home(request: httpx2.Request) -> None:
        """After a redirect, the client would take every header but `Authorization` along."""
        if (request.url.scheme, request.url.netloc) != (own.scheme, own.netloc):
            for name in set(request.headers) - _HARMLESS_HEADERS:
                del request.headers[name]

    return {
        "limits": limits,
        "follow_redirects": True,
        "event_hooks": {"request": [keep_keys_at_home]},
        "proxy": proxy_for(url, or_all_proxy=True),
        "verify": httpx2.create_ssl_context(),
        "trust_env": False,
    }
