"""Numbers as people and models write them, in gold answers and in replies alike."""

import re
from fractions import Fraction

SIGNIFICANT_DIGITS = 12  # enough to tell answers apart, too few to see a float's rounding
FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}  # to ASCII, for `translate`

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
    text = _ACCOUNTING.sub(r"-\1", plain_numerals(text).strip())
    text = f"-{text[:-1]}" if re.fullmatch(r"[\d,]+\.\d+-", text) else text
    text = text.strip("$€£¥ ").removesuffix("%").removeprefix("+").strip()
    if _SPACED_GROUPS.fullmatch(text):
        text = text.replace(" ", "")
    match = NUMBER.fullmatch(text)
    return number_text(match) if match else None
