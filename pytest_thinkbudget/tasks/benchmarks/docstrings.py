"""Turns the examples in a function's docstring into asserts. Nothing here runs them."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress

from pytest_thinkbudget.kinds.asserts import parse_python

# A string, a number, a word or a sign.
_TOKEN = re.compile(r"""'(?:\\.|[^'\\\n])*'|"(?:\\.|[^"\\\n])*"|-?\d+(?:\.\d+)?|\w+|\S""")
_GIVES = re.compile(
    r" *(?:(?P<arrow>(?:# *)?(?:=+>|->|➞|==?|(?:should\s+)?returns?\b))|#[^\n]*)?\s*"
)
_ARITHMETIC = re.compile(r"[-+*/\d ()]+= *(?=-?\d)")
_PROSE = re.compile(
    r"(?:\b[Ff]or|\bInput ?:?)\s+(?P<given>(?:(?!\b[Ff]or\b|\bInput\b).){1,400}?)"
    r"(?:\bOutput ?:|\b(?:output|result) should be)\s*",
    re.DOTALL,
)
_WORDS = {"true": "True", "false": "False"}
_DEPTH_CHANGE = dict.fromkeys("([{", 1) | dict.fromkeys(")]}", -1)
_NO_VALUE = object()


def docstring_asserts(signature: str) -> list[str]:
    """One assert for each example, from the source of a function that ends at its docstring."""
    function = parse_python(signature).body[0]
    if not isinstance(function, ast.FunctionDef):
        return []
    # The source, not the string's value, in which a "\n" inside an example is a real line break.
    text = signature.partition("\n")[2]
    parameters = [argument.arg for argument in function.args.args]
    examples = [*_call_examples(text, function.name), *_prose_examples(text)]
    asserts = [
        f"assert {function.name}({', '.join(map(repr, arguments))}) == {result!r}"
        for arguments, result in examples
        if len(arguments) == len(parameters)
    ]
    return list(dict.fromkeys([*asserts, *_rounded_examples(text, function.name)]))


def _call_examples(text: str, name: str) -> Iterator[tuple[list[object], object]]:
    """`f(1) == 2`, `f(1) -> 2`, `f(1) returns 2`, doctests and their like."""
    # A few docstrings call their function by an earlier name.
    called = name if f"{name}(" in text.replace(f"{name}()", "") else r"[a-z]+_\w+"
    for call in re.finditer(rf"(?<![\w(]){called} ?(?=\()", text):
        source = _value_source(text, call.end())
        arguments = _literal(f"[{source[1:-1]}]")
        if arguments is _NO_VALUE and re.fullmatch(r"\([a-z]+\)", source):
            arguments = [source[1:-1]]  # is_happy(abcd), with its quotes left out
        gives = _GIVES.match(text, call.end() + len(source))
        if not (gives and isinstance(arguments, list)):
            continue
        line = text[text.rfind("\n", 0, call.start()) + 1 : call.start()]
        is_doctest = ">>>" in line
        if not (is_doctest or gives["arrow"]):
            continue
        if is_doctest and text.startswith((">>>", '"""'), gives.end()):
            yield arguments, None  # a doctest shows nothing for None
        elif (result := _result(text, gives.end())) is not _NO_VALUE:
            yield arguments, result


def _rounded_examples(text: str, name: str) -> Iterator[str]:
    for call, result in re.findall(rf">>> (round\({name}\([^#\n]*\)).*\n\s*(-?[\d.]+)", text):
        yield f"assert {call} == {result}"


def _prose_examples(text: str) -> Iterator[tuple[list[object], object]]:
    """`For n = 1 the output should be 2`, and `Input: n = 1` above `Output: 2`."""
    for example in _PROSE.finditer(text):
        given = example["given"]
        starts = [name.end() for name in re.finditer(r"\b\w+ ?[=:] *(?=\S)", given)] or [0]
        arguments = [_literal(_value_source(given, start)) for start in starts]
        result = _result(text, example.end())
        if _NO_VALUE not in [*arguments, result]:
            yield arguments, result


def _result(text: str, start: int) -> object:
    while working := _ARITHMETIC.match(text, start):  # 19 - 5 - 6 = 8
        start = working.end()
    source = _value_source(text, start)
    if re.match(r" *[-+*/]|\w", text[start + len(source) :]):
        return _NO_VALUE  # only the start of a formula, or a string with a quote too many
    return _literal(_WORDS.get(source, source))


def _value_source(text: str, start: int) -> str:
    """The one value that begins at `start`, up to its closing bracket."""
    depth = 0
    for token in _TOKEN.finditer(text, start):
        depth += _DEPTH_CHANGE.get(token[0], 0)
        if depth <= 0:
            return text[start : token.end()]
    return ""


def _literal(source: str) -> object:
    with suppress(SyntaxError, ValueError, TypeError):
        [statement] = parse_python(source.strip()).body
        if isinstance(statement, ast.Expr):
            return ast.literal_eval(statement.value)
    return _NO_VALUE
