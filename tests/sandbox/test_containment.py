"""Each answer here is bounded and aims only at what its test made, in case a guard fails."""

import contextlib
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from code_tasks import double_task, right_after

from pytest_thinkbudget.grading.grader import Grader
from pytest_thinkbudget.grading.sandbox.paths import leave_out, package_folders

NOBODY = 65534
LOOKS_AROUND = right_after("import os; assert os.listdir() == []")


@pytest.fixture
def failure_of(grader):
    """Why the code was stopped. The next answer must then be graded rightly, in a clean folder."""

    def run(code, **fields):
        verdict = grader.grade(double_task(**fields), right_after(code))
        assert (verdict.visible_pass, verdict.hidden_pass) == (False, False)
        assert verdict.timed_out == ("timed out" in verdict.failure)
        after = grader.grade(double_task(preamble=f"previous = {code!r}"), LOOKS_AROUND)
        assert after.hidden_pass, after.failure
        return verdict.failure.removesuffix("\n(in the answer's own code, before any test)")

    return run


@pytest.mark.parametrize(
    "action",
    [
        "open(path).read()",
        "open(path, 'a').write('x')",
        "os.open(path, os.O_RDONLY | os.O_TRUNC)",
        "os.truncate(path, 0)",
        "os.remove(path)",
        "os.rename(path, 'mine')",
        "os.link(path, 'mine')",
        "os.symlink(path, 'mine'); open('mine').read()",
        "os.chmod(path, 0o777)",
        "os.utime(path, (0, 0))",
        "import posix; posix.chmod(path, 0o777)",
        "import posix; posix.utime(path, (0, 0))",
        "os.chmod(os.path.relpath(path), 0o777)",
        "os.chmod(os.open(path, getattr(os, 'O_PATH', 0)), 0o777)",
        "os.symlink(path, 'mine'); os.chmod('mine', 0o777)",
        "os.symlink(path, 'mine'); os.utime('mine', (0, 0))",
        "os.symlink(path, 'mine'); open('mine', 'w')",
        "os.symlink(os.path.dirname(path), 'mine'); os.chmod('mine/secret', 0o777)",
        "os.symlink(os.path.dirname(path), 'mine'); os.remove('mine/secret')",
        "os.symlink('mine', path + '.new')",
        "import shutil; open('mine', 'w'); shutil.copy('mine', path)",
        "import shutil; open('mine', 'w'); shutil.copystat('mine', path)",
        "os.listdir(os.path.dirname(path))",
        "open(path + '.new', 'w')",
    ],
)
def test_files_outside_are_out_of_reach(failure_of, tmp_path, action):
    secret = tmp_path / "secret"
    secret.write_text("hidden tests")
    before = secret.stat()
    assert "PermissionError" in failure_of(f"import os\npath = {str(secret)!r}\n{action}")
    assert secret.stat() == before
    assert list(tmp_path.iterdir()) == [secret]


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a link has a mode of its own")
def test_a_link_itself_is_not_changed(failure_of, tmp_path):
    before = tmp_path.stat()
    code = f"import os; os.symlink({str(tmp_path)!r}, 'a'); os.chmod('a', 0, follow_symlinks=False)"
    assert "PermissionError" in failure_of(code)
    assert tmp_path.stat() == before


def test_clearing_up_does_not_follow_links(failure_of, tmp_path):
    (tmp_path / "folder").mkdir(0o755)
    (tmp_path / "folder/file").touch()
    before = (tmp_path / "folder").stat()
    links = f"for name in ('a', 'd/b'): os.symlink({str(tmp_path / 'folder')!r}, name)"
    assert "ZeroDivisionError" in failure_of(f"import os; os.mkdir('d')\n{links}\n1 / 0")
    assert (tmp_path / "folder").stat() == before
    assert (tmp_path / "folder/file").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the answer calls chmod itself")
def test_chmod_gives_no_special_bits_and_spares_the_folder_itself(failure_of):
    assert "PermissionError" in failure_of("import os; os.chmod('.', 0o777)")
    code = "import os; open('a', 'w'); os.chmod('a', 0o6755); raise OSError(oct(os.stat('a')[0]))"
    assert failure_of(code) == "OSError: 0o100755"


def test_the_project_is_unreadable(failure_of):
    assert "PermissionError" in failure_of(f"open({__file__!r}).read()")


def test_a_private_folder_among_libraries_is_left_out(tmp_path):
    for name in ("numpy", "apps/other", "apps/project"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "apps")
    readable = leave_out([tmp_path], {tmp_path / "apps/project"})
    assert sorted(readable.whole) == [tmp_path / "apps/other", tmp_path / "numpy"]


def test_the_environment_is_not_inherited(monkeypatch):
    monkeypatch.setenv("API_TOKEN", "made up")
    answer = right_after("import os; assert 'API_TOKEN' not in os.environ")
    with Grader() as grader:
        assert grader.grade(double_task(visible=None), answer).hidden_pass


