"""Makes each role when it is first needed. Without xdist, one process plays both."""

import threading
from typing import TYPE_CHECKING, cast

import pytest

from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.session.link import Link, RemoteLink
from pytest_thinkbudget.session.worker import Worker

if TYPE_CHECKING:
    from pytest_thinkbudget.session.controller import Controller

_CONTROLLER = pytest.StashKey["Controller"]()
_WORKER = pytest.StashKey[Worker]()
_lock = threading.Lock()  # Each xdist worker is served by a thread.


def controller_of(config: pytest.Config) -> "Controller":
    from pytest_thinkbudget.session.controller import Controller  # Workers need none of it.

    with _lock:
        if _CONTROLLER not in config.stash:
            config.stash[_CONTROLLER] = Controller(config)
            config.pluginmanager.register(config.stash[_CONTROLLER], "thinkbudget-controller")
    return config.stash[_CONTROLLER]


def worker_of(session: pytest.Session) -> Worker:
    config = session.config
    if _WORKER not in config.stash:
        if workerinput := getattr(config, "workerinput", None):
            worker = Worker(session, cast(Link, RemoteLink(workerinput["thinkbudget"])))
        else:
            controller = controller_of(config)
            worker = Worker(session, controller)
            controller.on_delivery = worker.grade_ahead
        config.stash[_WORKER] = worker
        config.pluginmanager.register(worker, "thinkbudget-worker")
    return config.stash[_WORKER]


def check_options(config: pytest.Config) -> None:
    try:
        _ = controller_of(config).options
    except ThinkBudgetError as error:
        raise pytest.UsageError(str(error)) from error
