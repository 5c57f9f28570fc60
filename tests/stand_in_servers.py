"""Loopback stand-ins for vLLM, SGLang and chat-only servers, around a model that can be predicted.

The routes, fields and defaults follow vLLM's entrypoints/openai/completion and
entrypoints/serve/tokenize, SGLang's srt/entrypoints/openai, and Ollama's openai/openai.go.

Asked to "think N", the model thinks N tildes, then answers "saw K", where K counts the tildes that
its thought really holds. Token n is byte n.
"""

import contextlib
import json
import re
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SPECIAL = {"<s>": 256, "<|end|>": 257, "<think>": 258, "</think>": 259}
START, END, OPENER, CLOSER = SPECIAL.values()
TILDE = ord("~")
LOGPROB = -0.25


def encode(text):
    parts = re.split("(" + "|".join(map(re.escape, SPECIAL)) + ")", text)
    return [t for part in parts for t in ([SPECIAL[part]] if part in SPECIAL else part.encode())]


def decode(tokens, skip_special=False):
    names = {token: b"" if skip_special else name.encode() for name, token in SPECIAL.items()}
    return b"".join(names[t] if t in names else bytes([t]) for t in tokens).decode(errors="replace")


def render(messages, thinking):
    turns = "".join(f"{message['role']}: {message['content']}<|end|>" for message in messages)
    return f"<s>{turns}assistant: <think>\n" + ("" if thinking else "\n</think>\n\n")


def continuation(prompt):
    """The rest of the turn."""
    asked = re.search(r"think (\d+)", decode(prompt))
    wanted, seen = int(asked[1]) if asked else 5, prompt.count(TILDE)
    if CLOSER not in prompt:
        return [*[TILDE] * (wanted - seen), CLOSER, *encode(f"\n\nsaw {wanted}"), END]
    said = decode(prompt[prompt.index(CLOSER) + 1 :])
    return [*encode(f"\n\nsaw {seen}".removeprefix(said)), END]


class HttpError(Exception):
    def __init__(self, status, message, headers=None):
        self.status, self.message, self.headers = status, message, headers or {}


class StandIn(ThreadingHTTPServer):
    """`faults` are used up, one for each request to generate; then `fault` applies to all."""

    request_queue_size = 128
    generating_route = "/v1/completions"

    def __init__(self, *, models=("toy",), key=None, context=4096):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.models, self.key, self.context = models, key, context
        self.faults, self.fault, self.poison = [], None, None
        self.retry_after = "0"
        self.seconds_per_event = 0
        self.bodies, self.arrivals, self.authorizations, self.connections = [], [], set(), []
        self.in_flight = self.most_in_flight = 0
        self.lock = threading.Lock()
        self.stalled, self.hung_up = threading.Event(), threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()
        for connection in self.connections:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def handle_error(self, request, client_address):
        """A client that hangs up is no news."""

    def error_body(self, error):
        return {"error": {"message": error.message, "type": "error", "code": error.status}}

    def card(self, name):
        return {"id": name, "object": "model", "owned_by": self.owner}

    def answer(self, path, body):
        if path == "/v1/models":
            return {"object": "list", "data": [self.card(name) for name in self.models]}
        raise HttpError(404, "Not Found")

    def next_fault(self, body):
        with self.lock:
            self.bodies.append(body)
            self.arrivals.append(time.monotonic())
            if self.poison and self.poison in self.prompt_text(body):
                return "500"
            return self.faults.pop(0) if self.faults else self.fault


class Vllm(StandIn):
    owner = "vllm"

    def card(self, name):
        return super().card(name) | {"root": name, "max_model_len": self.context}

    def prompt_text(self, body):
        return decode(body["prompt"])

    def answer(self, path, body):
        if path == "/version":
            return {"version": "0.36.0"}
        if path == "/detokenize":
            return {"prompt": decode(body["tokens"])}
        if path != "/tokenize":
            return super().answer(path, body)
        if "messages" in body:
            thinking = body.get("chat_template_kwargs", {}).get("enable_thinking", True)
            tokens = encode(render(body["messages"], thinking))
        else:
            tokens = [START] * body.get("add_special_tokens", True) + encode(body["prompt"])
        return {"count": len(tokens), "max_model_len": self.context, "tokens": tokens}

    def events(self, body, fault):
        prompt, limit = body["prompt"], body.get("max_tokens", 16)
        if len(prompt) + limit > self.context:
            raise HttpError(400, f"This model's maximum context length is {self.context} tokens.")
        tokens = {
            "empty": [],
            "over": [TILDE] * (limit + 1),
            "short": continuation(prompt)[:1],
        }.get(fault, continuation(prompt)[:limit])
        finish = "abort" if fault == "abort" else "stop" if END in tokens else "length"
        pieces = [tokens[start : start + 3] for start in range(0, len(tokens), 3)] or [[]]
        for number, piece in enumerate(pieces, 1):
            choice = {"index": 0, "text": decode(piece, skip_special=True), "logprobs": None}
            choice["finish_reason"] = finish if number == len(pieces) else None
            if body.get("return_token_ids"):
                choice["token_ids"] = piece
            if body.get("logprobs") is not None:
                choice["logprobs"] = {"token_logprobs": [LOGPROB] * len(piece)}
            yield {"object": "text_completion", "choices": [choice]}
        if body.get("stream_options", {}).get("include_usage"):
            read = len(prompt) - (fault == "truncated")
            yield {"choices": [], "usage": usage(read, len(tokens))}


