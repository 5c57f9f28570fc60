"""Which names a piece of Python binds, and which it reads."""

import ast
from collections.abc import Iterable

TEST_FILE = "<test>"  # the file name of all the task's own code
DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def bound_names(statements: Iterable[ast.AST]) -> set[str]:
    """The names that these statements bind in their own scope."""
    names = set()
    for node in statements:
        if isinstance(node, DEFINITIONS):
            names.add(node.name)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif not isinstance(node, ast.expr) or isinstance(getattr(node, "ctx", None), ast.Store):
            names |= bound_names(ast.iter_child_nodes(node))
    return names


def read_names(source: str) -> tuple[set[str], set[str]]:
    """The names that it reads in any scope, and those of them that are global."""
    import symtable  # few children need it

    read, from_module = set(), set()
    scopes = [symtable.symtable(source, TEST_FILE, "exec")]
    for scope in scopes:
        scopes += scope.get_children()
        for symbol in scope.get_symbols():
            if symbol.is_referenced():
                read.add(symbol.get_name())
                if symbol.is_global():
                    from_module.add(symbol.get_name())
    return read, from_module
