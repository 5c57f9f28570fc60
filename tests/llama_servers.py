"""Starts real llama-server processes on loopback."""

import os
import shutil
import socket
import subprocess
import time

import httpx
import pytest
from projects import need

# An F32 cache and plain attention, so that the make-up of a batch does not change a token.
EXACT = ("--cache-type-k", "f32", "--cache-type-v", "f32", "--flash-attn", "off")
START_SECONDS = 120


class LlamaServerProcess:
    def __init__(self, model, *flags, context=4096):
        program = shutil.which("llama-server")
        need("llama-server on PATH, such as that of conda-forge's llama.cpp", program)
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"
        self.log = model.with_name(f"llama-server-{port}.log")
        options = f"--host 127.0.0.1 --port {port} -t 1 -c {context} -np 4 -ngl 0 --metrics"
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                [program, "-m", model, *options.split(), *EXACT, *flags],
                stdout=log,
                stderr=log,
                env=os.environ | {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"},
            )
        self._client = httpx.Client(base_url=self.url, trust_env=False, verify=False, timeout=60)
        try:
            self._wait_until_ready()
        except BaseException:
            self.stop()
            raise

    def counter(self, name):
        lines = self._client.get("/metrics").text.splitlines()
        return next(
            float(line.split()[1]) for line in lines if line.startswith(f"llamacpp:{name} ")
        )

    def stop(self):
        self.process.kill()
        self.process.wait()
        self._client.close()

    def _wait_until_ready(self):
        deadline = time.monotonic() + START_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                if self._client.get("/health").is_success:
                    return
            except httpx.TransportError:
                pass
            time.sleep(0.05)
        pytest.fail(f"llama-server did not start:\n{self.log.read_text(errors='replace')[-2000:]}")
