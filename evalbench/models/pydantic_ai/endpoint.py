"""All that a connection through pydantic-ai is made from."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from evalbench.models.hosted import connection_settings, own_headers, sendable
from evalbench.models.model import Model
from evalbench.models.providers import Api, Provider


class Endpoint(NamedTuple):
    """With no `url` or `key`, a cloud's SDK finds its own. `environment` only tells connections apart."""

    provider: Provider
    api: Api
    model: str
    url: str | None
    key: str | None
    headers: tuple[tuple[str, str], ...]
    query: tuple[tuple[str, str], ...]
    environment: object

    @classmethod
    def of(cls, model: Model, api: Api, key: str | None, query: Mapping[str, Any]) -> "Endpoint":
        provider = model.provider
        url, _, own_query = model.url().partition("?")
        is_found_by_sdk = url == provider.name
        may_find_key = provider.is_cloud and (is_found_by_sdk or provider.owns(url))
        if key is None and not may_find_key:
            key = "none"  # Left empty, an SDK would send what it finds in the environment to any address.
        sendable({"Authorization": key or ""})
        return cls(
            provider,
            api,
            model.id,
            None if is_found_by_sdk else url,
            key,
            tuple(sendable(own_headers(model, url)).items()),
            (*parse_qsl(own_query), *((name, str(value)) for name, value in query.items())),
            (connection_settings(), _cloud_settings() if provider.is_cloud else ()),
        )


def _cloud_settings() -> tuple[tuple[str, str], ...]:
    return tuple((name, os.environ[name]) for name in os.environ if name.startswith(("AWS_", "GOOGLE_")))
