"""Where the service is, and how to connect to it."""

import ipaddress
import os
import ssl
from typing import Any

import httpx

from nearfar_client.errors import InvalidInputError

DEFAULT_URL = "http://127.0.0.1:8000"


def service_url(given: str | None) -> httpx.URL:
    text = given if given is not None else os.environ.get("NEARFAR_URL", "").strip() or DEFAULT_URL
    try:
        url = httpx.URL(text.strip())
        usable = url.scheme in ("http", "https") and url.host and (url.port or 0) < 2**16
    except (httpx.InvalidURL, UnicodeError):
        usable = False
    # The text is not repeated, since it may hold a password.
    if not usable or url.query or url.fragment or url.userinfo:
        raise InvalidInputError(
            f"{'NEARFAR_URL' if given is None else 'url'}: should be the service's address, such as "
            f"{DEFAULT_URL}, with http:// or https:// and no password or query"
        )
    return url


def authorization(given: str | None) -> dict[str, str]:
    key = (os.environ.get("NEARFAR_API_KEY", "") if given is None else given).strip()
    if not (key.isascii() and key.isprintable()):
        raise InvalidInputError(
            f"{'NEARFAR_API_KEY' if given is None else 'api_key'}: holds characters that no key has; "
            "copy it again"
        )
    return {"Authorization": f"Bearer {key}"} if key else {}


def connection_options(url: httpx.URL, verify: ssl.SSLContext | None) -> dict[str, Any]:
    """For httpx. A proxy's loopback is not ours, and plain HTTP need not load the certificate store."""
    if verify is None and url.scheme == "http":
        verify = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if verify is None:
        # Made here, so that SSL_CERT_FILE counts for loopback too.
        verify = httpx.create_ssl_context()
    return {"verify": verify, "trust_env": not _is_this_machine(url.host)}


def _is_this_machine(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return f".{host}".rstrip(".").endswith(".localhost")
    return address.is_loopback or address.is_unspecified
