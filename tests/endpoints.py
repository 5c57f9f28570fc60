"""Starts the real `serve` command on loopback, and asks it with OpenAI's own client."""

import os
import re
import subprocess
import sys
from pathlib import Path

import httpx
import openai
import psutil

PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"


class Endpoint:
    def __init__(self, *arguments, command=None, cwd=None, key=None, **variables):
        command = command or ["pytest-thinkbudget", "serve", *map(str, arguments), "--port=0"]
        variables |= {"PATH": PATH, "THINKBUDGET_SERVE_KEY": key or ""}
        self.process = psutil.Popen(
            command,
            cwd=cwd,
            env=os.environ | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.log, self.url = "", None
        for line in self.process.stdout:
            self.log += line
            if found := re.match(r"Serving (.*) with .* at (http\S+)/v1$", line):
                self.model, self.url = found[1], found[2].replace("0.0.0.0", "127.0.0.1")
                break
        if self.url:
            self.http = httpx.Client(base_url=self.url, trust_env=False, verify=False, timeout=60)
            self.client = openai.OpenAI(
                base_url=f"{self.url}/v1", api_key=key or "none", max_retries=0, timeout=60
            )

    def __enter__(self):
        assert self.url, self.log
        return self

    def __exit__(self, *_):
        self.client.close()
        self.http.close()
        self.end()

    def end(self):
        """Its exit status."""
        if self.url and self.process.poll() is None:
            self.process.terminate()
        if not self.process.stdout.closed:
            self.log += self.process.communicate(timeout=60)[0]
        return self.process.wait()

    def ask(self, prompt, **fields):
        messages = [{"role": "user", "content": prompt}]
        return self.client.chat.completions.create(model=self.model, messages=messages, **fields)

    def whole(self, prompt, **fields):
        reply = self.ask(prompt, **fields)
        message = reply.choices[0].message
        texts = (message.content, message.reasoning_content or "", reply.choices[0].finish_reason)
        return (*texts, reply.usage, reply.thinkbudget)

    def streamed(self, prompt, **fields):
        """The same, put together from its chunks."""
        usage = {"include_usage": True}
        *chunks, last = self.ask(prompt, stream=True, stream_options=usage, **fields)
        deltas = [chunk.choices[0].delta.model_dump() for chunk in chunks]
        texts = [
            "".join(d.get(name) or "" for d in deltas) for name in ("content", "reasoning_content")
        ]
        return (*texts, chunks[-1].choices[0].finish_reason, last.usage, chunks[-1].thinkbudget)

    def post(self, **fields):
        body = {"messages": [{"role": "user", "content": "Hello?"}]} | fields
        return self.http.post("/v1/chat/completions", json=body)

    @property
    def requests(self):
        return self.http.get("/health").json()["requests"]


def refusal(*arguments, **options):
    """What the command says when it will not start."""
    endpoint = Endpoint(*arguments, **options)
    assert endpoint.end() == 2, endpoint.log
    assert "Traceback" not in endpoint.log
    return endpoint.log
