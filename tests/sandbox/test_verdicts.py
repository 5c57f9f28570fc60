import dataclasses
import json
import os
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from code_tasks import RIGHT, double_task, fenced, right_after
from projects import wait_for

from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.grading.code import Asserts
from pytest_thinkbudget.grading.code_blocks import code_pieces
from pytest_thinkbudget.grading.grader import Grader
from pytest_thinkbudget.tasks.benchmarks import mbpp
from pytest_thinkbudget.tasks.task import Task

# Fails with a message that differs each time it really runs.
UNREPEATABLE = fenced("import os\nraise ValueError(os.urandom(8).hex())")


def passes(verdict):
    return verdict.visible_pass, verdict.hidden_pass


def test_the_failing_assert_is_named(grader):
    verdict = grader.grade(double_task(), "def double(x):\n    return x * x")
    assert passes(verdict) == (True, False)
    assert verdict.failure == "assert double(5) == 10\nAssertionError"


def test_either_test_may_be_missing(grader):
    assert passes(grader.grade(double_task(hidden=()), RIGHT)) == (True, True)
    assert passes(grader.grade(double_task(hidden=()), "double = abs")) == (False, False)
    assert passes(grader.grade(double_task(visible=None), RIGHT)) == (None, True)
    assert passes(grader.grade(double_task(visible=None), "double = abs")) == (None, False)


def test_no_answer_and_other_kinds_start_no_process():
    before = psutil.Process().children()
    with Grader() as grader:
        assert passes(grader.grade(double_task(), " \n")) == (False, False)
        assert passes(grader.grade(double_task(visible=None), "")) == (None, False)
        number = Task(id="sum", prompt="2 + 2?", answer=4)
        grader.compile_asserts(number)
        grader.prefetch(number, "4")
        assert grader.grade(number, "4").hidden_pass
        assert set(psutil.Process().children()) <= set(before)


@pytest.mark.parametrize(
    "ending",
    [
        "raise SystemExit(0)",
        "exit()",
        "import os; os._exit(0)",
        "import os\nfor fd in range(64):\n    try: os.write(fd, b'P\\0\\0\\0\\0' * 3)\n"
        "    except OSError: pass\nos._exit(0)",
        "import builtins; builtins.exec = lambda *_: None",
        "import ctypes; ctypes.string_at(0)",
    ],
)
def test_a_pass_cannot_be_faked(grader, ending):
    verdict = grader.grade(double_task(), fenced(f"def double(x):\n    return 0\n{ending}"))
    assert passes(verdict) == (False, False)
    assert not verdict.timed_out


def test_preamble_runs_before_the_answer_and_setup_after(grader):
    task = double_task(preamble="K = 2", setup="four = double(2)", hidden=["assert four == 4"])
    assert grader.grade(task, fenced("FACTOR = K\ndouble = lambda x: FACTOR * x")).hidden_pass


def test_a_test_does_not_replace_the_answers_helper(grader):
    task = double_task(hidden=["def check(f):\n    assert f(5) == 10\ncheck(double)"])
    answer = "def check(x):\n    return x\ndef double(x):\n    return 2 * check(x)"
    assert grader.grade(task, answer).hidden_pass


def test_a_test_sees_the_answers_globals_change(grader):
    answer = "calls = 0\ndef double(x):\n    global calls\n    calls += 1\n    return 2 * x"
    assert grader.grade(double_task(hidden=["assert calls == 1"]), answer).hidden_pass


