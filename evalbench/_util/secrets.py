"""What is secret, and how it is taken out of text.

A secret is a key that was given as one, or the value of an environment variable that is both named and shaped like one.
`redact` replaces exactly those, so it is safe for users' data. It is called where text is saved, shown or exported.
"""

import html
import json
import os
import re
from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from evalbench._util.digests import digest

HIDDEN = "[redacted]"
_SHORTEST_KEY = 8
_LONGEST_PLACEHOLDER = 12

_CREDENTIAL_NAMES = {"auth", "authorization", "proxy_authorization", "cookie", "cookies", "set_cookie", "credentials"}
_CREDENTIAL_ENDINGS = (
    *("_api_key", "_apikey", "_access_key", "_secret_key", "_private_key", "_subscription_key", "_client_secret"),
    *("_api_token", "_access_token", "_auth_token", "_bearer_token", "_refresh_token", "_session_token"),
    *("_password", "_passwd", "_passphrase", "_connection_string"),
)
# In a header or a query string these name a credential too. In data, they are ordinary words.
_REQUEST_NAMES = {"key", "x_key", "code", "sig", "signature"}
_REQUEST_ENDINGS = ("_auth", "_authorization", "_token", "_secret")
_AUTH_SCHEMES = ("bearer", "basic", "token", "key", "apikey", "api-key")

_WORD_BREAK = re.compile(r"[^A-Za-z0-9]+|(?<=[a-z])(?=[A-Z])")
_TOKEN = re.compile(r"(?!.*(\.[a-z]{2,7}$|://))[\w+/=.:~|-]+", re.ASCII)  # Not a file name, an address or a sentence.
# Names put their digits last and start a word with each capital. Generated text does neither.
_UNLIKE_A_NAME = re.compile(r"\d(?=[A-Za-z])|[a-z](?=[A-Z](?![a-z]{2}))")
_UNBROKEN = re.compile(r"(?=[A-Za-z]*\d)[A-Za-z\d]{24}|[A-Za-z]\d{9}|\d{9}[A-Za-z]")
_KEY_LITERAL = re.compile(
    r"""
    \b(?:sk-|xai-|gsk_|hf_|lsv2_|AIza)[\w-]{16,}
    | (?P<lead>
        (?:api|access|auth|secret)[_-]?(?:key|token|secret|password|passwd)["']?\]?\s*(?::\s*str\s*)?[=:]\s*["']
        | password["']?\s*[=:]\s*["']
        | [?&][\w-]*(?:key|token|secret|password|passwd)=
        | Bearer\s(?![a-z-]{1,15}(?![\w-]))
      )[^\s"'&{}]{8,}
    | (?P<scheme>://)[^\s/@:]*:[^\s/@]+(?:@[^\s/@?"',]+)*(?=@)
    """,
    re.VERBOSE | re.IGNORECASE,
)
_CONNECTION_PASSWORD = re.compile(r"(?:(?<=[; ]password=)|(?<=[; ]pwd=))[^\s;]+", re.IGNORECASE)
_ADDRESS_OR_CONNECTION = re.compile(r"[\w+]{1,30}://\S+|[\w ]{1,30}=\S.*")
_SEALED = re.compile(r"\[redacted #[0-9a-f]{16}\]")


class _Keys:
    """The keys that this process knows of."""

    def __init__(self) -> None:
        self.given: set[str] = set()
        self._variables: Any = None
        self._spellings: list[str] = []

    def add(self, key: str) -> None:
        if key not in self.given:
            self.given.add(key)
            self._variables = None

    def spellings(self) -> list[str]:
        """Each way that a key can stand in a text, the longest first."""
        variables = vars(os.environ).get("_data", os.environ)  # Decoding them all would take longer than a trial.
        if variables != self._variables:
            seen = dict(variables)
            keys = self.given | {value.strip() for name, value in os.environ.copy().items() if _holds_key(name, value)}
            spellings = {spelling for key in keys if not _is_placeholder(key) for spelling in _spellings(key)}
            self._spellings = sorted(spellings, key=len, reverse=True)
            self._variables = seen
        return self._spellings


