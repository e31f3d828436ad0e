"""Keeps credentials out of what evalbench saves, shows and exports.

`without_keys` is for users' data, so it takes out only the keys that are known to be in use. `redact` is for errors and
source code, where it does no harm to take out too much.
"""

import hashlib
import html
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import is_dataclass, replace
from itertools import product
from operator import is_not
from typing import Any, TypeVar
from urllib.parse import parse_qsl, quote, urlsplit, urlunsplit

T = TypeVar("T")

HIDDEN = "[redacted]"
_SHORTEST_SECRET = 8
_SECRET_NAME = r"(?:key|token|secret|password|passwd)"
_SECRET_VARIABLE = re.compile(rf"{_SECRET_NAME}$", re.IGNORECASE)
_HIDDEN_AS_A_WORD = "evalbench_has_redacted_this"
_PATTERNS = re.compile(
    rf"""
    \b(?:sk-|xai-|gsk_|hf_|lsv2_|AIza)[\w-]{{16,}}
    | (?P<lead>
        (?:api|access|auth|secret)[_-]?{_SECRET_NAME}["']?\]?\s*(?::\s*str\s*)?[=:]\s*["']
        | password["']?\s*[=:]\s*["']
        | [?&][\w-]*{_SECRET_NAME}=
        | Bearer\s
      )[^\s"'&{{}}]{{{_SHORTEST_SECRET},}}
    | (?P<scheme>://)[^\s/@:]*:[^\s/@]+(?:@[^\s/@?"',]+)*(?=@)
    """,
    re.VERBOSE | re.IGNORECASE,
)
_NAMES_A_CREDENTIAL = re.compile(
    r"""(?: (?:api|access|auth|secret|private|session|refresh|bearer|subscription) [_-]? (?:key|token)
          | (?<![a-z]) (?:auth|credentials?) | authorization | cookies? | secret | passw(?:or)?d | passphrase )$""",
    re.VERBOSE | re.IGNORECASE,
)
_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])\S{16,}")
_CREDENTIAL = re.compile(rf"auth|cookie|sig|(code|{_SECRET_NAME})$", re.IGNORECASE)
# Settings and placeholders, which data may hold too: postgres, not-needed, 2024-10-21, data/train.csv, <|endoftext|>.
_ORDINARY = re.compile(
    r"(?=.{,15}$)(?!.*secret)[A-Z]?[a-z]+([-_][a-z]+)?|[\d.-]+(preview)?|[~<].*|/[a-z]+/.*|.*\.[a-z]{2,5}"
)
_SCHEME = re.compile(r"(?:Bearer|Basic|Token|Key|Api-?Key) +(?=\S+$)", re.IGNORECASE)
_PRESETS = re.compile(r"(?<=\n# with )[\s\S]*")  # Comments in a function are indented.
_PRESETS_IN_A_REPR = re.compile(r"(extra_(?:headers|query|body)(?:=|': )|functools\.partial\()(.*)(?=\))")
_PASSWORD_SETTING = re.compile(r"(?:(?<=password=)|(?<=passwd=)|(?<=pwd=))[^\s;&]+", re.IGNORECASE)
_DIGEST = re.compile(r"#[0-9a-f]{16}")
_SEALED = re.compile(r"\[redacted (#[0-9a-f]{16})\]")


class _InUse:
    """`keys` has each spelling of every key, the longest first. `values` also has what may be no secret."""

    def __init__(self) -> None:
        self.values: set[str] = set()
        self.given: set[str] = set()
        self._variables: Any = None
        self._keys: list[str] = []

    def add(self, key: str) -> None:
        if key not in self.given:
            self.given.add(key)
            self._variables = None

    @property
    def keys(self) -> list[str]:
        variables = vars(os.environ).get("_data", os.environ)  # Decoding them all would take longer than a trial.
        if variables != self._variables:
            seen, keys = dict(variables), [key.strip() for key in self.given | _from_environment()]
            spellings = {spelling for key in filter(_is_distinctive, keys) for spelling in _spellings(key)}
            self._keys, self._variables = sorted(spellings, key=len, reverse=True), seen
        return self._keys