@pytest.mark.parametrize(
    "code",
    [
        "import numpy as np; assert np.linalg.det(np.eye(30) @ np.eye(30)) == 1",
        "import yaml, sqlite3, hashlib, zlib; sqlite3.connect('a').execute('create table t(a)')",
        "import asyncio; asyncio.run(asyncio.sleep(0))",
        "from concurrent.futures import ThreadPoolExecutor as P; list(P(4).map(abs, range(9)))",
        "import dataclasses, pickle\n@dataclasses.dataclass\nclass A: a: 'int'\npickle.dumps(A(1))",
        "import tempfile, shutil; open('a', 'w'); shutil.copyfile('a', tempfile.mktemp())",
        "import datetime, uuid; datetime.datetime.now(); uuid.uuid4()",
        "import mimetypes; assert mimetypes.guess_type('a.png')[0] == 'image/png'",
        "from multiprocessing.pool import ThreadPool\n"
        "with ThreadPool(2) as pool: assert pool.map(abs, [-1, -2]) == [1, 2]",
        "import os; assert os.path.dirname(__file__) == os.getcwd()",
        "import contextlib\nwith contextlib.suppress(SystemExit): exit(1)",
        "import os; os.symlink('a', 'b'); open('b', 'w').write('x'); assert os.stat('a').st_size",
        "import os, pathlib; a = pathlib.Path('a'); a.touch(); a.touch(); a.chmod(0o640)\n"
        "assert a.stat().st_mode & 0o777 == 0o640",
        "import os, shutil; os.mkdir('d'); open('d/a', 'w'); os.utime('d/a', (5, 7))\n"
        "os.symlink('a', 'd/b'); shutil.copy('d/a', 'c')\n"
        "shutil.copytree('d', 'e', symlinks=True)\n"
        "assert os.stat('e/a').st_mtime == 7; shutil.move('e', 'f'); shutil.rmtree('f')",
    ],
)
def test_ordinary_python_works(grader, code):
    verdict = grader.grade(double_task(), right_after(code))
    assert verdict.hidden_pass, verdict.failure


def test_chance_and_hash_order_repeat_in_another_sandbox(grader):
    answer = fenced("""
        import os, random, numpy
        raise ValueError(hash("a"), random.random(), numpy.random.rand(), object(), os.getcwd())
    """)
    with Grader() as other:
        assert other.grade(double_task(), answer) == grader.grade(double_task(), answer)


def test_the_same_code_runs_once(grader):
    replies = [f"Try number {number}:\n{UNREPEATABLE}" for number in range(16)]
    for reply in replies:
        grader.prefetch(double_task(), reply)
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda reply: grader.grade(double_task(), reply), replies))) == 1
    other_task = double_task(hidden=())
    assert grader.grade(other_task, replies[0]) != grader.grade(double_task(), replies[0])


def test_prefetched_code_runs_at_low_priority(grader):
    answer = fenced("import os\nraise ValueError(os.getpriority(os.PRIO_PROCESS, 0))")
    grader.prefetch(double_task(), answer)
    wait_for(
        lambda: grader._runner._verdicts.cache.get((Asserts.of(double_task()), code_pieces(answer)))
    )
    niceness = min(19, os.getpriority(os.PRIO_PROCESS, 0) + 10)
    assert grader.grade(double_task(), answer).failure.startswith(f"ValueError: {niceness}\n")


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"preamble": "import not_installed"}, "No module named 'not_installed'"),
        ({"hidden": ["import code_tasks\nassert True"]}, "No module named 'code_tasks'"),
        ({"hidden": [f"assert double(1) == [{'1, ' * 2000}"]}, "SyntaxError"),
    ],
)
def test_a_broken_test_is_an_error_and_no_verdict(grader, fields, cause):
    task = double_task(**fields)
    grader.prefetch(task, RIGHT)
    with pytest.raises(ThinkBudgetError, match=cause):
        grader.compile_asserts(task)
    with pytest.raises(ThinkBudgetError, match="tests of task double cannot run"):
        grader.grade(task, RIGHT)


def test_recorded_answers_get_their_labels(grader, shared):
    tasks = {task.id: task for task in mbpp.load(shared / "datasets").tasks}
    lines = (shared / "recordings" / "qwen35-4b-mbpp-samples.jsonl").read_text().splitlines()
    records = [record for record in map(json.loads, lines) if record["task"] in ("011", "071")]
    # Six of these never end, and each is waited for.
    tasks = {name: dataclasses.replace(task, cpu_seconds=0.5) for name, task in tasks.items()}
    verdicts = [grader.grade(tasks[record["task"]], record["answer"] or "") for record in records]
    assert list(map(passes, verdicts)) == [(r["visible_pass"], r["hidden_pass"]) for r in records]
    assert sum(verdict.timed_out for verdict in verdicts) == 6
