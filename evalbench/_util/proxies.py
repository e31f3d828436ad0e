"""Which proxy, if any, leads to an address."""

from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from evalbench._util import secrets
from evalbench.errors import SetupError

# To a proxy, these would mean its own machine.
_THIS_MACHINE = ("127.0.0.0/8", "::1", "0.0.0.0")


def proxy_for(url: str) -> str | None:
    """`HTTP_PROXY` or `HTTPS_PROXY`, unless the address is on this machine or in `NO_PROXY`."""
    parts, proxies = urlsplit(url), getproxies()
    host, proxy = parts.hostname or "", proxies.get(parts.scheme)
    if not proxy or is_on_this_machine(url) or proxy_bypass(parts.netloc.rpartition("@")[2]):
        return None
    if any(_is_in(host, network) for network in proxies.get("no", "").split(",")):  # urllib knows no ranges.
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    secrets.remember_request(proxy)
    if (scheme := urlsplit(proxy).scheme) not in ("http", "https"):
        raise SetupError(
            f"{parts.scheme.upper()}_PROXY names a {scheme} proxy. Give an HTTP proxy, or add {host} to NO_PROXY."
        )
    return proxy


def is_on_this_machine(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    return f".{host}".endswith(".localhost") or any(_is_in(host, network) for network in _THIS_MACHINE)


def _is_in(host: str, network: str) -> bool:
    with suppress(ValueError):
        return ip_address(host) in ip_network(network.strip(), strict=False)
    return False
