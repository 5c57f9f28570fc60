"""Starts the endpoint: checks what the operator gave, loads the model, and listens."""

import argparse
import inspect
import ipaddress
import logging
import os
import signal
import socket
from collections.abc import Callable
from pathlib import Path

import uvicorn

from pytest_thinkbudget.conversations import Conversation, as_dicts
from pytest_thinkbudget.engine.settings import MACHINE_SETTINGS
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.kinds import KINDS, unmarked
from pytest_thinkbudget.kinds.question import Check
from pytest_thinkbudget.live.measured import Measured
from pytest_thinkbudget.live.thinker import Thinker
from pytest_thinkbudget.records.shards import model_difference
from pytest_thinkbudget.serving.app import KEY_VARIABLE, Rules, make_app
from pytest_thinkbudget.user_files import run_file


def serve(options: argparse.Namespace, say: Callable[[str], None]) -> None:
    rules = Rules(
        key=_key(),
        max_requests=options.max_requests,
        check=_load_check(options.check) if options.check else None,
        kind=options.kind,
        any_model=options.any_model,
    )
    if rules.max_requests < 1:
        raise ThinkBudgetError("--max-requests must be 1 or more.")
    given = {name: x for name in MACHINE_SETTINGS if (x := getattr(options, name)) is not None}
    with (
        _bound(options.host, options.port, rules.key) as listener,
        Thinker.from_run(
            options.run,
            options.suite,
            policy=options.policy,
            model=options.model,
            any_model=options.any_model,
            meter="none",  # A reply would wait for its next tick.
            **given,
        ) as thinker,
    ):
        needs = _needs(thinker.measured, rules)
        config = uvicorn.Config(make_app(thinker, rules), log_level="warning", lifespan="off")
        logging.getLogger("asyncio").setLevel(logging.ERROR)  # It warns of each client that left.
        server = uvicorn.Server(config)
        # uvicorn raises the signal again once its requests have ended, and this is a clean end.
        signal.signal(signal.SIGTERM, server.handle_exit)
        listener.listen(config.backlog)
        host, port = listener.getsockname()[:2]
        url = f"http://{f'[{host}]' if ':' in host else host}:{port}/v1"
        for line in (*_caveats(thinker), *needs):
            say(line)
        say(f"Serving {thinker.model.name} with {thinker.measured.spec} at {url}")
        server.run([listener])


def _key() -> str | None:
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise ThinkBudgetError(f"{KEY_VARIABLE} must be one line of ASCII, as a header is.")
    return key or None


def _bound(host: str, port: int, key: str | None) -> socket.socket:
    """It does not listen yet, so nobody waits on it while the model loads."""
    try:
        if not 0 <= port < 2**16:
            raise OSError("there is no such port")
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, 0, socket.SOCK_STREAM)[
            0
        ]
        if not (key or ipaddress.ip_address(address[0]).is_loopback):
            raise ThinkBudgetError(
                f"Other machines could reach {host}. Put a key in {KEY_VARIABLE}, or leave out "
                "--host."
            )
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except (OSError, UnicodeError) as error:
        raise ThinkBudgetError(
            f"Cannot listen on {host}, port {port}: {error}. Give another --host or --port."
        ) from None
    return listener


def _load_check(place: str) -> Callable[[Conversation], Check]:
    file, _, name = place.rpartition(":")
    function = run_file(Path(file or place), "Give --check as FILE.py:FUNCTION.").get(name)
    if not callable(function) or inspect.iscoroutinefunction(function):
        raise ThinkBudgetError(f"--check: {file} has no plain function named {name!r}.")
    wants_messages = "messages" in inspect.signature(function).parameters
    try:
        inspect.signature(function).bind("", **{"messages": []} if wants_messages else {})
    except TypeError:
        raise ThinkBudgetError(
            f"--check: define it as {name}(answer), or as {name}(answer, messages)."
        ) from None

    def of_prompt(prompt: Conversation) -> Check:
        def check(answer: str) -> object:
            return function(answer, messages=as_dicts(prompt))

        check.__name__ = name
        return check if wants_messages else function

    return of_prompt


def _needs(measured: Measured, rules: Rules) -> list[str]:
    """What each request must bring. Raises if no request could be answered."""
    required, needs = measured.required.part(has_check=bool(rules.check)), []
    kinds = [rules.kind] if rules.kind else required.allowed_kinds
    if required.policy.reads_answers and (not kinds or len(unmarked(kinds)) > 1):
        needs.append("Each request must name the `kind` of its answer, since --kind does not.")
    takes_schema = not kinds or any("schema" in KINDS[kind].parts for kind in kinds)
    if required.needs_check and not rules.check and takes_schema:
        needs.append(
            f"{measured.spec} goes by a check, and there is no --check. Each request must bring "
            "a schema, in `response_format`."
        )
    elif len(kinds) == 1:
        has_check = bool(rules.check) and "function" in KINDS[kinds[0]].parts
        if fault := required.fault(kinds[0], has_check=has_check):
            raise ThinkBudgetError(f"No request could be answered. {measured.spec} {fault}")
    return needs


def _caveats(thinker: Thinker) -> list[str]:
    measured, lines = thinker.measured, []
    if thinker.model.simulated:
        lines.append("SIMULATED: these are the stub's replies, and no real model's.")
    if measured.info and model_difference(measured.info.model, thinker.model):
        lines.append(f"The run measured {measured.info.model.name}, and not this model.")
    if measured.obstacle:
        lines.append(f"The run has no figures for {measured.spec}: {measured.obstacle}.")
    return lines
