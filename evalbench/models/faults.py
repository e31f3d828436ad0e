"""What a provider's error means: try again, give up on this call, or give up on the run.

The status and the provider's error codes decide. The message never does, since it may quote a case.
"""

import json
import math
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from evalbench._util.values import shorten
from evalbench.errors import (
    CutOff,
    ModelError,
    NotAtProvider,
    Rejected,
    ServerError,
    SetupError,
    Throttled,
    Unavailable,
    Unreachable,
)

MODEL_PATHS = ("/completions", "/responses", "/embeddings", "/v1/messages")

_NO_CREDIT = {
    "insufficient_quota",
    "credit_balance_exhausted",
    "organization_usage_limit_exceeded",
    "organization_spend_limit_exceeded",
    "project_spend_limit_exceeded",
    "billing_error",
    "enforced_spend_limit_reached",
    "enforced_spend_limit_reached_error",
    "contract_spend_limit_reached",
}
_BAD_KEY = {"invalid_api_key", "permission_error", "API_KEY_INVALID", "PERMISSION_DENIED"}
_BAD_SETTING = {"model_not_found", "unsupported_parameter", "unknown_parameter"}
_BAD_INPUT = {"context_length_exceeded", "exceed_context_size_error", "content_filter", "invalid_prompt"}


def read_response(source: str, status: int, text: str, headers: Mapping[str, str]) -> dict[str, Any]:
    """The JSON body of a response. One that is or holds an error raises, whatever its status."""
    try:
        body = json.loads(text)
    except ValueError:
        body = None
    if status >= 300:
        raise classify(source, status, body or text, headers)
    if not isinstance(body, dict):
        # A web page comes from something in front of the model. Anything else may be a part of a billed reply.
        fault = Unavailable if "html" in headers.get("content-type", "") else CutOff
        raise fault(f"{source} did not answer in JSON. Is the address right? {shorten(text, 200)!r}")
    error = body.get("error") or _object(body.get("choices")).get("error")
    if error:
        code = str(_object(error).get("code"))
        failure = classify(source, int(code) if code.isdecimal() and 400 <= int(code) < 600 else 502, error, headers)
        failure.reply = body
        raise failure
    return body


def classify(source: str, status: int, body: Any, headers: Mapping[str, str]) -> ModelError:
    error = _object(_object(body).get("error")) or _object(body)
    details = error.get("details")
    parts = [error, *map(_object, details if isinstance(details, list) else [details])]
    codes = {str(part.get(field)) for part in parts for field in ("code", "type", "status", "error_code", "reason")}
    message = f"{source} answered {status}: {shorten(_message(body), 500)}"
    if status == 402 or codes & _NO_CREDIT or _is_daily_quota(parts):
        return SetupError(f"{message} (The account is out of credit or quota.)")
    if status in (401, 407) or codes & _BAD_KEY:
        return SetupError(f"{message} (Check the API key, and that it may use this model.)")
    if status < 400 or status in (404, 405, 501) or codes & _BAD_SETTING:
        return (NotAtProvider if status == 404 else SetupError)(
            f"{message} (Check the model's name, address and settings.)"
        )
    if status == 413 or codes & _BAD_INPUT or "flagged_input" in _object(error.get("metadata")):
        return ModelError(message)
    if status == 429:
        return Throttled(message, _retry_after(headers, parts))
    if status >= 500 or status in (408, 409, 424, 499):
        return (ServerError if status == 500 else Unavailable)(message, _retry_after(headers, parts))
    return Rejected(message)


def provider_fault(error: BaseException | None) -> SetupError | Unavailable | None:
    """The provider's fault behind an error that came out of user code, if there is one.

    Frameworks wrap errors, and users call SDKs themselves, so causes, groups and SDK errors all count.
    """
    if error is None or isinstance(error, SetupError | Unavailable):
        return error
    if isinstance(error, BaseExceptionGroup):
        return next(filter(None, map(provider_fault, error.exceptions)), None)
    ancestors = {f"{kind.__module__.partition('.')[0]}.{kind.__name__}" for kind in type(error).__mro__}
    if "google.APIError" in ancestors:
        return _google_fault(error)
    if "botocore.ClientError" in ancestors:
        return _bedrock_fault(error)
    for sdk in ("openai", "anthropic"):
        if f"{sdk}.APIStatusError" in ancestors:
            return _sdk_fault(sdk, error)
        if f"{sdk}.APIConnectionError" in ancestors:
            return provider_fault(error.__cause__) or Unreachable(f"{sdk}: {error}")
    return provider_fault(error.__cause__) if error.__cause__ is not error else None


def _sdk_fault(sdk: str, error: Any) -> SetupError | Unavailable | None:
    if error.status_code == 404 and not error.request.url.path.endswith(MODEL_PATHS):
        return None  # A missing file or thread may well be the task's own mistake.
    return _if_providers(classify(error.request.url.host or sdk, error.status_code, error.body, error.response.headers))


def _google_fault(error: Any) -> SetupError | Unavailable | None:
    if error.code in (403, 404):  # It answers so for a missing file too.
        return None
    return _if_providers(classify("Google", error.code, error.details, {}))


def _bedrock_fault(error: Any) -> SetupError | Unavailable | None:
    if not error.operation_name.startswith(("Converse", "InvokeModel")):
        return None
    status = error.response["ResponseMetadata"]["HTTPStatusCode"]
    return _if_providers(classify("Bedrock", status, str(error), {}))


def _if_providers(fault: ModelError) -> SetupError | Unavailable | None:
    return fault if isinstance(fault, SetupError | Unavailable) else None


def _is_daily_quota(details: list[dict[str, Any]]) -> bool:
    """Gemini has one code for all its quotas. Their ids say which period each is for."""
    violations = (_object(one) for detail in details for one in detail.get("violations") or ())
    return any("PerDay" in str(violation.get("quotaId")) for violation in violations)


def _object(value: Any) -> dict[str, Any]:
    """A JSON object, which Gemini for one puts in a list. Anything else counts as an empty one."""
    first = value[0] if isinstance(value, list) and value else value
    return first if isinstance(first, dict) else {}


def _message(body: Any) -> str:
    fields = _object(body)
    if not fields:
        return " ".join(str(body).split())
    inner = fields.get("error") or fields.get("message") or fields.get("detail")
    return _message(inner) if inner else json.dumps(fields)


def _retry_after(headers: Mapping[str, str], details: list[dict[str, Any]]) -> float | None:
    if headers.get("x-should-retry") == "false":
        return math.inf
    waits = [(str(detail.get("retryDelay")).removesuffix("s"), 1.0) for detail in details]  # Where Gemini gives it.
    waits += [(headers.get("retry-after-ms", ""), 0.001), (headers.get("retry-after", ""), 1.0)]
    for text, unit in waits:
        with suppress(ValueError):
            if math.isfinite(float(text)):
                return max(0.0, float(text) * unit)
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
