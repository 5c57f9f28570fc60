"""Starts real llama-server and Ollama processes on loopback."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import time

import httpx
import pytest
from projects import need

# An F32 cache and plain attention, so that the make-up of a batch does not change a token.
EXACT = ("--cache-type-k", "f32", "--cache-type-v", "f32", "--flash-attn", "off")
START_SECONDS = 120


class ServerProcess:
    def __init__(self, name, folder):
        self._program = shutil.which(name)
        need(f"{name} on PATH, such as conda-forge's", self._program)
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.log = folder / f"{name}-{self.port}.log"
        self._environment = os.environ | {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}

    def stop(self):
        if self.process.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)  # Ollama has a child for each model.
        self.process.wait()
        self._client.close()

    def _start(self, arguments, ready_path):
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                [self._program, *arguments],
                stdout=log,
                stderr=log,
                env=self._environment,
                process_group=0,
            )
        self._client = httpx.Client(base_url=self.url, trust_env=False, verify=False, timeout=60)
        try:
            self._wait_until_ready(ready_path)
        except BaseException:
            self.stop()
            raise

    def _wait_until_ready(self, path):
        deadline = time.monotonic() + START_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(httpx.TransportError):
                if self._client.get(path).is_success:
                    return
            time.sleep(0.05)
        pytest.fail(f"The server did not start:\n{self.log.read_text(errors='replace')[-2000:]}")


class LlamaServerProcess(ServerProcess):
    def __init__(self, model, *flags, context=4096):
        super().__init__("llama-server", model.parent)
        options = f"--host 127.0.0.1 --port {self.port} -t 1 -c {context} -np 4 -ngl 0 --metrics"
        self._start(["-m", model, *options.split(), *EXACT, *flags], "/health")

    def counter(self, name):
        lines = self._client.get("/metrics").text.splitlines()
        return next(
            float(line.split()[1]) for line in lines if line.startswith(f"llamacpp:{name} ")
        )


class OllamaProcess(ServerProcess):
    def __init__(self, folder):
        super().__init__("ollama", folder)
        self._environment |= {
            "HOME": str(folder),
            "OLLAMA_MODELS": str(folder / "models"),
            "OLLAMA_HOST": self.url,
            "OLLAMA_NO_CLOUD": "1",
        }
        self._start(["serve"], "/api/version")

    def create(self, name, modelfile):
        file = self.log.with_name(f"{name}.Modelfile")
        file.write_text(f"{modelfile}\nPARAMETER num_thread 1\n")
        command = [self._program, "create", name, "-f", file]
        subprocess.run(command, env=self._environment, check=True, timeout=START_SECONDS)