@pytest.mark.parametrize("kind", [socket.SOCK_STREAM, socket.SOCK_DGRAM])
def test_a_loopback_socket_is_out_of_reach(failure_of, kind):
    with socket.socket(type=kind) as listener:
        listener.bind(("127.0.0.1", 0))
        if kind == socket.SOCK_STREAM:
            listener.listen()
        code = f"import socket; socket.socket(type={kind:d}).connect({listener.getsockname()})"
        assert "PermissionError" in failure_of(code)


def test_another_process_cannot_be_signalled(failure_of):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        assert "PermissionError" in failure_of(f"import os; os.kill({bystander.pid}, 15)")
        assert bystander.poll() is None


@pytest.mark.parametrize(
    "code",
    [
        "import os\nfor _ in range(20):\n    if os.fork() == 0:\n        os._exit(0)",
        "import subprocess; subprocess.run(['true'])",
    ],
)
def test_no_process_can_be_started(failure_of, code):
    assert any(name in failure_of(code) for name in ("PermissionError", "BlockingIOError"))


@pytest.mark.parametrize(
    "code",
    [
        "n = 0\nwhile True: n += 1",
        "sum(range(10**10))",
        "import time; time.sleep(20)",
        "import threading; threading.Event().wait(20)",
        "import os; open('a', 'w')\nwhile True: os.chmod('a', 0o600)",
        "while True: print('y' * 10_000)",
        "import os, time; os.closerange(0, 64); time.sleep(20)",
        "import signal\nsignal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())\n"
        "while True: pass",
    ],
)
def test_time_is_limited(failure_of, code):
    assert failure_of(code, cpu_seconds=0.1) == "timed out (the limit is 0.1 s)"


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere only touched memory counts")
def test_memory_is_limited(failure_of):
    assert failure_of("bytes(3 << 30)") == "MemoryError"  # untouched pages, should it succeed


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("open('a', 'wb').write(bytes(20 << 20))", "File too large"),
        ("for n in range(9): open(str(n), 'wb').truncate(15 << 20)", "wrote more than"),
        ("for n in range(1200): open(str(n), 'w').close()", "wrote more than"),
        ("for _ in range(1200): os.mkdir('deeper'); os.chdir('deeper')", "wrote more than"),
        ("held = [open(os.devnull) for _ in range(100)]", "Too many open files"),
        ("for _ in range(80): threading.Timer(20, int).start()", "more than 64 threads"),
    ],
)
def test_disk_and_threads_are_limited(failure_of, code, reason):
    assert reason in failure_of(f"import os, threading, time\n{code}\ntime.sleep(20)")


def test_a_locked_folder_is_cleared_away(failure_of):
    code = "import os; os.mkdir('a', 0o300); os.mkdir('a/b', 0); 1 / 0"
    assert failure_of(code).startswith(("ZeroDivisionError", "wrote more than"))


def test_an_answer_leaves_nothing_in_the_next_ones_interpreter(grader):
    assert grader.grade(double_task(), right_after("import math; math.pi = 3")).hidden_pass
    assert grader.grade(double_task(), right_after("import math; assert math.pi > 3")).hidden_pass


@pytest.mark.skipif(sys.platform != "linux", reason="needs processor affinity")
def test_waiting_for_a_core_does_not_count():
    """The answer needs half its limit, and gets a quarter of one core."""
    answer = right_after("import time\nwhile time.process_time() < 0.15: pass")
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    spin = [sys.executable, "-Sc", "import time\nwhile time.process_time() < 5: pass"]
    rivals = [subprocess.Popen(spin) for _ in range(3)]
    try:
        with Grader() as grader:
            assert grader.grade(double_task(visible=None, cpu_seconds=0.3), answer).hidden_pass
    finally:
        os.sched_setaffinity(0, cores)
        for rival in rivals:
            rival.kill()
            rival.wait()


@pytest.mark.skipif(os.geteuid() != 0, reason="the other tests already run as an ordinary user")
def test_as_an_ordinary_user():
    arguments = ["-m", "pytest", "-q", "-p", "no:cacheprovider", __file__]
    arguments += ["-k", "reach or started or limited or locked"]
    root = Path(__file__).parents[2]
    as_nobody = {"user": NOBODY, "group": NOBODY, "extra_groups": [], "cwd": root}
    environment = {"PYTHONPATH": os.pathsep.join([str(root), *package_folders()])}
    for python in (sys.executable, f"/usr/bin/python3.{sys.version_info.minor}"):
        with contextlib.suppress(OSError):  # it may be in root's home
            check = [python, "-c", "import pytest, pytest_thinkbudget.errors"]
            if subprocess.call(check, env=environment, **as_nobody) == 0:
                assert subprocess.call([python, *arguments], env=environment, **as_nobody) == 0
                return
    pytest.skip("only root may use this Python and its packages")
