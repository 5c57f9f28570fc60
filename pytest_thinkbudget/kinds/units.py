"""The units in which numbers are given. Each has one name, and none is converted to another."""

import re

# Each line is one unit's spellings, its name first. A word may also end in an s.
_SPELLINGS = """
$ usd dollar buck | ¢ cent | € eur euro | £ gbp | ¥ yen yuan 元 | % percent pct
mm millimeter millimetre | cm centimeter centimetre | m meter metre | km kilometer kilometre
inch inches | ft foot feet | yd yard | mi mile | mg milligram | g gram | kg kilogram kilo
lb pound | oz ounce | tonne | ml milliliter millilitre | l liter litre | gal gallon
ms millisecond | s sec second | min minute | h hr hour | day | week | month | year yr
° degree deg | °c celsius | °f fahrenheit | rad radian | km/h kph kmh | mi/h mph
kb kilobyte | mb megabyte | gb gigabyte | tb terabyte | w watt | kw kilowatt | kwh | v volt
j joule | kj kilojoule | cal calorie | kcal | hz hertz | khz | mhz | ghz | mol mole
"""
_NAMES = {
    spelling: unit.split()[0]
    for unit in re.split(r"[|\n]", _SPELLINGS.strip())
    for spelling in unit.split()
}
_POWERS = {"square": "²", "sq": "²", "cubic": "³"}
_WORD = r"(?:[%¢$€£¥]|°?[^\W\d_²³]+|°)"
_UNIT = re.compile(
    rf"(?i)[\s*}})]{{0,4}}(?:degrees? (?=celsius|fahrenheit|[CF]\b)(?P<degrees>))?"
    rf"(?:(?P<power>square|sq|cubic)\.? )?(?P<word>{_WORD})(?P<raised>[²³])?"
    rf"(?:(?:/| per | an? (?=hour))(?P<per>{_WORD}[²³]?))?"
)
# What follows a number in a sentence without being its unit.
_NO_UNIT = re.compile(
    r"(?i)a|an|and|or|as|at|because|since|so|but|each|for|from|in|is|was|if|left|more|less|of|on"
    r"|per|the|to|total|which|with|when|after|before|altogether|overall"
)


def unit_after(text: str) -> str | None:
    """The name of the unit with which a text begins, or else the word that stands in its place."""
    found = _UNIT.match(text)
    if found is None or _NO_UNIT.fullmatch(found["word"]):
        return None
    word = f"°{found['word'][0]}" if found["degrees"] is not None else found["word"]
    unit = _name(word) + (_POWERS.get((found["power"] or "").lower()) or found["raised"] or "")
    per = found["per"] and _name(found["per"])
    # "$5 per day" is an amount of dollars, but "5 km per hour" is no length.
    return f"{unit}/{per}" if per and is_known(per) and unit not in "$¢€£¥%" else unit


def is_known(unit: str) -> bool:
    return all(part.rstrip("²³") in _NAMES for part in unit.split("/"))


def split_unit(gold: str) -> tuple[str, str | None]:
    """A gold answer's number, and its unit if that is a known one. The s of 1990s is none."""
    if sign := re.search(r"[$€£¥%]", gold[:200]):
        return gold, sign[0]
    if noted := re.fullmatch(r"(-?[\d.,/]+) \(([^\W\d][^()\d]*)\)", gold[:200]):  # 9 (apples)
        return noted[1], split_unit(f"1 {noted[2]}")[1]
    found = re.fullmatch(r"(.*\d)( ?[^\d\s][^\d]+|°| [^\d\s])", gold[:200])
    unit = found and _UNIT.fullmatch(found[2]) and unit_after(found[2])
    return (found[1], unit) if found and unit and is_known(unit) else (gold, None)


def _name(word: str) -> str:
    word = word.lower()
    return _NAMES.get(word) or _NAMES.get(word.removesuffix("s"), word)
