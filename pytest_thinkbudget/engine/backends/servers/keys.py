"""Which API key a server gets, and how it is kept out of everything that comes back."""

import os
from urllib.parse import urlsplit

from pytest_thinkbudget.errors import ThinkBudgetError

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
