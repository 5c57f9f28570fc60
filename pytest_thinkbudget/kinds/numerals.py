"""Numbers as people and models write them, in gold answers and in replies alike."""

import re
import unicodedata
from fractions import Fraction

from pytest_thinkbudget.kinds.statements import unstyled

SIGNIFICANT_DIGITS = 12  # enough to tell answers apart, too few to see a float's rounding
FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}  # to ASCII, for `translate`
SWAP_MARKS = str.maketrans(",.", ".,")

# Every repeat is bounded, so that a search is linear and a value is quick to build.
NUMBER = re.compile(
    r"""
    (?:(?<![^\W\u3400-\u9fff]|[)%])(?P<minus>-)[$€£¥]?)?  # Chinese has no gap before a sign
    (?<![\d^_m])(?<!\d\.)  # not a power, an index, or the 2 of cm2
    (?:
        (?:(?P<whole>\d{1,20})\ )?(?P<top>\d{1,40})\ ?/\ ?(?P<bottom>0{0,9}[1-9]\d{0,40})(?!\.?\d)
      | (?P<digits>
            (?:[1-9]\d{0,2}(?:,\d{3}){1,60}|[1-9]\d?(?:,\d\d){1,9},\d{3}|\d{1,999})(?:\.\d{1,200})?
          | (?<![^\W\u3400-\u9fff]|\.)\.\d{1,200}
        )
        (?:(?:[eE]|\ ?[x*]\ ?10\^[{(]?)(?P<exponent>[-+]?[012]?\d{1,2})[})]?)?
    )
    (?!\d)
    """,
    re.VERBOSE,
)

_GROUP_GAP = re.compile(r"(?<=\d)(?:\{,\}|,\\!|\\[,!;: ]|['\u2019\u00a0\u2009\u202f])(?=\d{3}\b)")
_FRACTION = re.compile(r"\\[dt]?frac ?(?:\{(-?)(\d{1,40})\}|(\d)) ?(?:\{(\d{1,40})\}|(\d))")
_SIGNS = str.maketrans(
    {"\u2212": "-", "\u2013": "-", "\u00d7": "x", "\u00a0": " ", "\u202f": " "}
    | {"½": " 1/2", "⅓": " 1/3", "⅔": " 2/3", "¼": " 1/4", "¾": " 3/4"}
)
_SPACED_GROUPS = re.compile(r"-?[1-9]\d{0,2}(?: \d{3})+(?:\.\d+)?")
_PUNCTUATED = re.compile(
    r"[^\w.,]{0,3}(\d[\d \u00a0\u202f'\u2019]*[.,][\d.,]*\d)(?:[eE][-+]?\d+)?[^\w.,]{0,3}"
)
_ACCOUNTING = re.compile(r"\(([$€£¥][\d,.]+|[\d,]+\.\d\d)\)")


def plain_numerals(text: str) -> str:
    """The text with LaTeX's and Unicode's ways to write a number made into those of `NUMBER`."""
    text = _GROUP_GAP.sub(",", text).translate(_SIGNS)
    text = _FRACTION.sub(_plain_fraction, text)
    for latex, plain in (("\\$", "$"), ("\\%", "%"), ("\\times", "x"), ("\\cdot", "*")):
        text = text.replace(latex, plain)
    return re.sub(r"(?<=-) (?=\d{1,40}/)", "", re.sub(" {2,}", " ", text))


def _plain_fraction(match: re.Match[str]) -> str:
    return f" {match[1] or ''}{match[2] or match[3]}/{match[4] or match[5]}"


def number_text(match: re.Match[str]) -> str:
    """One spelling for each value that `NUMBER` can match."""
    if match["top"]:
        value = int(match["whole"] or 0) + Fraction(int(match["top"]), int(match["bottom"]))
    else:
        value = Fraction(f"{match['digits'].replace(',', '')}e{match['exponent'] or 0}")
    if match["minus"]:
        value = -value
    if value.denominator == 1 or abs(round(value)) >= 10**SIGNIFICANT_DIGITS:
        return str(round(value))
    return f"{float(value):.{SIGNIFICANT_DIGITS}g}"


def parse_number(text: str) -> str | None:
    """The `number_text` of a text that is one number, with at most a currency or percent sign."""
    if text.isascii() and text.isdigit() and len(text) < 100:  # most are, and files can be long
        return str(int(text))
    text = _ACCOUNTING.sub(r"-\1", plain_numerals(text.translate(FULL_WIDTH)).strip())
    text = f"-{text[:-1]}" if re.fullmatch(r"[\d,]+\.\d+-", text) else text
    text = text.strip("$€£¥ ").removesuffix("%").removeprefix("+").strip()
    if _SPACED_GROUPS.fullmatch(text):
        text = text.replace(" ", "")
    match = NUMBER.fullmatch(text)
    return number_text(match) if match else None


def decimal_marks(text: str) -> str:
    """The decimal marks under which a text is a number. Empty if it needs none, or is no number."""
    if not (match := _PUNCTUATED.fullmatch(text[:200])):
        return ""
    if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", match[1]):
        return ".,"
    return "." if parse_number(text) else "," if parse_number(text.translate(SWAP_MARKS)) else ""


# What follows is for replies alone: a file that is in doubt about `7,5` is refused.
_PUNCTUATION = str.maketrans(
    {"\uff0c": ", ", "\uff08": " (", "。": ". ", "\u2212": "-", "\u2011": "-"}
)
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
_GROUPS_IN_PROSE = re.compile(r"(?<![\w.,/^])[1-9]\d{0,2}(?: \d{3}){1,20}(?![\d/])", re.ASCII)
_DECIMAL_COMMA = re.compile(
    r"""(?<!\d)(?<!\d[.,])(?:
        [1-9]\d{0,2}(?:\.\d{3}){1,20},\d+ | [1-9]\d{0,2}(?:\.\d{3}){2,20}
      | \d+,(?:\d\d?|\d{4,}) | (?:0|\d{4,}),\d{3}
    )(?![.,]?\d)""",
    re.VERBOSE,
)
_EITHER_MARK = re.compile(r"(?<!\d)(?<!\d[.,])([1-9]\d{0,2})([.,])(\d{3})(?![.,]?\d)")
_UNIT_POWER = re.compile(r"(?<=[A-Za-z])\^(?:\{(-?\d)\}|(-?\d))")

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
    text = re.sub(r"(?<!\d)\uff0e", ". ", text).translate(_PUNCTUATION).translate(FULL_WIDTH)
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
    text = _LOOSE_MINUS.sub(" -", _MINUS.sub("-", _UNIT_POWER.sub(_raised, text)))
    text = _GROUPS_IN_PROSE.sub(lambda groups: groups[0].replace(" ", ""), text)
    if european:  # 1.250 is a whole number there, and 1,250 is written for either value
        text = _EITHER_MARK.sub(lambda n: f"{n[1]}{'' if n[2] == '.' else ':'}{n[3]}", text)
    text = _DECIMAL_COMMA.sub(lambda number: number[0].replace(".", "").replace(",", "."), text)
    return with_exponents(text, prompt)


def _raised(power: re.Match[str]) -> str:
    """So that the 2 of m^2 is no number."""
    return {"2": "²", "3": "³"}.get(power[1] or power[2], "")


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
