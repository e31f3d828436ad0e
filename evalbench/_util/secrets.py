"""Keeps credentials out of what evalbench writes down by itself: source code, errors and addresses."""

import os
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit, urlunsplit

HIDDEN = "[redacted]"
_SHORTEST_SECRET = 8
_SECRET_NAME = r"(?:key|token|secret|password|passwd)"
_SECRET_VARIABLE = re.compile(rf"{_SECRET_NAME}$", re.IGNORECASE)
_PATTERNS = re.compile(
    rf"""
    \b(?:sk-|xai-|gsk_|hf_|lsv2_|AIza)[\w-]{{16,}}
    | (?P<lead>
        (?:api|access|auth|secret)[_-]?{_SECRET_NAME}["']?\]?\s*(?::\s*str\s*)?[=:]\s*["']
        | password["']?\s*[=:]\s*["']
        | [?&][\w-]*{_SECRET_NAME}=
        | Bearer\s
      )[^\s"'&{{}}]{{{_SHORTEST_SECRET},}}
    | (?P<scheme>://)[^\s/@:]+:[^\s/@]+(?=@)
    """,
    re.VERBOSE | re.IGNORECASE,
)
_in_use: set[str] = set()


def is_secret_name(name: str) -> bool:
    """Whether a variable or an argument of this name is likely to hold a credential."""
    return _SECRET_VARIABLE.search(name) is not None and name.lower() not in ("key", "token")


def remember(secret: str) -> None:
    """Have `redact` hide this exact text, whatever it looks like."""
    if len(secret) >= _SHORTEST_SECRET:
        _in_use.add(secret)


def without_credentials(text: str, headers: Mapping[str, str]) -> str:
    """For a reply that may echo its request. Anything else that looks like a key stays, for scorers to find."""
    for name, value in headers.items():
        secret = value.rpartition(" ")[2]
        if re.search(f"auth|cookie|{_SECRET_NAME}", name, re.IGNORECASE) and len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, HIDDEN)
    return text


def redact(text: str) -> str:
    """`text` without keys in use, values of variables such as `*_API_KEY`, or anything shaped like a key."""
    from_environment = {os.environ[name] for name in os.environ if _SECRET_VARIABLE.search(name)}
    for secret in _in_use | from_environment:
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, HIDDEN)
    return _PATTERNS.sub(lambda found: (found["lead"] or found["scheme"] or "") + HIDDEN, text)


def without_query(url: str) -> str:
    """An address without the parts that can hold a key."""
    parts = urlsplit(url)
    return redact(urlunsplit((parts.scheme, parts.netloc.rpartition("@")[2], parts.path, "", "")))


def without_values(settings: Any) -> Any:
    """Settings with their names, numbers and switches, but none of their text."""
    if isinstance(settings, dict):
        return {name: without_values(value) for name, value in settings.items()}
    return HIDDEN if isinstance(settings, str | list) else settings
