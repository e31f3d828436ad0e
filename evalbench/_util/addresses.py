"""Taking addresses out of text. Nothing tells a company's own host from a public one, so all of them go."""

import re
from collections.abc import Collection
from urllib.parse import urlsplit, urlunsplit

from evalbench._util.secrets import redact_code

HIDDEN = "[address]"
URL = re.compile(r"\b[a-z][a-z0-9+]{1,20}://(?:[^\s/@'\"]{1,200}@)?(?P<host>[\w.-]*)[^\s'\"<>]*(?<![.,:;)])")
_HOST = re.compile(
    r"""
    (?:(?<=host=')|(?<=host\ ')|(?<=resolve\ ')|(?<=host\ name\ ")|(?<=server\ at\ ")|(?<=valid\ for\ '))[\w.:-]+
    | (?<=host\ )[\w.:-]{1,255}:\d+
    | (?<![\w.-])(?:\d{1,3}(?:\.\d{1,3}){3}|localhost|[\w.-]{1,255}\.(?:internal|local|corp|lan))\b(?!\.\w)(?::\d+)?
    | (?<![\w.-])[a-z][\w.-]{0,255}\.(?:com|net|org|io|ai|dev|cloud|app):\d{2,5}\b
    | (?<=\(')[\da-f]{0,4}(?::[\da-f]{0,4}){2,7}(?=',\ \d)
    """,
    re.VERBOSE,
)


def without_query(url: str) -> str:
    """An address without the parts that can hold a key."""
    parts = urlsplit(url)
    return redact_code(urlunsplit((parts.scheme, parts.netloc.rpartition("@")[2], parts.path, "", "")))


def hosts_in(text: str) -> set[str]:
    return {found["host"] for found in URL.finditer(text) if found["host"]}


def without_hosts(text: str, hosts: Collection[str]) -> str:
    """`text` without the URLs of these hosts. Any other address may be data."""
    return URL.sub(lambda found: HIDDEN if found["host"] in hosts else found[0], text)


def without_addresses(text: str, hosts: Collection[str] = ()) -> str:
    """`text` without URLs, IP addresses, these `hosts`, or a host as the usual network libraries name it."""
    named = [host for host in {*hosts, *hosts_in(text)} if not host.isalpha()]  # Others could be words.
    text = _HOST.sub(HIDDEN, URL.sub(HIDDEN, text))
    for host in sorted(named, key=len, reverse=True):
        text = re.sub(rf"(?<![\w.-]){re.escape(host)}(:\d+)?(?![\w-])", HIDDEN, text)
    return text