class Sglang(Vllm):
    owner = "sglang"

    def error_body(self, error):
        return {"object": "error", "message": error.message, "code": error.status}

    def answer(self, path, body):
        if path == "/version":
            raise HttpError(404, "Not Found")
        if path == "/server_info":
            return {"version": "1.0.0", "api_key": self.key}
        if path == "/detokenize":
            return {"text": decode(body["tokens"], body.get("skip_special_tokens", True))}
        reply = super().answer(path, body)
        return reply | {"max_model_len": 131072} if path == "/tokenize" else reply

    def events(self, body, fault):
        if body.get("top_k") == 0:
            raise HttpError(400, "top_k must be -1 (disable) or at least 1, got 0.")
        return super().events(body, fault)


class Chat(StandIn):
    """`shows` is where the thought goes: a field's name, "tags", "closer" or "nowhere"."""

    owner = "library"
    generating_route = "/v1/chat/completions"

    def __init__(self, *, shows="reasoning", thinks=None, counts=False, refuses=None, **options):
        super().__init__(**options)
        self.shows, self.thinks, self.counts, self.refuses = shows, thinks, counts, refuses or {}
        self.says = None

    def is_told_to_think(self, body):
        return body.get("reasoning_effort") != "none"

    def prompt_text(self, body):
        return body["messages"][-1]["content"]

    def answer(self, path, body):
        if path == "/api/ps":
            return {"models": [{"name": n, "context_length": self.context} for n in self.models]}
        return super().answer(path, body)

    def events(self, body, fault):
        for name, message in self.refuses.items():
            if name in body or name == body.get("reasoning_effort"):
                raise HttpError(400, message)
        thinking = self.is_told_to_think(body) if self.thinks is None else self.thinks
        prompt = encode(render(body["messages"], thinking))
        limit = body.get("max_tokens") or body["max_completion_tokens"]
        turn = [*encode(self.says), END] if self.says else continuation(prompt)
        tokens = {"empty": [], "over": [TILDE] * (limit + 1)}.get(fault, turn[:limit])
        thought = (tokens.index(CLOSER) + 1 if CLOSER in tokens else len(tokens)) * thinking
        for delta in self.deltas(tokens, thought):
            yield {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
        finish = "content_filter" if fault == "abort" else "stop" if END in tokens else "length"
        yield {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]}
        if body.get("stream_options", {}).get("include_usage") and fault != "uncounted":
            details = {"reasoning_tokens": thought if self.counts else 0}
            counts = usage(len(prompt), len(tokens)) | {"completion_tokens_details": details}
            yield {"choices": [], "usage": counts}

    def deltas(self, tokens, thought):
        if thought and self.shows == "tags":
            yield {"content": "<think>"}
        if thought and self.shows in ("tags", "closer"):
            yield from ({"content": decode([token])} for token in tokens[:thought])
        elif self.shows != "nowhere":
            yield from ({self.shows: decode([token], True)} for token in tokens[:thought])
        yield {"content": decode([token for token in tokens[thought:] if token != END])}


def usage(prompt, completion):
    total = prompt + completion
    return {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": total}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        super().setup()
        self.server.connections.append(self.connection)

    def log_message(self, *_):
        pass

    def do_GET(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        authorization = self.headers.get("Authorization")
        server.authorizations.add(authorization)
        try:
            if server.key and authorization != f"Bearer {server.key}":
                raise HttpError(401, f"Incorrect API key provided: {str(authorization)[7:20]}***")
            if self.path == server.generating_route:
                self.generate(body, server.next_fault(body))
            else:
                self.send_json(200, server.answer(self.path, body))
        except HttpError as error:
            self.send_json(error.status, server.error_body(error), error.headers)

    do_POST = do_GET

    def generate(self, body, fault):
        server = self.server
        if fault in ("400", "429", "500"):
            headers = {"Retry-After": server.retry_after} if fault == "429" else {}
            raise HttpError(int(fault), f"\x1b[2Jno, {self.headers['Authorization']}", headers)
        if fault == "stall":
            return self.stall()
        if fault == "drop":
            self.close_connection = True
            return None
        events = list(server.events(body, fault))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        return self.stream(events, fault)

    def stream(self, events, fault):
        server = self.server
        with server.lock:
            server.in_flight += 1
            server.most_in_flight = max(server.most_in_flight, server.in_flight)
        broken = fault in ("drop half-way", "stall half-way", "end half-way", "error half-way")
        try:
            for event in events[:1] if broken else events:
                time.sleep(server.seconds_per_event)
                self.send_chunk(f"data: {json.dumps(event, ensure_ascii=False)}\n\n")
        finally:  # The client may hang up.
            with server.lock:
                server.in_flight -= 1
        if fault == "error half-way":
            self.send_chunk('data: {"error": {"message": "out of memory", "code": 500}}\n\n')
        if fault == "stall half-way":
            self.stall(pinging=True)
        elif fault == "drop half-way":
            self.close_connection = True
        else:
            self.send_chunk("data: [DONE]\n\n")
            self.send_chunk("")

    def stall(self, pinging=False):
        self.server.stalled.set()
        self.close_connection = True
        with contextlib.suppress(OSError):
            while pinging:
                self.send_chunk(': ping\n\ndata: {"choices": [{"delta": {}}]}\n\n')
                time.sleep(0.05)
            self.connection.recv(1)
        self.server.hung_up.set()

    def send_chunk(self, text):
        data = text.encode()
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def send_json(self, status, value, headers=None):
        data = json.dumps(value).replace("/", "\\/").encode()  # as some encoders do
        self.send_response(status)
        for name, text in {"Content-Length": len(data), **(headers or {})}.items():
            self.send_header(name, text)
        self.end_headers()
        self.wfile.write(data)
