"""Server URLs as people write them. No message here repeats one: it may hold a secret."""

import ipaddress
import re
from urllib.parse import urlsplit

from pytest_thinkbudget.engine.backends.servers.keys import KEY_VARIABLE, ApiKey
from pytest_thinkbudget.errors import ThinkBudgetError

MAX_SERVERS = 256


def parse_urls(text: str) -> list[str]:
    """Each URL without its /v1, or a route that was pasted along with it."""
    if re.search(r"[@?#]", text) or ApiKey("").hide_in_reply(text) != text:
        raise ThinkBudgetError(
            "A server's URL may not hold a user name, password, key, query or fragment, because "
            f"it is saved with the run. Give the bare URL, and put the key in {KEY_VARIABLE}."
        )
    words = [word.strip() for word in text.split(",") if word.strip()]
    if not 0 < len(words) <= MAX_SERVERS:
        raise ThinkBudgetError(f"Give 1 to {MAX_SERVERS} server URLs, separated by commas.")
    urls: list[str] = []
    for number, word in enumerate(words, 1):
        url = _root(word)
        if url is None:
            raise ThinkBudgetError(
                f"Server URL number {number} is malformed. Write each like "
                "http://127.0.0.1:8080, and separate several with commas."
            )
        if url in urls:
            raise ThinkBudgetError(
                f"Server URL number {number} repeats an earlier one. Name each server once, and "
                "use --think-parallel to send it more requests at a time."
            )
        urls.append(url)
    return urls


def is_loopback(url: str) -> bool:
    host = None
    try:
        address = ipaddress.ip_address(host := urlsplit(url).hostname or "")
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified  # servers print 0.0.0.0 as their address


def _root(word: str) -> str | None:
    try:
        parts = urlsplit(word)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        return None
    if not usable or " " in word or "://" in parts.path or not word.isprintable():
        return None
    path = re.sub(r"(/v1)?(/chat/completions|/completions?|/models)?/*$", "", parts.path)
    return f"{parts.scheme}://{parts.netloc.lower()}{path}"
