"""Calls between the product's own processes: a line of JSON for a call, and one for its result.

A function's annotations say how its arguments and its result are decoded. So to add a message,
write a function.
"""

import itertools
from collections.abc import Callable
from concurrent.futures import Future
from functools import cache, partial
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

import msgspec

from pytest_thinkbudget import codec, errors
from pytest_thinkbudget.errors import ThinkBudgetError

T = TypeVar("T")


class _Call(msgspec.Struct, tag=True):
    name: str
    arguments: list[msgspec.Raw]
    number: int | None = None  # None if no result is wanted


class _Result(msgspec.Struct, tag=True):
    number: int
    value: msgspec.Raw


class _Error(msgspec.Struct, tag=True):
    number: int
    name: str  # of its class in `errors`
    message: str


_decode = msgspec.json.Decoder(_Call | _Result | _Error).decode


class Peer:
    """One end of a connection. The other end may call the functions of `local`.

    One of those that cannot answer yet returns a Future. Any thread may make calls, if `send` is
    safe for that.
    """

    def __init__(self, send: Callable[[bytes], object], local: object = None) -> None:
        self._send, self._local = send, local
        self._numbers = itertools.count()
        self._waiting: dict[int, tuple[Future[Any], object]] = {}  # with the result's type
        self._failure: ThinkBudgetError | None = None

    def call(self, function: Callable[..., T], *arguments: object) -> Future[T]:
        """`function` is the other end's, or a protocol's declaration of it."""
        future: Future[T] = Future()
        number = next(self._numbers)
        self._waiting[number] = (future, _types(function)[-1])
        if self._failure:
            self.close(self._failure)
        else:
            self._write(_Call(function.__name__, list(map(_raw, arguments)), number))
        return future

    def notify(self, function: Callable[..., None], *arguments: object) -> None:
        """A call with no result. What it raises comes out of the other end's `receive`."""
        self._write(_Call(function.__name__, list(map(_raw, arguments))))

    def receive(self, line: bytes) -> None:
        message = _decode(line)
        if isinstance(message, _Call):
            self._serve(message)
        elif waiting := self._waiting.pop(message.number, None):
            future, shape = waiting
            try:
                if isinstance(message, _Error):
                    raise getattr(errors, message.name)(message.message)
                future.set_result(codec.decoder(shape).decode(message.value))
            except (ThinkBudgetError, msgspec.DecodeError) as error:
                future.set_exception(error)

    def close(self, failure: ThinkBudgetError) -> None:
        """Fails the calls that are waiting, and all later ones."""
        self._failure = failure
        for number in list(self._waiting):
            if waiting := self._waiting.pop(number, None):
                future, _ = waiting
                future.set_exception(failure)

    def _serve(self, call: _Call) -> None:
        function = getattr(self._local, call.name)
        shapes = _types(getattr(function, "__func__", function))
        pairs = zip(shapes, call.arguments, strict=False)
        arguments = [codec.decoder(shape).decode(argument) for shape, argument in pairs]
        if call.number is None:
            function(*arguments)
            return
        reply = partial(self._reply, call.number)
        try:
            result = function(*arguments)
        except ThinkBudgetError as error:
            name = type(error).__name__
            name = name if hasattr(errors, name) else ThinkBudgetError.__name__
            self._write(_Error(call.number, name, str(error)))
        except Exception as error:  # The caller must not be left waiting.
            message = f"`{call.name}` failed in another process: {error!r}"
            self._write(_Error(call.number, ThinkBudgetError.__name__, message))
        else:
            if isinstance(result, Future):
                result.add_done_callback(lambda done: reply(done.result()))
            else:
                reply(result)

    def _reply(self, number: int, value: object) -> None:
        self._write(_Result(number, _raw(value)))

    def _write(self, message: _Call | _Result | _Error) -> None:
        self._send(codec.encode(message) + b"\n")


def _raw(value: object) -> msgspec.Raw:
    return msgspec.Raw(codec.encode(value))


@cache
def _types(function: Callable[..., object]) -> list[Any]:
    """Those of its arguments, and last that of its result."""
    *arguments, result = get_type_hints(function).values()
    return [*arguments, get_args(result)[0] if get_origin(result) is Future else result]