_keys = _Keys()


def remember(key: str | None) -> None:
    """Have a key hidden from now on."""
    if key and len(key.strip()) >= _SHORTEST_KEY:
        _keys.add(key.strip())


def remember_request(url: str, *settings: Mapping[str, Any] | None, body: Mapping[str, Any] | None = None) -> None:
    """Have the credentials hidden that are in an address, in headers or query parameters, or in a body."""
    parts = urlsplit(url)
    remember(parts.password)
    remember(unquote(parts.password or ""))
    for name, value in (*parse_qsl(parts.query), *(entry for group in settings for entry in _entries(group))):
        scheme, _, rest = value.strip().partition(" ")
        words = _words(name)
        if scheme.lower() in _AUTH_SCHEMES and " " not in rest:
            remember(rest)
        elif words[1:] in _REQUEST_NAMES or words.endswith(_REQUEST_ENDINGS) or _is_credential(name, value):
            remember(value)
    for name, value in _entries(body):
        if _is_credential(name, value):
            remember(value)


def remember_literals(code: str) -> None:
    """Have the keys hidden that are typed into code, wherever else they stand."""
    for found in _KEY_LITERAL.finditer(code):
        if not found["scheme"]:
            remember(found[0].removeprefix(found["lead"] or ""))


def redact(text: str) -> str:
    """`text` without any known key. It is the same object if it held none."""
    for key in _keys.spellings():
        if key in text:
            text = text.replace(key, HIDDEN)
    return text


def redact_code(text: str) -> str:
    """Also without what is written like a key, since code can hold one that evalbench was never given."""
    return without_key_literals(redact(text))


def redact_error(text: str) -> str:
    """Also without given keys that could be words, and without a key that another library has cut short."""
    text = redact(text)
    for key in sorted(_keys.given, key=len, reverse=True):
        text = text.replace(key, HIDDEN)
    for key in _keys.spellings():
        if key[:_SHORTEST_KEY] in text or key[-_SHORTEST_KEY:] in text:
            for size, dots in product(range(len(key), _SHORTEST_KEY, -1), ("…", "...")):
                text = text.replace(key[:size] + dots, HIDDEN).replace(dots + key[-size:], HIDDEN)
    return without_key_literals(text)


def without_key_literals(text: str) -> str:
    """It gives the same whichever keys are known. Fingerprints hash the result, so the pattern must stay as it is."""
    return _KEY_LITERAL.sub(lambda found: (found["lead"] or found["scheme"] or "") + HIDDEN, text)


def without_credentials(value: Any) -> Any:
    """Plain arguments or settings, without the entries that are named as credentials or the keys in addresses."""
    if isinstance(value, dict):
        return type(value)(
            (name, HIDDEN if _is_credential(name, item) else without_credentials(item)) for name, item in value.items()
        )
    if isinstance(value, tuple) and len(value) == 2 and _is_credential(*value):  # A header, as a pair.
        return value[0], HIDDEN
    if isinstance(value, list | tuple):
        return type(value)(map(without_credentials, value))
    if type(value) is str and (_ADDRESS_OR_CONNECTION.fullmatch(value) or _KEY_LITERAL.fullmatch(value)):
        return without_key_literals(_CONNECTION_PASSWORD.sub(HIDDEN, value))
    return value


def shown_settings(value: Any) -> Any:
    """A client's or a request's settings without credentials. Any header can hold one, so none keeps its value."""
    return _without_headers(without_credentials(value))


def _without_headers(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_headers(item) for item in value]
    if not isinstance(value, Mapping):
        return value
    shown = {}
    for name, item in value.items():
        is_headers = str(name).endswith("headers") and isinstance(item, Mapping)
        shown[name] = dict.fromkeys(item, HIDDEN) if is_headers else _without_headers(item)
    return shown


def without_values(settings: Any) -> Any:
    """Settings with their names, numbers and switches, but none of their text."""
    if isinstance(settings, dict):
        return {name: without_values(value) for name, value in settings.items()}
    return HIDDEN if isinstance(settings, str | list) else settings


