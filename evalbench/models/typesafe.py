"""TypeSafe's API, through its official SDK."""

from typing import Any

from evalbench._util.background import in_thread
from evalbench.errors import ModelError, SetupError, Unreachable
from evalbench.models.backend import Backend, Call
from evalbench.models.faults import classify
from evalbench.models.hosted import endpoint_identity, sendable
from evalbench.models.model import Model
from evalbench.models.protocols.base import Body

_TIMEOUT_SECONDS = 120
_clients: dict[tuple[Any, ...], Any] = {}


def import_sdk() -> Any:
    try:
        import typesafe_sdk
    except ImportError:
        raise SetupError(
            'Jev needs the "typesafe" extra. In the evalbench checkout, run: pip install ".[typesafe]"'
        ) from None
    return typesafe_sdk


class TypeSafe(Backend):
    def __init__(self, model: Model) -> None:
        self._model = model
        self.identity = endpoint_identity(model.url(), model.headers)

    async def get_ready(self) -> None:
        model = self._model
        self._headers = sendable(model.headers)
        key = await model.current_key()
        settings = (model.url(), key)
        if settings not in _clients:
            sdk = await in_thread(import_sdk)
            if settings not in _clients:
                _clients[settings] = sdk.AsyncTypeSafeClient(
                    base_url=model.url(),
                    api_key=key or "none",  # Left empty, the SDK would send TYPESAFE_API_KEY to any host.
                    retry=sdk.RetryPolicy(max_retries=0, timeout=None),
                    timeout=_TIMEOUT_SECONDS,
                )
        self._client = _clients[settings]

    async def post(self, call: Call) -> Body:
        sdk = import_sdk()
        name = self._model.name
        body = call.body
        try:
            response = await self._client.system_one(
                body["state"], body["questions"], model=body["model"], extra_headers=self._headers
            )
        except sdk.TypeSafeAPIResponseValidationError as error:
            raise ModelError(f"{name} sent a reply that cannot be read: {error}") from None
        except sdk.TypeSafeAPIError as error:
            raise classify(name, error.status, error.body, error.headers) from None
        except sdk.TypeSafeAPIConnectionError as error:
            raise Unreachable(f"Cannot reach {name}: {error}") from None
        return dict(response.raw_http_response.json())
