"""Which proxy, if any, leads to an address."""

from contextlib import suppress
from fnmatch import fnmatch
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from evalbench._util import secrets
from evalbench.errors import SetupError

# To a proxy, these would mean its own machine.
_THIS_MACHINE = ("127.0.0.0/8", "::1", "0.0.0.0")


def proxy_for(url: str, *, or_all_proxy: bool = False) -> str | None:
    """`HTTP_PROXY` or `HTTPS_PROXY`, unless the address is on this machine or in `NO_PROXY`."""
    parts, proxies = urlsplit(url), getproxies()
    kind = "all" if or_all_proxy and parts.scheme not in proxies else parts.scheme
    host = parts.hostname or ""
    address = parts.netloc.rpartition("@")[2]
    proxy = proxies.get(kind)
    if not proxy or _is_on_this_machine(host) or proxy_bypass(address):
        return None
    for entry in map(str.strip, proxies.get("no", "").lower().split(",")):  # urllib knows no ranges or patterns.
        if (
            _is_in(host, entry)
            or fnmatch(host, entry.removeprefix(f"{parts.scheme}://"))
            or entry == f"{parts.scheme}://{address}"
        ):
            return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    secrets.remember_request(proxy)
    if (scheme := urlsplit(proxy).scheme) not in ("http", "https"):
        raise SetupError(f"{kind.upper()}_PROXY names a {scheme} proxy. Give an HTTP proxy, or add {host} to NO_PROXY.")
    return proxy


def _is_on_this_machine(host: str) -> bool:
    return f".{host}".endswith(".localhost") or any(_is_in(host, network) for network in _THIS_MACHINE)


def _is_in(host: str, network: str) -> bool:
    with suppress(ValueError):
        return ip_address(host) in ip_network(network, strict=False)
    return False
