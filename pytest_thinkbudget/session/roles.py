"""Makes each role when it is first needed. Without xdist, one process plays both."""

import threading
from typing import TYPE_CHECKING, cast

import pytest

from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.session.plan import Link
from pytest_thinkbudget.session.remote import RemoteLink
from pytest_thinkbudget.session.tester import Tester

if TYPE_CHECKING:
    from pytest_thinkbudget.session.controller import Controller

_CONTROLLER = pytest.StashKey["Controller"]()
_TESTER = pytest.StashKey[Tester]()
_lock = threading.Lock()  # Each xdist worker is served by a thread.


def controller_of(config: pytest.Config) -> "Controller":
    from pytest_thinkbudget.session.controller import Controller  # Workers need none of it.

    with _lock:
        if _CONTROLLER not in config.stash:
            config.stash[_CONTROLLER] = Controller(config)
            config.pluginmanager.register(config.stash[_CONTROLLER], "thinkbudget-controller")
    return config.stash[_CONTROLLER]


def tester_of(session: pytest.Session) -> Tester:
    config = session.config
    if _TESTER not in config.stash:
        if workerinput := getattr(config, "workerinput", None):
            tester = Tester(session, cast(Link, RemoteLink(workerinput["thinkbudget"])))
        else:
            controller = controller_of(config)
            tester = Tester(session, controller)
            controller.on_reply = tester.grade_ahead
        config.stash[_TESTER] = tester
        config.pluginmanager.register(tester, "thinkbudget-tester")
    return config.stash[_TESTER]


def check_options(config: pytest.Config) -> None:
    try:
        controller_of(config).options()
    except ThinkBudgetError as error:
        raise pytest.UsageError(str(error)) from error
