"""What gold answers and replies share in the way they write a formula."""

import re

FUNCTIONS = "sqrt|pi|ln|log|exp|(?:arc)?(?:sin|cos|tan)|sec|csc|cot"
_BRACE = re.compile(r"\\.|[{}]")


def closing_brace(text: str) -> int | None:
    """Where the brace that was opened just before the text is closed."""
    depth = 1
    for brace in _BRACE.finditer(text):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if depth == 0:
            return brace.start()
    return None
