"""What a provider's error means: try again, give up on this call, or give up on the run."""

import json
import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from evalbench._util.values import shorten
from evalbench.errors import CutOff, ModelError, Rejected, ServerError, SetupError, Throttled, Unavailable, Unreachable

_NO_CREDIT = re.compile(
    r"insufficient_quota|credit_balance_exhausted|(usage|spend)_limit_exceeded|credit balance is too low"
)
# These come with a 400, from Anthropic and Dify among others. With a 429 the same words may only mean "slow down".
_SPENDING_CAP = re.compile(r"quota|billing|budget|(usage|spend\w*)[ _](limit|cap)", re.IGNORECASE)
# Gemini and xAI answer a bad key with 400, and OpenRouter does the same for a bad model name.
_WRONG_SETUP = re.compile(
    r"api[ _]key|model_not_found|not a valid model|model not found|(unsupported|unknown|unrecognized)[ _]"
    r"(parameter|value|request argument|field)|does not support|invalid schema|extra inputs"
    r"|\b(temperature|top_[pk]|response_format|reasoning_effort|tool_choice|logprobs|seed|service_tier)\b",
    re.IGNORECASE,
)
_ABOUT_THIS_INPUT = re.compile(
    r"moderation|flagged|content[ _](filter|policy|management)|safety"
    r"|(request|payload|image) too large|too (long|many tokens)"
    r"|context[ _](length|window|size|limit)|input (length|token)|maximum.{,30}(length|tokens allowed)",
    re.IGNORECASE,
)
_RETRY_DELAY = re.compile(r"retryDelay\W+(\d+(?:\.\d+)?)s")
_AFTER_SENDING = re.compile(r"Disconnected|Payload|Read|RemoteProtocol|ClientOSError")


def read_response(source: str, status: int, text: str, headers: Mapping[str, str]) -> dict[str, Any]:
    """The JSON body of a response. One that is or holds an error raises, whatever its status."""
    try:
        body = json.loads(text)
    except ValueError:
        body = None
    if status >= 300:
        raise classify(source, status, body or text, headers)
    if not isinstance(body, dict):
        raise Unavailable(f"{source} did not answer in JSON. Is the address right? {shorten(text, 200)!r}")
    choice: dict[str, Any] = next(iter(body.get("choices") or ()), {})
    if error := body.get("error") or choice.get("error"):
        code = str(error.get("code")) if isinstance(error, dict) else ""
        raise classify(source, int(code) if re.fullmatch(r"[45]\d\d", code) else 502, error, headers)
    return body


def classify(source: str, status: int, body: Any, headers: Mapping[str, str]) -> ModelError:
    everything = str(body)
    message = f"{source} answered {status}: {shorten(_message(body), 500)}"
    if status == 402 or _NO_CREDIT.search(everything) or (status in (400, 403) and _SPENDING_CAP.search(everything)):
        return SetupError(f"{message} (The account is out of credit or quota.)")
    if status == 413 or (
        status < 500 and _ABOUT_THIS_INPUT.search(everything) and (status != 429 or "too large" in everything)
    ):
        return ModelError(message)
    if status == 429:
        in_body = _RETRY_DELAY.search(everything)  # Where Gemini gives it.
        return Throttled(message, float(in_body[1]) if in_body else _retry_after(headers))
    if status == 501:
        return SetupError(message)
    if status >= 500 or status in (408, 409):
        return (ServerError if status == 500 else Unavailable)(message, _retry_after(headers))
    if status in (401, 403):
        return SetupError(f"{message} (Check the API key, and that it may use this model.)")
    if status in (404, 405):
        return SetupError(f"{message} (Check the model's name and the address.)")
    return SetupError(message) if _WRONG_SETUP.search(everything) else Rejected(message)


def connection_fault(message: str, error: BaseException | None) -> Unreachable:
    """Whether the request can have arrived shows only in the names of the HTTP libraries' errors."""
    while error is not None and not _AFTER_SENDING.search(type(error).__name__):
        error = error.__cause__
    return (Unreachable if error is None else CutOff)(message)


def provider_fault(error: BaseException | None) -> SetupError | Unavailable | None:
    """The provider's fault behind an error that came out of user code, if there is one.

    Frameworks wrap errors, and users call SDKs themselves, so causes, groups and SDK errors all count.
    """
    if error is None or isinstance(error, SetupError | Unavailable):
        return error
    if isinstance(error, BaseExceptionGroup):
        return next(filter(None, map(provider_fault, error.exceptions)), None)
    ancestors = {f"{kind.__module__.partition('.')[0]}.{kind.__name__}" for kind in type(error).__mro__}
    for sdk in ("openai", "anthropic"):
        if f"{sdk}.APIStatusError" in ancestors:
            return _sdk_fault(sdk, error)
        if f"{sdk}.APIConnectionError" in ancestors:
            return provider_fault(error.__cause__) or Unreachable(f"{sdk}: {error}")
    return provider_fault(error.__cause__) if error.__cause__ is not error else None


def _sdk_fault(sdk: str, error: Any) -> SetupError | Unavailable | None:
    if error.status_code == 404 and "model" not in str(error).lower():
        return None  # A missing file or thread may well be the task's own mistake.
    fault = classify(error.request.url.host or sdk, error.status_code, error.body, error.response.headers)
    return fault if isinstance(fault, SetupError | Unavailable) else None


def _message(body: Any) -> str:
    if isinstance(body, list) and body:
        return _message(body[0])
    if isinstance(body, dict):
        inner = body.get("error") or body.get("message") or body.get("detail")
        return _message(inner) if inner else json.dumps(body)
    return " ".join(str(body).split())


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if math.isfinite(seconds := float(headers[name]) * unit):
                return max(0.0, seconds)
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
