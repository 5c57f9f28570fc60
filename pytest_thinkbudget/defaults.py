"""Defaults that the options, their help texts and the stored runs share."""

from typing import Final

DEFAULT_COST: Final = "tokens"
DEFAULT_MARGIN_POINTS: Final = 2.0
