"""What happens when the sandbox, or the process that uses it, dies or cannot start."""

import contextlib
import errno
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from code_tasks import RIGHT, double_task, right_after

from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.grading.grader import Grader

TASK = double_task(visible=None, cpu_seconds=60)
# Its file shows that it is running, and it ends when the test removes that file.
WAITS = right_after("""
    import os, time
    open("running", "w").close()
    while os.path.exists("running"):
        time.sleep(0.01)
""")


@pytest.fixture(autouse=True)
def scratch_root(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setenv("TMPDIR", str(tmp_path))


def eventually(condition):
    deadline = time.monotonic() + 50
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return result


def running_answer(folder, other_than=()):
    """The process of a running WAITS, and its file."""

    def find():
        for process in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                file = Path(process.cwd(), "running")
                is_answer = not process.children() and process.parent().cwd() == process.cwd()
                is_new = process not in other_than and file.is_relative_to(folder)
                if is_answer and is_new and file.exists():
                    return process, file
        return None

    return eventually(find)


def is_gone(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@pytest.mark.parametrize("victim", ["server", "answer"])
def test_a_killed_process_gives_the_right_verdict(tmp_path, victim):
    with ThreadPoolExecutor(1) as pool, Grader() as grader:
        verdict = pool.submit(grader.grade, TASK, WAITS)
        first, _ = running_answer(tmp_path)
        (first.parent() if victim == "server" else first).kill()
        running_answer(tmp_path, other_than=[first])[1].unlink()
        assert verdict.result().hidden_pass
    eventually(lambda: is_gone(first))
    assert not list(tmp_path.iterdir())


def test_repeated_kills_give_an_error_and_no_verdict(tmp_path):
    with ThreadPoolExecutor(1) as pool, Grader() as grader:
        verdict = pool.submit(grader.grade, TASK, WAITS)
        killed = []
        for _ in range(3):
            killed.append(running_answer(tmp_path, other_than=killed)[0])
            killed[-1].parent().kill()
        with pytest.raises(ThinkBudgetError, match=r"failed 3 times in a row .*was killed"):
            verdict.result()
        assert grader.grade(TASK, RIGHT).hidden_pass


def test_closing_ends_running_and_queued_work(tmp_path):
    with Grader() as grader:
        for number in range(500):
            grader.prefetch(TASK, WAITS.replace("import os", f"number = {number}\nimport os"))
        answer, _ = running_answer(tmp_path)
        server = answer.parent()
    eventually(lambda: is_gone(answer) and is_gone(server) and not list(tmp_path.iterdir()))
    grader.prefetch(TASK, RIGHT)
    with pytest.raises(ThinkBudgetError, match="closed"):
        grader.grade(TASK, RIGHT)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_nothing_outlives_the_grader(tmp_path, how):
    script = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "from code_tasks import double_task\n"
        "from pytest_thinkbudget.grading.grader import Grader\n"
        f"Grader().grade(double_task(visible=None, cpu_seconds=60), {WAITS!r})"
    )
    tests = Path(__file__).parents[1]
    with subprocess.Popen([sys.executable, "-c", script], cwd=tests) as user:
        answer, _ = running_answer(tmp_path)
        server = answer.parent()
        user.send_signal(how)
    eventually(lambda: is_gone(answer) and is_gone(server))
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform != "linux", reason="Landlock is Linux's")
class TestWithoutLandlock:
    @pytest.fixture(autouse=True)
    def old_kernel(self, monkeypatch):
        def missing():
            raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

        monkeypatch.setattr("landlock.Ruleset", missing)

    def test_code_is_refused_with_the_remedy(self, tmp_path):
        with Grader() as grader:
            with pytest.raises(ThinkBudgetError, match=r"not implemented.*--think-no-sandbox"):
                grader.compile_asserts(TASK)
            with pytest.raises(ThinkBudgetError, match="cannot be confined"):
                grader.grade(TASK, RIGHT)
        assert not list(tmp_path.iterdir())

    @pytest.mark.parametrize("option", ["trusted", "unconfined"])
    def test_the_stub_and_an_explicit_choice_still_run(self, option):
        with Grader(**{option: True}) as grader:
            assert grader.grade(TASK, RIGHT).hidden_pass


def test_trusted_code_is_confined_where_it_can_be(tmp_path):
    with Grader(trusted=True) as grader:
        verdict = grader.grade(TASK, right_after(f"open({str(tmp_path / 'a')!r}, 'w')"))
    assert "PermissionError" in verdict.failure


def test_what_unconfined_code_starts_ends_with_it():
    answer = right_after("""
        import code_tasks, subprocess
        raise ValueError(subprocess.Popen(["sleep", "60"]).pid)
    """)
    with Grader(unconfined=True) as grader:
        pid = int(grader.grade(TASK, answer).failure.split()[1])
    with contextlib.suppress(psutil.NoSuchProcess):
        sleeper = psutil.Process(pid)
        eventually(lambda: is_gone(sleeper))
