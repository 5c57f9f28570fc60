"""Shows how far the engine is, and the time left, while tests wait with their output captured."""

import os
import threading
import time
from collections.abc import Callable, Sequence

from pytest_thinkbudget.budgets import Budget
from pytest_thinkbudget.conversations import characters
from pytest_thinkbudget.inference.client import Engine
from pytest_thinkbudget.inference.source import ReplySource
from pytest_thinkbudget.reports.blocks import printable

QUIET_SECONDS = 2.0
LOG_EVERY_SECONDS = 30.0
# Until replies have finished, the time left rests on these.
TYPICAL_THOUGHT_TOKENS = 1000
TYPICAL_ANSWER_TOKENS = 250
CHARACTERS_PER_TOKEN = 4
# The first to finish are the short ones, and a whole batch is under way.
_TRUSTED_AFTER_REPLIES = 64
# Go down a line (scrolling if need be) and back, so that the line below is there to write on.
_BELOW = "\x1bD\x1b[A\x1b7\x1bD\r{}\x1b[K\x1b8"
_ERASE_BELOW = "\x1b[J"


class Progress:
    """On a terminal it is one line that changes, below pytest's own; in a log, a line at times."""

    def __init__(self, deadline: float | None) -> None:
        self._deadline = deadline
        # pytest points descriptor 2 at its capture file while a test runs.
        self._out = os.fdopen(os.dup(2), "w", buffering=1, errors="replace")
        self._is_terminal = self._out.isatty() and os.environ.get("TERM") != "dumb"
        self._lock = threading.Lock()
        self._stopped = threading.Event()
        self._is_shown = False
        self._notes_shown = 0

    def follow(
        self, engine: Engine, source: Callable[[], ReplySource], bounds: dict[str, str]
    ) -> None:
        """`bounds` is kept up to date with words on each suite's advice."""
        self._bounds = bounds
        threading.Thread(target=self._follow, args=(engine, source), daemon=True).start()

    def show_notes(self, engine: Engine) -> None:
        with engine.changed:
            new, self._notes_shown = engine.notes[self._notes_shown :], len(engine.notes)
        for note in new:
            self.log(note)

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

    def _follow(self, engine: Engine, current_source: Callable[[], ReplySource]) -> None:
        began = shown_at = time.monotonic()
        source, delivered, before, guessed = current_source(), 0, engine.tokens, 0
        while not self._stopped.wait(0.5):
            self.show_notes(engine)
            now, tokens = time.monotonic(), engine.tokens
            if not source.owed:
                source = current_source()
                began, delivered, before, guessed = now, source.delivered, tokens, 0
                self.erase()
            if now - began < QUIET_SECONDS:
                continue
            done, owed, decoded = (
                source.delivered - delivered,
                len(source.owed),
                tokens.total - before.total,
            )
            line = f"{done} of {done + owed} replies; "
            line += f"{tokens.read:,} tokens read, " if tokens.read else ""
            line += f"{tokens.generated:,} generated"
            line += " (SIMULATED)" if engine.info.simulated else ""
            if decoded:
                with engine.changed:
                    jobs = list(source.jobs.values())
                ahead = sum(
                    characters(job.prompt) // CHARACTERS_PER_TOKEN + typical_tokens(job.budgets)
                    for job in jobs
                )
                guessed = max(guessed, ahead)
                left = seconds_left(now - began, done, owed, max(guessed / decoded - 1, 0))
                line += f"; about {_duration(left)} left"
                if self._deadline and self._deadline - now < left:
                    line += f", stops in {_duration(max(0, self._deadline - now))}"
            line = printable("; ".join([*list(self._bounds.values()), line]))
            if self._is_terminal:
                columns = os.get_terminal_size(self._out.fileno()).columns or 80
                self._write(_BELOW.format(line[: columns - 1]))
                self._is_shown = True
            elif now - shown_at > LOG_EVERY_SECONDS:
                self.log(line)
                shown_at = now

    def log(self, text: str) -> None:
        self.erase()
        self._write(f"\nthinkbudget: {printable(text)}\n")

    def _write(self, text: str) -> None:
        with self._lock:
            if not self._stopped.is_set():
                self._out.write(text)
                self._out.flush()


def typical_tokens(budgets: Sequence[Budget]) -> int:
    """What one thought and its answers may be expected to generate."""
    thought = min(max(budgets).tokens, TYPICAL_THOUGHT_TOKENS)
    return int(thought) + TYPICAL_ANSWER_TOKENS * len(set(budgets))


def seconds_left(seconds: float, done: int, owed: int, guessed_times: float) -> float:
    """The guess, in times the work so far, gives way to the count of replies as that grows."""
    weight = min(_TRUSTED_AFTER_REPLIES, owed)
    counted = owed if done else 0
    return seconds * (counted + guessed_times * weight) / max(1, done + weight)


def _duration(seconds: float) -> str:
    if seconds >= 5400:
        return f"{seconds / 3600:.1f} h"
    return f"{seconds / 60:.0f} min" if seconds >= 90 else f"{seconds:.0f} s"
