"""Rewrites a formula into LaTeX of which math-verify drops or misreads nothing."""

import re

from pytest_thinkbudget.grading.spellings import ascii_signs, with_exponents
from pytest_thinkbudget.tasks.formulas import FUNCTIONS

_SYMBOLS = str.maketrans(
    {"π": r"\pi ", "\u00d7": r"\times ", "·": r"\cdot ", "÷": r"\div ", "∞": r"\infty "}
    | {"≤": r"\le ", "≥": r"\ge ", "±": r"\pm ", "°": r"^\circ ", "\u222a": r"\cup "}
    | {"√": r"\sqrt ", "∛": r"\sqrt[3] ", "\u2013": "-"}
)
_TEXT = r"\\(?:text[a-z]{0,4}|mbox|mathrm) ?"
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (rf"(?<![\\A-Za-z{{])({FUNCTIONS})(?![A-Za-z])", r"\\\1"),
        (r"(\\sqrt(?:\[3\])?) ?\(((?:[^()]|\([^()]*\))*)\)", r"\1{\2}"),
        (r"(\\sqrt(?:\[3\])?) (\d+(?:\.\d+)?|[a-z]\b)", r"\1{\2}"),
        (rf"^(?:{_TEXT}\{{)?(\d+)\^?\{{?(?:{_TEXT})?\{{?(?:st|nd|rd|th)\}}*$", r"\1"),
        (r"(?<=\d)(?:\{,\}|,\\! ?|\\[, ])(?=\d{3}(?!\d))", ""),
        (r"(?<=\d)\{,\}(?=\d)", "."),
        (r"(?<=\d)e([-+]\d+|\d+)$", r"\\times 10^{\1}"),
        (r"(?<![\d.])\.(?=\d)", "0."),
    ]
]
# Inside brackets a comma separates: (12,102) is a pair.
_GROUPED = re.compile(
    r"[(\[][^()\[\]]*[)\]]|\\\{.*?\\\}|(?<![\d.,])(?P<number>[1-9]\d{0,2}(?:,\d{3})+)(?!,?\d)"
)
_SPACE = r"(?:[ ~]|\\[,;: ])"
_UNIT = re.compile(
    rf"(?<=[\w}})]){_SPACE}{{0,3}}(?:{_TEXT}\{{(?![ie]\}})[^{{}}\d]+\}}(?:\^\{{?\d\}}?)?/?){{1,3}}$"
    rf"|(?<=[\d}}])(?: (?!(?:{FUNCTIONS})\b)(?:[A-Za-z]{{2,}}|[gms])(?:\^\{{?\d\}}?)?){{1,3}}$"
)
_SCALE_TEXT = re.compile(rf"(?<=\d){_SPACE}?{_TEXT}\{{ ?([^{{}}]+)\}}$")
_CLOCK = re.compile(r"0?(\d{1,2}(?::[0-5]\d){1,2})")
_HALF_DAY = re.compile(
    rf"(?i)(?<=\d){_SPACE}?(?:{_TEXT}\{{ ?|(?<= )|(?=[ap]\.))([ap])\.? ?m\.?\}}?$"
)
_BASE = re.compile(r"\d[\dA-F.]*_\{?(\d+)\}?")


def plain_latex(formula: str) -> tuple[str, dict[str, str]]:
    """The formula without its unit, and the marks that change what its digits mean."""
    formula = ascii_signs(formula).translate(_SYMBOLS).strip()
    marks = {}
    if half := _HALF_DAY.search(formula):
        marks["half of the day"], formula = f"{half[1].lower()}.m.", formula[: half.start()]
    if clock := _CLOCK.fullmatch(formula):
        marks["clock"] = clock[1]
    if (base := _BASE.fullmatch(formula)) and base[1] != "10":
        marks["base"] = f"base {base[1]}"
    worded = _SCALE_TEXT.sub(r" \1", formula)
    if (scaled := with_exponents(worded)) != worded:
        formula = scaled
    formula = _UNIT.sub("", formula)
    for pattern, replacement in _REWRITES:
        formula = pattern.sub(replacement, formula)
    formula = _GROUPED.sub(lambda m: m[0].replace(",", "") if m["number"] else m[0], formula)
    return formula.strip(), marks
