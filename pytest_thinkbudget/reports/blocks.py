"""A text report as a list of blocks, and their layout for a terminal and for Markdown."""

import re
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass

from tabulate import tabulate

from pytest_thinkbudget.reports.snippets import Snippet

WIDTH = 100


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Table:
    headers: list[str]  # a line break marks where the terminal may fold one
    rows: list[list[str]]
    text_columns: int = 1  # these come first and align left; numbers align right

    @property
    def alignment(self) -> list[str]:
        return ["left" if at < self.text_columns else "right" for at in range(len(self.headers))]


Block = Heading | Table | Snippet | str


def printable(text: str) -> str:
    """Spells out control characters, so that a name cannot move the cursor or start a line."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def as_terminal(blocks: Iterable[Block]) -> list[str]:
    lines: list[str] = []
    for block in blocks:
        if isinstance(block, Heading):
            lines += ["", *_wrapped(f"== {block.text}")]
        elif isinstance(block, Table):
            lines += _terminal_table(block)
        elif isinstance(block, Snippet):
            # Code is never folded: that would break it.
            code = [f"    {printable(line)}" for line in block.code.split("\n")]
            lines += [*_wrapped(f"{block.title}:", "  "), *code]
        else:
            lines += _wrapped(block) or [""]
    return lines


def _wrapped(text: str, indent: str = "") -> list[str]:
    return textwrap.wrap(
        printable(text),
        WIDTH,
        initial_indent=indent,
        subsequent_indent="  ",
        break_on_hyphens=False,
    )


def _terminal_table(table: Table) -> list[str]:
    # As ordinary rows, since tabulate pads a real header by more than 100 columns can spare.
    folded = [header.rpartition("\n") for header in table.headers]
    head = [[top for top, _, _ in folded], [bottom for _, _, bottom in folded]]
    rows = [[printable(cell) for cell in row] for row in (*filter(any, head), *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    room = WIDTH - sum(width + 2 for width in widths[1:])
    cells = [[name if len(name) <= room else "", *others] for name, *others in rows]
    text = tabulate(cells, tablefmt="plain", colalign=table.alignment, disable_numparse=True)
    lines = []
    for (name, *_), line in zip(rows, text.split("\n"), strict=True):
        # A name that is too long for its column stays whole, on a line above its figures.
        lines += [*_wrapped(name), line] if len(name) > max(room, 0) else [line]
    return [line for line in lines if line.strip()]


def as_markdown(blocks: Iterable[Block]) -> str:
    return "\n\n".join(filter(None, map(_markdown, blocks))) + "\n"


def _markdown(block: Block) -> str:
    if isinstance(block, Heading):
        return f"### {_escaped(block.text)}"
    if isinstance(block, Table):
        return tabulate(
            [[_escaped(cell) for cell in row] for row in block.rows],
            [_escaped(header.replace("-\n", "-").replace("\n", " ")) for header in block.headers],
            tablefmt="pipe",
            colalign=block.alignment,
            disable_numparse=True,
        )
    if isinstance(block, Snippet):
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", block.code))])
        return f"{_escaped(block.title)}:\n\n{fence}{block.language}\n{block.code}\n{fence}"
    return re.sub(r"^([0-9]+(?=[.)])|(?=[-+=]))", r"\1\\", _escaped(block).strip())


def _escaped(text: str) -> str:
    text = re.sub(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(text))
    # A word joiner keeps a posted summary from linking to a site or notifying a person.
    return re.sub(r"@(?=\w)|:(?=//)|(?<=www)(?=\.)", r"\g<0>&#8288;", text)
