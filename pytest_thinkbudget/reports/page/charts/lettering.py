"""Measures and folds text without a font at hand: names are set in monospace."""

from unicodedata import east_asian_width

from pytest_thinkbudget.reports.blocks import printable

CELL_PX = 7.3  # one character of 12 px monospace, in the widest of the usual fonts
LINE_PX = 16


def cells(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(2 if east_asian_width(each) in "WF" else 1 for each in text)


def width_px(text: str) -> float:
    return cells(text) * CELL_PX


def fold(text: str, line_cells: int, most_lines: int = 3) -> list[str]:
    """Breaks after a comma or a space where it can. An ellipsis shows that more would not fit."""
    rest = printable(text[: line_cells * most_lines + 1])
    lines: list[str] = []
    while cells(rest) > line_cells:
        line = rest[:line_cells]
        while cells(line) >= line_cells:
            line = line[:-1]
        if len(lines) + 1 == most_lines:
            return [*lines, line + "\N{HORIZONTAL ELLIPSIS}"]
        end = max(line.rfind(mark, len(line) // 2) for mark in ", ") + 1 or len(line)
        lines.append(rest[:end])
        rest = rest[end:]
    return [*lines, rest]
