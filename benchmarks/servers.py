"""Starts the servers that the benchmarks time, on loopback."""

import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil

THREADS = psutil.cpu_count(logical=False)
SLOTS = 8


def llama_server(program, model, slot_tokens, *flags):
    options = ["-np", SLOTS, "-c", SLOTS * slot_tokens, "-t", THREADS, *flags]
    return _running([program, "-m", model, *options])


def endpoint(run, *flags):
    return _running([Path(sys.executable).with_name("pytest-thinkbudget"), "serve", run, *flags])


@contextmanager
def _running(command):
    """Gives a client, with the server's `process`."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [*map(str, command), "--host", "127.0.0.1", "--port", str(port)]
    with (
        psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=3600) as client,
    ):
        try:
            while True:
                assert process.poll() is None, f"It did not start: {' '.join(command)}"
                with suppress(httpx.TransportError):
                    if client.get("/health").is_success:
                        break
                time.sleep(0.05)
            client.process = process
            yield client
        finally:
            process.kill()
