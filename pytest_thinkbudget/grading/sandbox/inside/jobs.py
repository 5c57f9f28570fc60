"""The jobs that a child can be given."""

import ast
import builtins
import importlib
import marshal
import os
import random
import sys
import types
import warnings
from typing import Any

from . import wire
from .assemble import assemble
from .behaviour import digests, without_addresses
from .dry_run import IdleTestError, refuse_idle_tests
from .names import TEST_FILE, bound_names, read_names
from .wildcards import NoteValues, WildcardError, Wildcards

# Answers import these so often that loading them once beats the cost of a larger fork.
_COMMON_MODULES = ("bisect", "collections", "functools", "heapq", "itertools", "re", "string")
_MOST_CHARACTERS = 300
_SCRATCH = os.environ["TMPDIR"]


def preload(library: str | None, confined: bool) -> None:
    warnings.simplefilter("ignore")
    vars(builtins).update(exit=sys.exit, quit=sys.exit)  # `site`, which adds them, does not run
    if confined:
        _use_thread_locks()
    for name in _COMMON_MODULES:
        importlib.import_module(name)
    # The first use of the compiler builds its types, which takes longer than most answers.
    ast.parse("pass")
    if library == "numpy":
        importlib.import_module("numpy.random").seed(0)
    if library == "hypothesis":
        _generate([([1], "a", 0.5)])  # loads all that it imports on first use
    random.seed(0)


def _use_thread_locks() -> None:
    """multiprocessing keeps its locks in a folder that all programs share, even for ThreadPool."""

    def maker(name: str) -> Any:
        return lambda *values, ctx: getattr(importlib.import_module("threading"), name)(*values)

    locks = sys.modules["multiprocessing.synchronize"] = types.ModuleType("synchronize")
    for name in ("Lock", "RLock", "Semaphore", "BoundedSemaphore", "Condition", "Event", "Barrier"):
        setattr(locks, name, maker(name))


def run(job: dict[str, Any], report: wire.Report) -> None:
    match job.pop("do"):
        case "compile":
            _compile_task(report, **job)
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
        if traceback.tb_frame.f_code.co_filename == TEST_FILE:
            line = traceback.tb_lineno
        traceback = traceback.tb_next
    name = "" if isinstance(error, IdleTestError | WildcardError) else type(error).__name__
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


def _compile_task(
    report: wire.Report, *, sources: list[str], function: str | None, noting: bool
) -> None:
    """Reports the code of the preamble, setup and each test, with the names it binds and needs."""
    trees, read = [], []
    provided = set(vars(builtins))
    answer_names = {function} if function else set()
    for position, source in enumerate(sources):
        tree = ast.parse(source, TEST_FILE)
        # This proves that the modules which it imports can be had here.
        imports = [node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom)]
        imported: dict[str, object] = {}
        exec(compile(ast.Module(list(imports), []), TEST_FILE, "exec"), imported)
        bound = bound_names(tree.body)
        provided |= bound | imported.keys()
        names, global_names = read_names(source)
        tested = global_names - provided if position else set()
        code = compile(NoteValues().visit(tree) if noting and position else tree, TEST_FILE, "exec")
        report.add(wire.RESULT, marshal.dumps((code, bound, tested)))
        trees.append(tree)
        read.append(names)
        answer_names |= tested
    if not noting:
        refuse_idle_tests(trees, read, answer_names)
    report.add(wire.PASSED)


def _test(
    report: wire.Report,
    *,
    answer: tuple[tuple[str, ...], str],
    function: str | None,
    signature: str,
    preamble: bytes,
    setup: bytes,
    tests: list[bytes],
    inputs: bytes | None,
    tests_use_mock: bool,
) -> None:
    # Taken before the answer runs, since it may rebind builtins.
    execute, note = exec, report.add
    loaded_preamble, _, _ = marshal.loads(preamble)
    loaded_setup, _, tested = marshal.loads(setup)
    loaded_tests = [marshal.loads(test) for test in tests]
    tested.update(*(names for _, _, names in loaded_tests))
    if (code := assemble(*answer, function, signature, tested)) is None:
        note(wire.NO_CODE)
        return
    wildcards = Wildcards(tests_use_mock)

    module = sys.modules["answer"] = types.ModuleType("answer")
    module.__file__ = f"{_SCRATCH}/answer.py"
    namespace = vars(module)
    execute(loaded_preamble, namespace)
    execute(code, namespace)
    execute(loaded_setup, namespace)
    note(wire.PASSED)

    # A test's own `check` or `results` must not replace the answer's.
    clash = any(name in namespace for _, names, _ in loaded_tests for name in names)
    test_namespace = namespace.copy() if clash else namespace
    for test, _, _ in loaded_tests:
        execute(test, test_namespace)
        note(wire.PASSED)
    wildcards.refuse()
    note(wire.PASSED)

    if inputs and function:
        for digest in digests(namespace, function, map(marshal.loads, marshal.loads(inputs))):
            note(wire.DIGEST, digest)
