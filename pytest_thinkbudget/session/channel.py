"""Calls from an xdist worker to the controller, over the connection that xdist already has.

It opens no port, works for remote workers too, and keeps API keys in the controller.
"""

import threading
from collections.abc import Callable
from typing import Any


def listen(channel: Any, controller: Callable[[], Any]) -> None:
    """Serve one worker. Nothing is imported or started unless it calls."""

    def serve() -> None:
        try:
            first_call = channel.receive()
        except EOFError:
            return
        from pytest_thinkbudget.session.remote import serve_worker

        serve_worker(channel, first_call, controller())

    threading.Thread(target=serve, daemon=True).start()
