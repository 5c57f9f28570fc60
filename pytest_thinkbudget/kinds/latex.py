"""Rewrites a formula into LaTeX of which math-verify drops or misreads nothing."""

import re
from typing import NamedTuple

from pytest_thinkbudget.kinds.numerals import ascii_signs, plain_values, with_exponents
from pytest_thinkbudget.kinds.units import is_known, unit_after

FUNCTIONS = "sqrt|pi|ln|log|exp|(?:arc)?(?:sin|cos|tan)|sec|csc|cot"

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


class Formula(NamedTuple):
    """With its unit, and the marks that change what its digits mean, set apart."""

    latex: str
    half_of_day: str | None = None
    clock: str | None = None
    base: str | None = None
    unit: str | None = None  # if it is a known one


def plain_latex(written: str) -> Formula:
    latex = ascii_signs(written).translate(_SYMBOLS).strip()
    if half := _HALF_DAY.search(latex):
        latex = latex[: half.start()]
    clock, base = _CLOCK.fullmatch(latex), _BASE.fullmatch(latex)
    worded = _SCALE_TEXT.sub(r" \1", latex)
    if (scaled := with_exponents(worded)) != worded:
        latex = scaled
    words = _UNIT.search(latex)
    unit = known_unit(words[0]) if words else "$" if latex.startswith("\\$") else None
    if re.search(r"\^\{?\\circ\}? *$", latex := _UNIT.sub("", latex)):
        unit = unit or "°"
    for pattern, replacement in _REWRITES:
        latex = pattern.sub(replacement, latex)
    latex = _GROUPED.sub(lambda m: m[0].replace(",", "") if m["number"] else m[0], latex)
    return Formula(
        latex.strip(),
        half_of_day=f"{half[1].lower()}.m." if half else None,
        clock=clock[1] if clock else None,
        base=base[1] if base and base[1] != "10" else None,
        unit=unit,
    )


def known_unit(words: str) -> str | None:
    unit = unit_after(plain_values(re.sub(_SPACE, " ", words)).strip())
    return unit if unit and is_known(unit) else None