_in_use = _InUse()


def _is_distinctive(key: str) -> bool:
    return len(key) >= _SHORTEST_SECRET and not _ORDINARY.fullmatch(key)


def _spellings(key: str) -> set[str]:
    """A reason may quote an output that is JSON already, or that a scorer has put in lower case."""
    forms = {key, *filter(_is_distinctive, [key.casefold()])}
    for _ in range(2):
        escaped = ((json.dumps(form), json.dumps(form, ensure_ascii=False), repr(form)) for form in forms)
        forms |= {quoted[1:-1] for group in escaped for quoted in group} | {form.replace("'", "\\'") for form in forms}
    as_bytes = key.encode(errors="replace").decode("latin-1")
    return {*forms, *map(html.escape, forms), quote(key, "", errors="replace"), as_bytes}


def is_secret_name(name: str) -> bool:
    """Whether a variable or an argument of this name is likely to hold a credential."""
    return _SECRET_VARIABLE.search(name) is not None and name.lower() not in ("key", "token")


def is_credential(name: Any, value: Any) -> bool:
    """Whether an entry of users' data is one. An `answer_key` or an `eos_token` is only if its value looks random."""
    if not isinstance(name, str | bytes) or value is None or isinstance(value, bool):
        return False
    name, value = (part.decode("latin-1") if isinstance(part, bytes) else part for part in (name, value))
    if _NAMES_A_CREDENTIAL.search(name):
        return True
    return (is_secret_name(name) or name == "token") and isinstance(value, str) and bool(_RANDOM.fullmatch(value))


def remember(key: str) -> None:
    """Have this text hidden from now on."""
    _in_use.values.add(key)
    _in_use.add(key)


def remember_request(url: str, *settings: Mapping[str, Any] | None, body: Mapping[str, Any] | None = None) -> None:
    """Have the credentials hidden that are in an address, or in headers, query parameters or fields of a body."""
    parts = urlsplit(url)
    for key in (parts.password or "", parts.query, *(value for _, value in parse_qsl(parts.query) if len(value) >= 24)):
        remember(key)
    sent = [*parse_qsl(parts.query), *(item for group in settings for item in _texts(group))]
    _in_use.values.update(value for _, value in sent)
    for name, value in (*sent, *_texts(body)):
        if scheme := _SCHEME.match(value):
            remember(value[scheme.end() :])
        elif _CREDENTIAL.search(name):
            remember(value)


def _texts(settings: Mapping[str, Any] | None) -> Iterator[tuple[str, str]]:
    for name, value in (settings or {}).items():
        yield from _texts(value) if isinstance(value, Mapping) else [(str(name), value)] * isinstance(value, str)


def _from_environment() -> set[str]:
    return {value for name, value in os.environ.copy().items() if _SECRET_VARIABLE.search(name)}


def without_keys(value: T) -> T:
    """`value` with no key in use in any text or bytes inside it. It is the same object if it held none."""
    keys = [] if value is None else _in_use.keys
    return _map_texts(value, lambda text: _replace(text, keys), {}) if keys else value


def _replace(text: str, keys: list[str], stand_in: Callable[[str], str] = lambda key: HIDDEN) -> str:
    for key in keys:
        if key in text:
            text = type(text)(text.replace(key, stand_in(key)))
    return text


def _map_texts(value: Any, change: Callable[[str], str], done: dict[int, Any]) -> Any:
    """`done` spares the messages that each turn of a conversation repeats."""
    if isinstance(value, str):
        return change(value)
    if type(value) is bytes:
        return value if (changed := change(text := value.decode("latin-1"))) is text else changed.encode("latin-1")
    if value is None or isinstance(value, int | float):
        return value
    if id(value) not in done:
        rebuild: Callable[[list[Any]], Any] = type(value)
        parts = list(value) if type(value) in (list, tuple, set, frozenset) else []
        if isinstance(value, dict):
            parts, rebuild = (
                [*value, *value.values()],
                lambda new: type(value)(zip(new, new[len(value) :], strict=False)),
            )
        elif is_dataclass(value) and type(value).__module__.startswith("evalbench.types"):
            names = list(value.__dataclass_fields__)
            parts = [getattr(value, name) for name in names]
            rebuild = lambda new: replace(value, **dict(zip(names, new, strict=True)))  # type: ignore[type-var]  # noqa: E731
        new = [_map_texts(part, change, done) for part in parts]
        done[id(value)] = rebuild(new) if any(map(is_not, new, parts)) else value
    return done[id(value)]


