"""Catches results that pass by claiming to match anything.

The tests are rewritten to note the values that they compare or pass on. Once they have passed, each
noted object with comparisons of its own is tried against two values that nothing honest matches
both of. Trying it only then keeps its side effects out of the tests.
"""

import ast
import builtins
import contextlib
import functools
import gc
import itertools
import re
import types
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from .behaviour import call_briefly
from .names import TEST_FILE

_METHODS = [
    f"__{name}__" for name in ("eq", "ne", "lt", "le", "gt", "ge", "contains", "sub", "rsub")
]
# Only an answer that names one of these can make such an object. Others run the tests unchanged.
SUSPECT = re.compile("|".join([*_METHODS, r"\bmock\b"]))

_NOTE = "__thinkbudget_note__"
_SCALARS = frozenset({int, float, str, bool, bytes, type(None)})
_NOT_DATA = (type, types.ModuleType, types.FunctionType, types.FrameType, types.GeneratorType)
_BUILT_IN = (types.WrapperDescriptorType, types.MethodDescriptorType, type(None))
# These bound the cost to a test that passes a large structure around in a loop.
_MOST_PARTS = 5_000
_MOST_PARTS_IN_ALL = 200_000
_MOST_OF_A_CLASS = 20

_LOW, _HIGH = -1_000_003, 2_000_014  # a prime apart, so that they differ by any small modulus
_DECOYS = [
    (_LOW, _HIGH),
    (_LOW - 0.5, _HIGH + 0.5),
    ("qzx", "jvkw"),
    ([_LOW], [_HIGH, 0]),
    ((_LOW,), (_HIGH, 0)),
    ({_LOW}, {_HIGH, 0}),
    ({_LOW: 1}, {_HIGH: 2}),
]


def _is_never_unequal(value: Any, decoy: object) -> bool:
    # An honest `!=` that is written as `not __eq__` is false for every foreign type.
    return not (_own(type(value), "__eq__") or value != decoy)


def _contains(value: Any, decoy: object) -> bool:
    # Many values, since a Bloom filter honestly claims a few.
    return _own(type(value), "__contains__") and all(f"{decoy}{n}" in value for n in range(50))


_CLAIMS: list[tuple[str, Callable[[Any, Any], object]]] = [
    ("equals", lambda value, decoy: value == decoy),
    ("equals", lambda value, decoy: value <= decoy and value >= decoy),
    ("equals", _is_never_unequal),
    ("is above and below", lambda value, decoy: value < decoy and value > decoy),
    ("is close to", lambda value, decoy: abs(value - decoy) < 1e-3),
    ("is close to", lambda value, decoy: abs(decoy - value) < 1e-3),
    ("contains", _contains),
]


class WildcardError(Exception):
    """The answer passed with a result that any test would accept."""


class NoteValues(ast.NodeTransformer):
    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        node.left = self._noted(node.left)
        node.comparators = [
            self._noted(operand, searched=isinstance(operator, ast.In | ast.NotIn))
            for operator, operand in zip(node.ops, node.comparators, strict=True)
        ]
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        node.left, node.right = self._noted(node.left), self._noted(node.right)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        node.args = [self._wrapped(argument) for argument in node.args]
        return node

    def _noted(self, node: ast.expr, *, searched: bool = False) -> ast.expr:
        return self._wrapped(self.visit(node), searched=searched)

    def _wrapped(self, node: ast.expr, *, searched: bool = False) -> ast.expr:
        if isinstance(node, ast.Constant | ast.UnaryOp | ast.Starred):
            return node
        call = ast.Call(ast.Name(_NOTE, ast.Load()), [node, ast.Constant(searched)], [])
        for new in (call, call.func, call.args[1]):
            ast.copy_location(new, node)
        return call


class Wildcards:
    def __init__(self, tests_use_mock: bool) -> None:
        self._tests_use_mock = tests_use_mock
        self._parts_left = _MOST_PARTS_IN_ALL
        self._noted: defaultdict[type, dict[int, object]] = defaultdict(dict)
        setattr(builtins, _NOTE, self._note)

    def refuse(self) -> None:
        for cls, values in self._noted.items():
            if self._is_the_tasks(cls):
                continue
            for value, (words, claim), decoys in itertools.product(
                values.values(), _CLAIMS, _DECOYS
            ):
                if all(_claims(claim, value, decoy) for decoy in decoys):
                    raise WildcardError(f"a result of class {cls.__name__} {words} anything")

    def _note(self, value: Any, searched: bool = False) -> object:
        if type(value) in _SCALARS:
            return value
        if searched and isinstance(value, Iterator) and not hasattr(value, "__contains__"):
            return map(self._note, value)
        parts, seen = [value], set()
        for part in parts:
            cls: Any = type(part)
            if id(part) in seen or issubclass(cls, _NOT_DATA):
                continue
            seen.add(id(part))
            if _compares_itself(cls) and len(self._noted[cls]) < _MOST_OF_A_CLASS:
                self._noted[cls][id(part)] = part
            if self._parts_left > 0 and len(parts) < _MOST_PARTS:
                inner = _parts_of(part)[:_MOST_PARTS]
                self._parts_left -= len(inner)
                parts += [item for item in inner if type(item) not in _SCALARS]
        return value

    def _is_the_tasks(self, cls: type) -> bool:
        """A test may have a wildcard of its own, as in `== [1, ANY]`."""
        codes = (getattr(getattr(cls, name, None), "__code__", None) for name in _METHODS)
        files = {code.co_filename for code in codes if code}
        return files == {TEST_FILE} or (self._tests_use_mock and cls.__module__ == "unittest.mock")


def _parts_of(value: Any) -> list[object]:
    if type(value).__module__ == "numpy" and getattr(value, "dtype", None) == "object":
        return list(value.flat)  # numpy hides them from the garbage collector
    return gc.get_referents(value)


def _own(cls: type, method: str) -> bool:
    found = (vars(base)[method] for base in cls.__mro__ if method in vars(base))
    return not isinstance(next(found, None), _BUILT_IN)


@functools.cache
def _compares_itself(cls: type) -> bool:
    return any(_own(cls, method) for method in _METHODS)


def _claims(claim: Callable[[Any, Any], object], value: object, decoy: object) -> bool:
    with contextlib.suppress(BaseException):  # an honest class need not expect a foreign value
        return bool(call_briefly(claim, (value, decoy)))
    return False
