"""Shows how far the engine is, and the time left, while tests wait with their output captured."""

import os
import threading
import time

from pytest_thinkbudget.service.client import Engine

QUIET_SECONDS = 2.0
LOG_EVERY_SECONDS = 30.0
# Go down a line (scrolling if need be) and back, so that the line below is there to write on.
_BELOW = "\x1bD\x1b[A\x1b7\x1bD\r{}\x1b[K\x1b8"
_ERASE_BELOW = "\x1b[J"


class Progress:
    """On a terminal it is one line that changes, below pytest's own; in a log, a line at times."""

    def __init__(self) -> None:
        # pytest points descriptor 2 at its capture file while a test runs.
        self._out = os.fdopen(os.dup(2), "w", buffering=1, errors="replace")
        self._is_terminal = self._out.isatty() and os.environ.get("TERM") != "dumb"
        self._lock = threading.Lock()
        self._stopped = threading.Event()
        self._is_shown = False

    def follow(self, engine: Engine) -> None:
        threading.Thread(target=self._follow, args=(engine,), daemon=True).start()

    def note(self, text: str) -> None:
        self.erase()
        self._write(f"\nthinkbudget: {text}\n")

    def erase(self) -> None:
        """Make way for pytest's next words."""
        if self._is_shown:
            self._is_shown = False
            self._write(_ERASE_BELOW)

    def close(self) -> None:
        self.erase()
        with self._lock:
            self._stopped.set()
            self._out.close()

    def _follow(self, engine: Engine) -> None:
        began = shown_at = time.monotonic()
        delivered = tokens = 0
        while not self._stopped.wait(0.5):
            now, owed = time.monotonic(), engine.owed
            if not owed:
                began, delivered, tokens = now, engine.delivered, engine.generated_tokens
                self.erase()
            elif now - began > QUIET_SECONDS:
                counts = engine.delivered - delivered, owed, engine.generated_tokens - tokens
                line = progress_line(*counts, now - began, engine.info.simulated)
                if self._is_terminal:
                    columns = os.get_terminal_size(self._out.fileno()).columns or 80
                    self._write(_BELOW.format(f"thinkbudget: {line}"[: columns - 1]))
                    self._is_shown = True
                elif now - shown_at > LOG_EVERY_SECONDS:
                    self.note(line)
                    shown_at = now

    def _write(self, text: str) -> None:
        with self._lock:
            if not self._stopped.is_set():
                self._out.write(text)
                self._out.flush()


def progress_line(done: int, owed: int, tokens: int, seconds: float, simulated: bool) -> str:
    line = f"{done} of {done + owed} replies, {tokens / seconds:,.0f} tokens/s"
    if simulated:
        line += " (SIMULATED)"
    if not done:
        return line
    left = seconds * owed / done
    if left >= 5400:
        return f"{line}, about {left / 3600:.1f} h left"
    return f"{line}, about " + (f"{left / 60:.0f} min left" if left >= 90 else f"{left:.0f} s left")
