"""Chooses the program to run from the pieces of a reply. The tests play no part in the choice."""

import ast
import builtins
import functools
import re
import textwrap
from collections.abc import Iterator
from types import CodeType

from .names import DEFINITIONS, bound_names

_FILE = "<answer>"
_IMPORTS = (ast.Import, ast.ImportFrom)
_ASSIGNMENTS = (ast.Assign, ast.AnnAssign)
_STATEMENT_START = re.compile(
    r"(?:async )?def \w+ ?\(|class \w+[(:]|import \w|from [\w.]+ import |@\w|assert\b"
    r"|[A-Za-z_][\w.,\[\] ]{0,80}+(?:: [^=]{1,80}+)?[-+*]?= "
)
CODE_LINE = re.compile(r"^[ \t]*+(?:(?:async )?def \w++ ?\(|class \w++[(:]|return\b)", re.MULTILINE)
_CONTINUATION = re.compile(r"$|[\s)\]}#]|(?:else|elif|except|finally)\b.*:")
_MOST_JOINED_CHUNKS = 30


def assemble(
    fenced: tuple[str, ...], unfenced: str, function: str | None, signature: str, tested: set[str]
) -> CodeType | None:
    """The last piece that defines the function, with what it and the tests need from the others.

    None if the reply holds no code.
    """
    sources = [textwrap.dedent(block) if block[0].isspace() else block for block in fenced]
    if len(sources) == 1 and not unfenced and _defines(sources[0], function):
        return compile(sources[0], _FILE, "exec")
    if unfenced:
        sources.insert(0, _without_prose(unfenced))

    trees = [tree for source in sources if (tree := _parse(source)) and tree.body]
    defining = [tree for tree in trees if function in bound_names(tree.body)]
    # An example of use may import the function, and an outline may leave its body out.
    defining.sort(key=lambda tree: _implements(tree.body, function))
    if defining:
        return _with_helpers(defining[-1], trees, tested)
    if broken := [source for source in (unfenced, *sources) if _defines(source, function)]:
        return compile(broken[-1], _FILE, "exec")  # for its syntax error
    if signature and (completed := _as_body([unfenced, *fenced], signature)):
        return _with_helpers(completed, trees, tested)
    if not fenced and all(_is_prose(node) for tree in trees for node in tree.body):
        return compile(unfenced, _FILE, "exec") if CODE_LINE.search(unfenced) else None
    if not trees:
        return compile(sources[-1], _FILE, "exec")
    with_definitions = [tree for tree in trees if _has_definition(tree)]
    return _with_helpers((with_definitions or trees)[-1], trees, tested)


def _defines(source: str, function: str | None) -> bool:
    return function is not None and f"\ndef {function}(" in f"\n{source}"


def _is_prose(node: ast.stmt) -> bool:
    """`Sorry` and `Answer: 42` happen to be Python."""
    if isinstance(node, ast.Expr):
        return not isinstance(node.value, ast.Call | ast.Lambda)
    return isinstance(node, ast.AnnAssign) and node.value is None


def _has_definition(tree: ast.Module) -> bool:
    return any(isinstance(node, DEFINITIONS) for node in tree.body)


def _implements(statements: list[ast.stmt], function: str | None) -> bool:
    for node in statements:
        if isinstance(node, DEFINITIONS) and node.name == function:
            if not all(map(_is_filler, node.body)):
                return True
        elif isinstance(node, _ASSIGNMENTS) and function in bound_names([node]):
            return True
    return False


def _is_filler(node: ast.stmt) -> bool:
    is_constant = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_constant or isinstance(node, ast.Pass)


@functools.cache  # a reply that loops repeats itself
def _parse(source: str) -> ast.Module | None:
    try:
        tree = ast.parse(source, _FILE)
        compile(tree, _FILE, "exec")  # only this rejects a `return` outside a function
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    return tree


def _with_helpers(main: ast.Module, trees: list[ast.Module], tested: set[str]) -> CodeType:
    """Adds the other pieces' imports, definitions and constants that `main` or the tests need."""
    offered = [
        node
        for tree in trees
        if tree is not main
        for node in tree.body
        if isinstance(node, DEFINITIONS + _IMPORTS + _ASSIGNMENTS)
    ]
    bindings = [(name, node) for node in offered for name in bound_names([node])]
    latest = dict(bindings) | {name: node for name, node in bindings if _implements([node], name)}
    own = bound_names(main.body) | set(vars(builtins))

    def needed(names: set[str]) -> set[ast.stmt]:
        taken: set[ast.stmt] = set()
        while found := {latest[name] for name in names & latest.keys()} - taken:
            taken |= found
            names = {name for node in found for name in _free_names(node)} - own
        return taken

    # "*" stands for `from math import *`.
    before = needed({name for node in main.body for name in _free_names(node)} - own | {"*"})
    later = trees[trees.index(main) + 1 :] if main in trees else []
    corrected = {
        name
        for tree in later
        for name in tested
        if _implements([node for node in tree.body if isinstance(node, DEFINITIONS)], name)
    }
    after = needed(tested - own | corrected) - before
    future = [node for node in main.body if getattr(node, "module", None) == "__future__"]
    rest = [node for node in main.body if node not in future]
    imports = [node for node in rest if isinstance(node, _IMPORTS)] if before else []
    body = [*future, *imports, *(node for node in offered if node in before), *rest]
    body += [node for node in offered if node in after]
    return compile(ast.Module(body, []), _FILE, "exec")


def _free_names(statement: ast.stmt) -> set[str]:
    read: set[str] = set()
    local: set[str] = set()
    for node in ast.walk(statement):
        if isinstance(node, ast.Name):
            (read if isinstance(node.ctx, ast.Load) else local).add(node.id)
        elif isinstance(node, ast.arg):
            local.add(node.arg)
        elif isinstance(node, (*DEFINITIONS, ast.alias)):
            local |= bound_names([node])
    return read - local


def _as_body(pieces: list[str], signature: str) -> ast.Module | None:
    head = signature.rstrip() + "\n"
    for piece in reversed(pieces):
        if not re.search(r"\b(?:return|yield)\b", piece):
            continue
        indented = re.split(r"\n(?=[^\s#])", piece, maxsplit=1)[0]  # without the prose after it
        # The last form is for a reply that lost the indentation of its first line only.
        for body in (piece, textwrap.indent(piece, "    "), indented, "    " + indented):
            if (tree := _parse(head + body)) and not _defines_only(body):
                return tree
    return None


def _defines_only(body: str) -> bool:
    """Whether this is a whole function under another name, and so no body."""
    tree = _parse(body)
    return tree is not None and _has_definition(tree)


def _without_prose(text: str) -> str:
    whole = textwrap.dedent(text)
    return whole if _parse(whole) else "\n".join(_statements(whole))


def _statements(text: str) -> Iterator[str]:
    chunks: list[list[str]] = [[]]  # each an unindented line and the lines that continue it
    for line in text.split("\n"):
        if not _CONTINUATION.match(line):
            chunks.append([])
        chunks[-1].append(line)
    texts = ["\n".join(chunk) for chunk in chunks]
    start = 0
    while start < len(texts):
        end = start + 1
        if _STATEMENT_START.match(texts[start]):
            # A decorator, or a string with unindented lines, spans several chunks.
            for stop in range(end, min(len(texts), start + _MOST_JOINED_CHUNKS) + 1):
                if _parse(statement := "\n".join(texts[start:stop])):
                    yield statement
                    end = stop
                    break
        start = end