def is_secret_name(name: str) -> bool:
    """Whether a variable of this name may hold a key. Only its value can tell whether it does."""
    name = name.lower()
    return name.endswith(("key", "token", "secret", "password", "passwd")) and name not in ("key", "token")


def seal(text: str) -> str:
    """`text` with a digest in place of each known key, so that `unseal` can put it back."""
    for key in _keys.spellings():
        if key in text:
            text = text.replace(key, _sealed(key))
    return text


def unseal(text: str) -> str | None:
    """`None` if one of its keys is no longer known."""
    if not _SEALED.search(text):
        return text
    for key in _keys.spellings():
        text = text.replace(_sealed(key), key)
    return None if _SEALED.search(text) else text


def _sealed(key: str) -> str:
    return f"[redacted {digest(key)}]"


def _is_credential(name: Any, value: Any) -> bool:
    """An `answer_key` or an `eos_token` is one only if its value has the shape."""
    if not isinstance(name, str | bytes) or value is None or isinstance(value, bool):
        return False
    name, value = (part.decode("latin-1") if isinstance(part, bytes) else part for part in (name, value))
    words = _words(name)
    if words[1:] in _CREDENTIAL_NAMES or words.endswith(_CREDENTIAL_ENDINGS):
        return True
    is_named = words.endswith(("_key", "_token", "_secret")) and words not in ("_key", "_idempotency_key")
    return is_named and isinstance(value, str) and _looks_generated(value)


def _holds_key(variable: str, value: str) -> bool:
    """`PRIMARY_KEY` and `STOP_TOKEN` are settings, so the vaguer the name, the more it takes."""
    name = variable.upper()
    value = value.strip()
    if not is_secret_name(f"_{name}"):
        return False
    if name.endswith(("SECRET", "PASSWORD", "PASSWD")) or _is_credential(name, value) or _looks_generated(value):
        return True
    is_constant = value.isupper() and not any(map(str.isdigit, value))
    return name.endswith("TOKEN") and _TOKEN.fullmatch(value) is not None and not is_constant


def _looks_generated(value: str) -> bool:
    if len(value) < 16 or not _TOKEN.fullmatch(value):
        return False
    return len(_UNLIKE_A_NAME.findall(value)) > 1 or bool(_UNBROKEN.search(value) or _KEY_LITERAL.fullmatch(value))


def _is_placeholder(key: str) -> bool:
    """Local servers are given `EMPTY`, `not-needed` or `12345678`, which data may hold too."""
    bare = key.replace("-", "").replace("_", "")
    return len(key) < _SHORTEST_KEY or (len(key) <= _LONGEST_PLACEHOLDER and (bare.isalpha() or bare.isdigit()))


def _words(name: str) -> str:
    """`_x_api_key` for `X-Api-Key` and `xApiKey`."""
    return "_" + _WORD_BREAK.sub("_", name).lower()


def _entries(settings: Mapping[str, Any] | None) -> Iterator[tuple[str, str]]:
    for name, value in (settings or {}).items():
        if isinstance(value, Mapping):
            yield from _entries(value)
        elif isinstance(value, str):
            yield str(name), value


def _spellings(key: str) -> set[str]:
    """A reason may quote an output that is JSON already, or that a scorer has put in lower case."""
    forms = {key, key.casefold()}
    for _ in range(2):
        for form in list(forms):
            forms |= {json.dumps(form)[1:-1], json.dumps(form, ensure_ascii=False)[1:-1], repr(form)[1:-1]}
            forms.add(form.replace("'", "\\'"))
    for form in list(forms):
        escaped = html.escape(form)
        forms |= {escaped, escaped.replace("&quot;", "&#34;").replace("&#x27;", "&#39;")}  # The second is Jinja's.
    forms |= {quote(key, "", errors="replace"), quote(key, errors="replace")}
    forms.add(key.encode(errors="replace").decode("latin-1"))  # As bytes are searched.
    return forms | {json.dumps(form)[1:-1] for form in forms}  # As they are saved.
