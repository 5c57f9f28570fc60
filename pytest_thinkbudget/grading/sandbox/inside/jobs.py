"""The jobs that a child can be given."""

import ast
import importlib
import marshal
import os
import random
import sys
import types
import warnings
from typing import Any

from . import wire
from .assemble import NoCodeError, assemble, bound_names
from .behaviour import probe, without_addresses

# Answers import these so often that loading them once beats the cost of a larger fork.
_COMMON_MODULES = ("bisect", "collections", "functools", "heapq", "itertools", "re", "string")
_TEST_FILE = "<test>"
_MOST_CHARACTERS = 300
_SCRATCH = os.environ["TMPDIR"]


def preload(library: str | None) -> None:
    warnings.simplefilter("ignore")
    for name in _COMMON_MODULES:
        importlib.import_module(name)
    # The first use of the compiler builds its types, which takes longer than most answers.
    ast.parse("pass")
    if library == "numpy":
        importlib.import_module("numpy.random").seed(0)
    if library == "hypothesis":
        _generate([([1], "a", 0.5)])  # loads all that it imports on first use
    random.seed(0)


def run(job: dict[str, Any], report: wire.Report) -> None:
    match job.pop("do"):
        case "compile":
            for source in job["sources"]:
                report.add(wire.RESULT, _compile_task_code(source))
        case "generate":
            drawn = _generate(job["examples"])
            report.add(wire.RESULT, b"%d" % len(drawn))
            report.add(wire.RESULT, marshal.dumps(drawn))
        case "test":
            _test(report, **job)


def describe(error: BaseException) -> bytes:
    """The line number in the test that was running, or 0, and then the error."""
    line = 0
    traceback = error.__traceback__
    while traceback:
        if traceback.tb_frame.f_code.co_filename == _TEST_FILE:
            line = traceback.tb_lineno
        traceback = traceback.tb_next
    name = "" if isinstance(error, NoCodeError) else type(error).__name__
    # Addresses and the scratch folder's name would make records differ from run to run.
    message = without_addresses(str(error).replace(_SCRATCH, "."))[:_MOST_CHARACTERS]
    text = ": ".join(filter(None, (name, message)))
    return f"{line} {text}".encode(errors="backslashreplace")


def _generate(examples: list[tuple[Any, ...]]) -> list[bytes]:
    from .inputs import generate

    # Hypothesis mixes in constants from the source of any loaded module that it takes for local.
    for name, module in sys.modules.items():
        if name.startswith(f"{__package__}."):
            module.__file__ = None
    # One by one, so that no two inputs share a list that a call might change.
    return [marshal.dumps(arguments) for arguments in generate(examples)]


def _compile_task_code(source: str) -> bytes:
    """Also proves that the modules which it imports can be had here."""
    tree = ast.parse(source, _TEST_FILE)
    imports = [node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom)]
    exec(compile(ast.Module(list(imports), []), _TEST_FILE, "exec"), {})
    return marshal.dumps((compile(tree, _TEST_FILE, "exec"), sorted(bound_names(tree.body))))


def _test(
    report: wire.Report,
    *,
    answer: tuple[tuple[str, ...], str] | bytes,
    function: str | None,
    signature: str,
    preamble: bytes,
    setup: bytes,
    tests: list[bytes],
    probe_inputs: bytes | None,
) -> None:
    # Taken before the answer runs, since it may rebind builtins.
    execute, note = exec, report.add
    loaded_setup = marshal.loads(setup)[0]
    loaded_tests = [marshal.loads(test) for test in tests]
    if isinstance(answer, bytes):
        code = marshal.loads(answer)
    else:
        code = assemble(*answer, function, signature)
        note(wire.RESULT, marshal.dumps(code))  # so that its next child need not compile it

    module = sys.modules["answer"] = types.ModuleType("answer")
    namespace = vars(module)
    execute(marshal.loads(preamble)[0], namespace)
    execute(code, namespace)
    execute(loaded_setup, namespace)
    note(wire.PASSED)

    # A test's own `check` or `results` must not replace the answer's.
    clash = any(name in namespace for _, names in loaded_tests for name in names)
    test_namespace = namespace.copy() if clash else namespace
    for test, _ in loaded_tests:
        execute(test, test_namespace)
        note(wire.PASSED)

    if probe_inputs and function:
        for digest in probe(namespace, function, map(marshal.loads, marshal.loads(probe_inputs))):
            note(wire.DIGEST, digest)
