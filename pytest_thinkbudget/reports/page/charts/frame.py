"""What every chart carries, so that it can be pasted anywhere and still be read rightly."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args
from unicodedata import east_asian_width

from markupsafe import Markup

from pytest_thinkbudget.analysis.summary import PolicyRow, SuiteSummary, Summary
from pytest_thinkbudget.reports import wording
from pytest_thinkbudget.reports.blocks import printable
from pytest_thinkbudget.reports.page.rendering import render

CELL_PX = 7.3  # one character of 12 px monospace, in the widest of the usual fonts
_PROSE_CELL_PX = 6.5  # a generous mean for a character of 12 px sans-serif
LINE_PX = 16
MARGIN_PX = 16
PHONE_PX = 364

Role = Literal["recommended", "best_fixed", "fixed", "adaptive", "baseline"]
ROLES = get_args(Role)  # those that matter most come first


def cells(text: str) -> int:
    """Its width in a monospace font, where an East Asian character takes two cells."""
    if text.isascii():
        return len(text)
    return sum(2 if east_asian_width(each) in "WF" else 1 for each in text)


def width_px(text: str) -> float:
    return cells(text) * CELL_PX


def fold(text: str, line_cells: int, most_lines: int = 3) -> list[str]:
    """Breaks after a comma, a space or a plus where it can. An ellipsis stands for the rest."""
    rest = printable(text[: line_cells * most_lines + 1])
    lines: list[str] = []
    while cells(rest) > line_cells:
        line = rest[:line_cells]
        while cells(line) >= line_cells:
            line = line[:-1]
        if len(lines) + 1 == most_lines:
            return [*lines, line + "\N{HORIZONTAL ELLIPSIS}"]
        end = max(line.rfind(mark, len(line) // 2) for mark in ", +") + 1 or len(line)
        lines.append(rest[:end])
        rest = rest[end:]
    return [*lines, rest]


@dataclass(frozen=True)
class Frame:
    title: list[str]
    width: int
    source: list[str]  # the suite and the model
    warnings: list[str]
    footnotes: list[str]

    @property
    def title_bottom(self) -> int:
        return 11 + 19 * len(self.title)

    @property
    def top(self) -> int:
        """Where the drawing may start."""
        return self.title_bottom + 14 + LINE_PX * (len(self.source) + len(self.warnings))

    def draw(self, template: str, bottom_px: float, **values: object) -> Markup:
        """`bottom_px` is where the drawing ends and the footnotes start."""
        return render(
            template,
            frame=self,
            footer=bottom_px,
            height=bottom_px + LINE_PX * len(self.footnotes) + MARGIN_PX,
            margin=MARGIN_PX,
            line_px=LINE_PX,
            width_px=width_px,
            **values,
        )


def role(row: PolicyRow, suite: SuiteSummary) -> Role:
    if not row.deployable:
        return "baseline"
    if row.policy == suite.recommended:
        return "recommended"
    if row.policy == suite.best_fixed:
        return "best_fixed"
    return "fixed" if row.kind == "fixed" else "adaptive"


def role_words(suite: SuiteSummary) -> dict[Role, str]:
    is_both = suite.recommended == suite.best_fixed
    return {
        "recommended": wording.choice_label(suite) + (", best fixed" if is_both else ""),
        "best_fixed": "best fixed budget",
        "fixed": "fixed budget",
        "adaptive": "adaptive policy",
        "baseline": "not deployable",
    }


def marked_name(row: PolicyRow) -> str:
    return f"{row.policy} \N{DAGGER}" if row.caveat else row.policy


def frame(
    title: str,
    width: int,
    summary: Summary,
    suite: SuiteSummary,
    rows: Sequence[PolicyRow],
    *,
    shows_joules: bool,
    notes: Sequence[str],
) -> Frame:
    source = [f"{fold(suite.title, 60, 1)[0]}: {wording.suite_sentence(suite)}"]
    if summary.samples > 1:
        source.append(f"{summary.samples:,} samples a task")
    if summary.model:
        source += fold(summary.model, 100, 1)
    footnotes = ["Policies are replayed from recorded replies.", *notes]
    if shows_joules:
        footnotes += wording.joules_sentences(rows)
    for caveat in dict.fromkeys(row.caveat for row in rows if row.caveat):
        footnotes.append(f"\N{DAGGER} Cannot be recommended: {caveat}.")

    def folded(texts: list[str], cell_px: float) -> list[str]:
        line_cells = int((width - 2 * MARGIN_PX) / cell_px)
        return [line for text in texts for line in fold(text, line_cells, 6)]

    return Frame(
        title=folded([title], 1.35 * _PROSE_CELL_PX),
        width=width,
        source=folded([", ".join(source)], CELL_PX),
        warnings=folded(wording.warnings(summary), _PROSE_CELL_PX),
        footnotes=folded(footnotes, _PROSE_CELL_PX),
    )
