"""Server URLs as people write them. No message here repeats one: it may hold a secret."""

import ipaddress
import os
import re
from urllib.parse import urlsplit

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


KEY_VARIABLE = "THINKBUDGET_API_KEY"

# Local servers get placeholders such as "x" or "lm-studio". Removing those would corrupt answers.
_SHORTEST_SECRET = 12
_HIDDEN = "[API key]"


class ApiKey:
    """The key for one URL, or none. Its repr does not show it."""

    def __init__(self, url: str) -> None:
        self._value = _read(KEY_VARIABLE)
        parts = urlsplit(url)
        # Many shells always export OpenAI's key, so no other host may be sent it.
        if not self._value and (parts.scheme, parts.netloc) == ("https", "api.openai.com"):
            self._value = _read("OPENAI_API_KEY")

    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self._value}"} if self._value else {}

    def hide(self, message: str) -> str:
        return message.replace(self._value, _HIDDEN) if self._value else message

    def hide_in_reply(self, text: str) -> str:
        return self.hide(text) if len(self._value) >= _SHORTEST_SECRET else text


def _read(variable: str) -> str:
    value = os.environ.get(variable, "").strip()
    if not (value.isascii() and value.isprintable()):
        raise ThinkBudgetError(
            f"{variable} holds a line break or a character outside ASCII, which no API key has. "
            "Set it to the key alone."
        )
    return value
