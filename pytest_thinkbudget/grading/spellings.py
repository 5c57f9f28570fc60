"""Rewrites the ways in which replies spell a value, so that no reader sees only a part of one.

Gold answers do not come here: a file that is in doubt about `7,5` is refused.
"""

import re
import unicodedata

from pytest_thinkbudget.grading.statements import unstyled
from pytest_thinkbudget.tasks.numerals import FULL_WIDTH, plain_numerals

_SIGNS = str.maketrans({"\uff0c": ", ", "\uff08": " (", "。": ". ", "\u2212": "-", "\u2011": "-"})
_RAISED = "⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺"
_LOWERED = "₀₁₂₃₄₅₆₇₈₉"
_LEVEL = str.maketrans(_RAISED + _LOWERED, "0123456789-+0123456789")

_MINUS = re.compile(
    r"(?i)(?:\b(?:minus|negative|menos|moins) |[负負]|零下|\{-\}|(?<!\S)(?:\u2014|-\*\*))"
    r"(?=[$€£¥]?\.?\d)"
)
_LOOSE_MINUS = re.compile(
    r"(?:(?<=[=$({])|(?<=\bis)|(?<=\s\*\*)|(?<=[是为])) ?-(?: |\\[,;! ])+(?=\$?\.?\d)"
)
_SPACED_GROUPS = re.compile(r"(?<![\w.,/^])[1-9]\d{0,2}(?: \d{3}){1,20}(?![\d/])", re.ASCII)
_DECIMAL_COMMA = re.compile(
    r"""(?<!\d)(?<!\d[.,])(?:
        [1-9]\d{0,2}(?:\.\d{3}){1,20},\d+ | [1-9]\d{0,2}(?:\.\d{3}){2,20}
      | \d+,(?:\d\d?|\d{4,}) | (?:0|\d{4,}),\d{3}
    )(?![.,]?\d)""",
    re.VERBOSE,
)
_EITHER_MARK = re.compile(r"(?<!\d)(?<!\d[.,])([1-9]\d{0,2})([.,])(\d{3})(?![.,]?\d)")
_UNIT_POWER = re.compile(r"(?<=[A-Za-z])\^(?:\{-?\d\}|-?\d)")

_SCALES = {
    2: "hundred|hundert|百",
    3: "thousand|tausend|mille|mil|千(?![克米瓦卡焦帕])",
    4: "[万萬]",
    5: "lakhs?",
    6: "million(?:s|en)?|mio|millón|millones",
    7: "crores?",
    8: "[亿億]",
    9: "billions?|milliard(?:s|en?)?|mrd",
    12: "trillions?|billionen|billón|billones",
}
_SCALE = re.compile(rf"(?:{'|'.join(_SCALES.values())})(?![a-zé])", re.IGNORECASE)
_SCALED = re.compile(rf"(?i)(?<=\d)((?: ?{_SCALE.pattern}){{1,3}})( ?(?=\d))?")


def ascii_signs(text: str) -> str:
    """Without wide characters, and with powers, indices and fractions as LaTeX has them."""
    text = text.translate(_SIGNS).translate(FULL_WIDTH)
    text = re.sub("[¼-¾⅐-⅞]", lambda sign: unicodedata.normalize("NFKC", f" {sign[0]}"), text)
    text = re.sub(r"(\d+)\u2044(\d+)", r"\\frac{\1}{\2}", text)
    text = re.sub(r"(?<=[\dxyz)])\*\*(\d+)", r"^{\1}", text)
    text = re.sub(f"[{_RAISED}]+", lambda run: f"^{{{run[0].translate(_LEVEL)}}}", text)
    return re.sub(f"[{_LOWERED}]+", lambda run: f"_{{{run[0].translate(_LEVEL)}}}", text)


def plain_values(text: str, prompt: str = "", *, european: bool = False) -> str:
    """The text with each number in a form that `NUMBER` matches from end to end."""
    text = plain_numerals(unstyled(ascii_signs(text))).replace("{,}", ",").replace("·", "*")
    text = re.sub(r"(?:\\[,;])?([x*])(?:\\[,;] ?)(?=10\^)", r"\1", text)
    if "dozen" not in prompt:
        text = re.sub(r"(?<=\d) dozen", " x 12", text)
    text = _LOOSE_MINUS.sub(" -", _MINUS.sub("-", _UNIT_POWER.sub("", text)))
    text = _SPACED_GROUPS.sub(lambda groups: groups[0].replace(" ", ""), text)
    if european:  # 1.250 is a whole number there, and 1,250 is written for either value
        text = _EITHER_MARK.sub(lambda n: f"{n[1]}{'' if n[2] == '.' else ':'}{n[3]}", text)
    text = _DECIMAL_COMMA.sub(lambda number: number[0].replace(".", "").replace(",", "."), text)
    return with_exponents(text, prompt)


def with_exponents(text: str, prompt: str = "") -> str:
    """`2 million` as `2e6`, unless the prompt asks for a number of millions."""

    def exponent(scaled: re.Match[str]) -> str:
        asks = r"(?:\b(?:in|en|many|viele|cuántos|combien de) |多少|几)"
        if re.search(asks + re.escape(scaled[1].strip()), prompt, re.IGNORECASE):
            return scaled[2] or ""
        power = sum(
            power
            for word in _SCALE.findall(scaled[1])
            for power, names in _SCALES.items()
            if re.fullmatch(names, word, re.IGNORECASE)
        )
        return f"e{power}" if scaled[2] is None else f"e{power}+"  # 2 million 500 is a sum

    return _SCALED.sub(exponent, text)
