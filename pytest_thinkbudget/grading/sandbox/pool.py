"""The sandbox as its users see it: jobs in, outcomes out, from any number of threads."""

import signal
import sys
import threading
from collections import defaultdict
from typing import Any

from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.grading.sandbox.connection import Connection, Outcome, ServerLostError
from pytest_thinkbudget.grading.sandbox.inside import wire

_ATTEMPTS = 3
_START_SECONDS = 5.0
_NO_SANDBOX = (
    "Model-written code cannot be confined on this machine ({reason}). Use macOS, or Linux 5.13 or "
    "newer with Landlock enabled and libseccomp installed. To run the code unconfined, with your "
    "own rights, pass --think-no-sandbox."
)


class Sandbox:
    """Starts servers as they are needed, and replaces those that die."""

    def __init__(self, *, trusted: bool = False, unconfined: bool = False) -> None:
        self._trusted = trusted
        self._confined = not unconfined
        self._is_tried = unconfined  # whether `_confined` is final
        self._first_start = threading.Lock()
        self._lock = threading.Condition()
        self._idle: defaultdict[str | None, list[Connection]] = defaultdict(list)
        self._busy: set[Connection] = set()
        self._closed = False

    def run(
        self,
        job: dict[str, Any],
        limit_seconds: float,
        *,
        library: str | None = None,
        background: bool = False,
    ) -> Outcome:
        """Runs the job in a child of a server that has `library` loaded."""
        self._try_confinement()
        try:
            return self._run_with_retries(job, limit_seconds, library, background)
        except ServerLostError as error:
            raise ThinkBudgetError(
                f"The sandbox failed {_ATTEMPTS} times in a row ({error}), so an answer was not "
                "graded. Check that the machine has free memory and that nothing is killing its "
                "processes, then run again."
            ) from None

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for connection in self._busy:
                connection.kill()
            self._lock.wait_for(lambda: not self._busy, timeout=1)
        self._drop_idle()

    def _try_confinement(self) -> None:
        """Runs an empty job before any other. If that fails, only trusted code goes on."""
        if sys.platform not in ("linux", "darwin"):
            raise ThinkBudgetError("Code is graded only on Linux and macOS. On Windows, use WSL 2.")
        with self._first_start:
            if self._is_tried:
                return
            try:
                self._run_with_retries({"do": "nothing"}, _START_SECONDS, None, False)
            except ServerLostError as error:
                if not self._trusted:
                    raise ThinkBudgetError(_NO_SANDBOX.format(reason=error)) from None
                self._confined = False
            self._is_tried = True

    def _run_with_retries(
        self, job: dict[str, Any], limit_seconds: float, library: str | None, background: bool
    ) -> Outcome:
        for _ in range(_ATTEMPTS):
            try:
                return self._run_once(job, limit_seconds, library, background)
            except ServerLostError as error:
                last_error = error
                self._drop_idle()  # what killed one server has probably killed the others
        raise last_error

    def _run_once(
        self, job: dict[str, Any], limit_seconds: float, library: str | None, background: bool
    ) -> Outcome:
        connection = self._borrow(library)
        reusable = False
        try:
            outcome = connection.run(job, limit_seconds, background)
            _check_undisturbed(outcome)
            reusable = True
            return outcome
        finally:
            with self._lock:
                if reusable and not self._closed:
                    self._idle[library].append(connection)
                else:
                    connection.close()
                self._busy.remove(connection)
                self._lock.notify_all()

    def _borrow(self, library: str | None) -> Connection:
        with self._lock:
            if self._closed:
                raise ThinkBudgetError("The grader is closed. Make a new one to grade more code.")
            idle, confined = self._idle[library], self._confined
            connection = idle.pop() if idle else Connection(confined=confined, library=library)
            self._busy.add(connection)
            return connection

    def _drop_idle(self) -> None:
        with self._lock:
            for idle in self._idle.values():
                while idle:
                    idle.pop().close()


def _check_undisturbed(outcome: Outcome) -> None:
    """An outcome that the job did not cause must not become a verdict."""
    if outcome.ending != wire.EXITED:
        return
    # A confined child can send no signal, even to itself.
    if -outcome.exit_code in (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        raise ServerLostError("its process was killed from outside")
    if not outcome.contents(wire.STARTED):
        reason = b"".join(outcome.contents(wire.FAILED)).decode().partition(" ")[2]
        raise ServerLostError(reason or "its process could not start")