def seal(text: str) -> str:
    """`text` with a digest in place of each key in use, so that `unseal` can put it back."""
    return _replace(text, _in_use.keys, lambda key: f"[redacted {digest(key)}]")


def unseal(text: str) -> str | None:
    """`None` if one of its keys is no longer in use."""
    for sealed in set(_SEALED.findall(text)):
        if (key := next((key for key in _in_use.keys if digest(key) == sealed), None)) is None:
            return None
        text = text.replace(f"[redacted {sealed}]", key)
    return text


def redact(text: str) -> str:
    """`text` without keys in use, values of headers and of variables such as `*_KEY`, or what looks like a key."""
    secrets = [one for one in {*_in_use.keys, *_in_use.values, *_from_environment()} if len(one) >= _SHORTEST_SECRET]
    text = _replace(text, sorted(secrets, key=len, reverse=True))
    for key in _in_use.keys:
        if key[:_SHORTEST_SECRET] in text or key[-_SHORTEST_SECRET:] in text:  # Another library may have cut it short.
            for size, dots in product(range(len(key), _SHORTEST_SECRET, -1), ("…", "...")):
                text = _replace(text, [key[:size] + dots, dots + key[-size:]])
    # A short secret may be part of a longer key, whose shape must still show.
    return without_key_shapes(text.replace(HIDDEN, _HIDDEN_AS_A_WORD)).replace(_HIDDEN_AS_A_WORD, HIDDEN)


def without_key_shapes(text: str) -> str:
    """Unlike `redact`, this gives the same before and after a key has been used."""
    return _PATTERNS.sub(lambda found: (found["lead"] or found["scheme"] or "") + HIDDEN, text)


def digest(text: str) -> str:
    """Tells texts apart without telling what they are. A digest stands for itself."""
    return text if _DIGEST.fullmatch(text) else f"#{hashlib.sha256(ascii(text).encode()).hexdigest()[:16]}"


def without_presets(source: str) -> str:
    """A task's or scorer's source with a digest in place of the arguments and request settings that were preset."""
    if "\n" in source:
        return _PRESETS.sub(lambda found: digest(found[0]), source)
    return _PRESETS_IN_A_REPR.sub(lambda found: found[1] + digest(found[2]), source)


def without_dict_keys(fingerprint: dict[str, str]) -> dict[str, str]:
    """A part that is an item of a dict has its key in its name, and a key can be data."""
    return {digest(name) if re.search("\\[['\"]", name) else name: part for name, part in fingerprint.items()}


def without_query(url: str) -> str:
    """An address without the parts that can hold a key."""
    parts = urlsplit(url)
    return redact(urlunsplit((parts.scheme, parts.netloc.rpartition("@")[2], parts.path, "", "")))


def without_values(settings: Any) -> Any:
    """Settings with their names, numbers and switches, but none of their text."""
    if isinstance(settings, dict):
        return {name: without_values(value) for name, value in settings.items()}
    return HIDDEN if isinstance(settings, str | list) else settings


def without_credentials(settings: Any) -> Any:
    """JSON data that describes a setup, without what is named like a credential or looks like one."""
    if isinstance(settings, dict):
        return {
            name: HIDDEN if is_credential(name, value) else without_credentials(value)
            for name, value in settings.items()
        }
    if isinstance(settings, list):
        return [*map(without_credentials, settings)]
    return redact(_PASSWORD_SETTING.sub(HIDDEN, settings)) if isinstance(settings, str) else settings
