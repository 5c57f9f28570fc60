"""What metering costs in decoding speed.

    python benchmarks/metering.py MODEL.gguf [--meter SPEC] [--parallel 1 8] [--threads N]

Without --meter it reads a stand-in powercap folder, which another process advances. Two runs of
one model differ by more than the cost being looked for, so beside the speed with and without the
meter it adds up the CPU time of the ledger's calls and of the meter's thread. That sum is charged
in full against the wall time, as if every decoding thread stood still meanwhile.
"""

import argparse
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import fmean

from msgspec.structs import replace
from tabulate import tabulate

from pytest_thinkbudget.engine.runners import open_runner
from pytest_thinkbudget.engine.settings import Settings

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
import fake_powercap
from engines import job_of

JOBS_PER_SEQUENCE = 2
TOKENS_PER_JOB = 128


class Stopwatch:
    """Adds up the CPU time of the calls that it wraps, its own included."""

    def __init__(self):
        self.seconds = 0.0
        self._running = False

    def wrap(self, function):
        def timed(*arguments):
            if self._running:
                return function(*arguments)
            self._running, started = True, time.thread_time()
            result = function(*arguments)
            self.seconds += time.thread_time() - started
            self._running = False
            return result

        return timed


def meter_thread_seconds():
    threads = [thread for thread in threading.enumerate() if thread.name == "energy meter"]
    return sum(time.clock_gettime(time.pthread_getcpuclockid(t.ident)) for t in threads)


def decode(settings):
    """Tokens a second, and the part of the wall time that metering took."""
    engine = open_runner(settings)
    ledger = engine.ledger
    with closing(engine), closing(ledger):
        if settings.meter != "none" and ledger.basis != "measured":
            sys.exit(ledger.describe())
        stopwatch = Stopwatch()
        for name in ("spend", "is_priced", "cost"):
            setattr(ledger, name, stopwatch.wrap(getattr(ledger, name)))
        for number in range(settings.parallel * JOBS_PER_SEQUENCE):
            engine.queue.add(
                number, job_of(prompt=f"Tell a long story about {number} owls.", budgets=(0,))
            )
        engine.step()  # sets memory aside
        started, stopwatch.seconds = time.perf_counter(), -meter_thread_seconds()
        cpu_started = time.process_time()
        while engine.has_work():
            engine.step()
        seconds = time.perf_counter() - started
        # On a loaded machine the wall time is requested, which would flatter the share.
        decoding_seconds = min(seconds, time.process_time() - cpu_started)
        metering_seconds = stopwatch.seconds + meter_thread_seconds()
    return engine.tokens.generated / seconds, metering_seconds / decoding_seconds


def compare(settings):
    off, on, on_again, off_again = (
        decode(replace(settings, meter=meter))
        for meter in ("none", settings.meter, settings.meter, "none")
    )
    return {
        "parallel": settings.parallel,
        "tokens/s, no meter": f"{off[0]:.1f}, {off_again[0]:.1f}",
        "tokens/s, metered": f"{on[0]:.1f}, {on_again[0]:.1f}",
        "metering's share of the time": f"{fmean([on[1], on_again[1]]):.2%}",
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("--meter")
    parser.add_argument("--parallel", type=int, nargs="+", default=[1, 8])
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    with ExitStack() as stack:
        meter = options.meter
        if meter is None:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            # Slow ticks, so that the stand-in itself takes little from the model.
            powercap = stack.enter_context(fake_powercap.running(folder, tick_seconds=0.05))
            meter = f"rapl:{powercap}"
        settings = Settings(
            model=options.model, meter=meter, threads=options.threads, answer_limit=TOKENS_PER_JOB
        )
        rows = [compare(replace(settings, parallel=parallel)) for parallel in options.parallel]
    print(tabulate(rows, headers="keys"))


if __name__ == "__main__":
    main()
